"""A second process for the DIF checks of a long backlog. On a thread they would hold up the batches."""

import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
_IDLE_SECONDS = 60


class SecondCore:
    """The process only computes, and ends when it is idle or its parent ends. Nothing depends on it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._pipe: Connection | None = None
        self._process: BaseProcess | None = None

    def start(self) -> None:
        """Returns at once, so that the process can do its imports before it is needed."""
        with self._guard, suppress(OSError):
            if self._process is None or not self._process.is_alive():
                context = multiprocessing.get_context("spawn")
                self._pipe, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs,), daemon=True)
                with theirs:
                    process.start()
                self._process = process

    def run(self, work: Callable[[], Result]) -> Result:
        """The result of a pure function: from the process if that is running, and otherwise from here."""
        with self._guard, suppress(EOFError, OSError):
            if self._pipe is not None:
                self._pipe.send(work)
                return self._pipe.recv()
        return work()

    def close(self) -> None:
        with self._guard:
            if self._process is not None:
                self._process.kill()
                self._process.join()
            self._pipe = self._process = None


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the whole group
    import monitor.analysis.dif.check  # noqa: F401  (before the first check comes)

    # After an error the parent does the work itself, and reports the error.
    with threadpool_limits(1, user_api="blas"), suppress(Exception):
        while pipe.poll(_IDLE_SECONDS):
            pipe.send(pipe.recv()())
