"""A signal only sets a flag, which is acted on between batches or cycles."""

import signal
from dataclasses import dataclass


@dataclass
class Requests:
    """What the process has been asked to do."""

    stop: bool = False
    reload: bool = False


def from_signals() -> Requests:
    requests = Requests()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(requests, "stop", True))
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: setattr(requests, "reload", True))
    return requests
