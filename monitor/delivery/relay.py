"""Runs a generator on a thread that can be left behind, since no driver can be trusted to time out."""

import queue
import threading
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any, Generic, Self, TypeVar

Piece = TypeVar("Piece")

_GLANCE_SECONDS = 0.1


class StoppedError(Exception):
    """The work in hand is no longer wanted."""


class Relay(Generic[Piece]):
    """An iterator whose thread starts at once. Dropping it ends the thread, when that next has a piece."""

    def __init__(
        self,
        pieces: Generator[Piece, None, None],
        *,
        ahead: int,
        timeout: float,
        on_timeout: Exception,
        stopping: Callable[[], bool],
    ) -> None:
        self._queue: queue.Queue[Piece | Exception] = queue.Queue(ahead)
        self._timeout, self._on_timeout, self._stopping = timeout, on_timeout, stopping
        self._abandoned = threading.Event()
        self._abandon = weakref.finalize(self, self._abandoned.set)
        work = (pieces, self._queue, self._abandoned, timeout)
        threading.Thread(target=_produce, args=work, name="source", daemon=True).start()

    @property
    def abandoned(self) -> bool:
        """Whether either side has given up. The thread does if no piece is taken for `timeout`."""
        return self._abandoned.is_set()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline and not self._stopping():
            try:
                piece = self._queue.get(timeout=_GLANCE_SECONDS)
            except queue.Empty:
                continue
            if isinstance(piece, Exception):
                raise piece
            return piece
        self._abandon()
        raise StoppedError if self._stopping() else self._on_timeout


def _produce(
    pieces: Generator[Any, None, None], out: "queue.Queue[Any]", abandoned: threading.Event, timeout: float
) -> None:
    def deliver(piece: object) -> bool:
        deadline = time.monotonic() + timeout  # an open read may be holding up the source's writers
        while not abandoned.is_set() and time.monotonic() < deadline:
            with suppress(queue.Full):
                out.put(piece, timeout=_GLANCE_SECONDS)
                return True
        abandoned.set()
        return False

    try:
        with closing(pieces):
            whole = all(map(deliver, pieces))
        if whole:
            deliver(StopIteration())
    except Exception as error:
        deliver(error)
