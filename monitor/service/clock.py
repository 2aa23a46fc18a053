"""Notices when the system's clock is set."""

import time
from collections.abc import Callable

_JUMP_SECONDS = 30


class ClockWatch:
    """Compares the wall clock with the monotonic one. Daylight saving moves neither."""

    def __init__(self, wall: Callable[[], float] = time.time) -> None:
        self._wall = wall
        self._offset = wall() - time.monotonic()

    def jump(self) -> float:
        """The seconds by which the clock has jumped since the previous call, or 0."""
        before, self._offset = self._offset, self._wall() - time.monotonic()
        return self._offset - before if abs(self._offset - before) > _JUMP_SECONDS else 0.0
