"""A delivery database, read as whole attempts."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.config.source import SourceSettings
from monitor.delivery.census import CENSUS, in_order, read_census
from monitor.delivery.layout import Condition
from monitor.delivery.probe import find_layout
from monitor.delivery.reader import Reader, Size
from monitor.delivery.relay import Relay
from monitor.delivery.spool import paged
from monitor.delivery.times import unix_seconds

LONGEST_ATTEMPT = 86400.0  # seconds by which the rows of one attempt may disagree on its finish time

_ROUNDING = 10_000  # seconds by which a server may round a time that it keeps in single precision
_USUAL_ATTEMPT = 4 * 3600
_PAGE_ROWS = _BACKLOG_ROWS = 300_000
_MOST_NAMED = 5_000  # up to this many attempts are asked for by id; more, by their period alone
_PIECES_AHEAD = 30  # about four million rows

Scan = Callable[[], Relay[pl.DataFrame]]


class Source:
    """Making one looks at the database's columns, and raises SourceError if they will not do."""

    def __init__(
        self,
        settings: SourceSettings,
        groups: Sequence[str] = (),
        *,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        self.settings, self.groups = settings, groups
        self._reader = Reader(settings, stopping=stopping)
        self._layout = find_layout(self._reader, settings, groups)
        self._begun: list[tuple[bool, Scan]] = []
        self._begun_from: float | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that are read."""
        return tuple(self._layout.columns)

    def census(self, start: float | None = None, stop: float | None = None) -> Iterator[pl.DataFrame]:
        """The attempts that finished in a period, or at no readable time: in pieces, and in no order."""
        start = max((time for time in (start, self.settings.start) if time is not None), default=None)
        finished = pl.col("finished_at")
        inside = finished.is_between(
            -math.inf if start is None else start, math.inf if stop is None else stop
        )
        yield pl.DataFrame(schema=CENSUS)
        for condition in self._around(start, stop):
            for piece in self._reader.frames(self._layout.census(condition), size="unknown"):
                if len(piece):
                    yield read_census(piece, self.settings.timezone).filter(inside | finished.is_null())

    def attempts(self, start: float | None = None, stop: float | None = None) -> pl.DataFrame:
        """The census of a period, whole and in order."""
        return in_order(pl.concat(self.census(start, stop)))

    def read_ahead(self, since: float | None) -> None:
        """If a backlog follows this time, fetch it for `pages` while the database works on a census."""
        since = self.settings.start if since is None else since
        counts = (self._layout.count(part, _BACKLOG_ROWS) for part in self._layout.between(since, None))
        if any(self._reader.frame(count).item() == _BACKLOG_ROWS for count in counts):
            self._begun_from = None if since is None else since - _ROUNDING - _USUAL_ATTEMPT
            scans = self._scans(self._layout.between(self._begun_from, None), None, _PIECES_AHEAD)
            self._begun = [(timed, _begun_now(scan)) for timed, scan in scans]

    def pages(self, attempts: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The rows of these lines of a census, in their order, as whole attempts.

        `attempt_id` holds the number of the line. An attempt that no longer has as many rows as the census
        found is still being written, and is left out.
        """
        if attempts.is_empty():
            return
        line_of = dict(zip(attempts["attempt_id"].to_list(), range(len(attempts)), strict=True))
        rows = attempts["rows"].to_numpy()
        page_of = (np.cumsum(rows) // _PAGE_ROWS).astype(np.int32)
        ids = list(line_of) if len(attempts) <= _MOST_NAMED else None
        start, stop = attempts.select(pl.min("first_at"), pl.max("finished_at")).row(0)
        period = self._layout.between(start - _ROUNDING, stop + _ROUNDING)
        if self._begun_from is not None and start - _ROUNDING < self._begun_from:
            self._begun = []  # an attempt that came late, or took long, is not among them
        scans, self._begun = self._begun or self._scans(period, ids), []

        def numbered(frame: pl.DataFrame, timed: bool) -> pl.DataFrame:
            runs = frame["attempt_id"].rle().struct.unnest()  # an attempt's rows tend to lie together
            lines = np.array([line_of.get(id_, -1) for id_ in runs["value"].to_list()], dtype=np.int32)
            line = np.repeat(lines, runs["len"].to_numpy())
            frame = frame.drop("attempt_id").hstack(
                [pl.Series("attempt_id", line), pl.Series("finished_at", np.full(len(line), timed))]
            )
            return frame if lines.min() >= 0 else frame.filter(line >= 0)

        frames = (numbered(frame, timed) for timed, scan in scans for frame in scan() if len(frame))
        for page in paged(frames, lambda frame: page_of.take(frame["attempt_id"].to_numpy())):
            line = page["attempt_id"].to_numpy()
            whole = np.bincount(line[page["finished_at"].to_numpy()], minlength=len(rows)) == rows
            if not whole[line].all():
                page = page.filter(whole[line])
            if not page["attempt_id"].is_sorted():
                page = page.sort("attempt_id")
            yield page.with_columns(attempts["finished_at"].gather(page["attempt_id"]))

    def newest(self) -> float | None:
        """Roughly the latest finish time."""
        time = self._layout.columns["finished_at"]
        latest = self._aggregate(sa.func.max(time), time.is_not(None))
        return unix_seconds(latest, timezone=self.settings.timezone).fill_nan(None)[0]

    def rows_before(self, time: float) -> int:
        """Rises when a row arrives that finished before this time. An index alone can give it."""
        conditions = self._layout.between(self.settings.start, time)
        return sum(int(self._aggregate(sa.func.count(), condition)[0]) for condition in conditions)

    def _scans(
        self, conditions: Sequence[Condition], ids: Sequence[str] | None, ahead: int = 2
    ) -> Iterator[tuple[bool, Scan]]:
        """With whether their rows have a time. A finished attempt's rows that have none belong to it too."""
        size: Size = "large" if ids is None else "unknown"
        frames, rows = self._reader.frames, self._layout.rows
        for condition in conditions:
            yield True, partial(frames, rows(condition, ids), ahead=ahead, size=size)
        yield False, partial(frames, rows(self._layout.untimed(), ids))

    def _around(self, start: float | None, stop: float | None) -> list[Condition]:
        return self._layout.between(
            None if start is None else start - LONGEST_ATTEMPT,
            None if stop is None else stop + LONGEST_ATTEMPT,
        )

    def _aggregate(self, value: sa.ColumnElement[Any], condition: Condition) -> pl.Series:
        return self._reader.frame(self._layout.aggregate(value, condition)).to_series()


def is_backlog(attempts: pl.DataFrame) -> bool:
    """Whether these lines of a census have enough rows to be worth reading ahead."""
    return attempts["rows"].sum() >= _BACKLOG_ROWS


def _begun_now(scan: Scan) -> Scan:
    """A scan that waits too long to be taken lets go of the source, and then has to begin again."""
    early = scan()
    return lambda: scan() if early.abandoned else early
