"""Compares a source's census with the ledger: what is new, what has changed, and what cannot count."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from sqlalchemy import RowMapping

from monitor.delivery.census import CENSUS, in_order
from monitor.delivery.connection import SourceError
from monitor.delivery.problems import FEW_ATTEMPTS
from monitor.delivery.source import LONGEST_ATTEMPT, Source

MOST_ATTEMPTS = 1_000_000  # held in memory by one poll; a longer backlog takes several
FUTURE_SECONDS = 300  # a finish time further ahead than this is no mere skew between clocks


@dataclass(frozen=True)
class Reach:
    """How far back a poll looks."""

    start: float | None
    horizon: float  # an attempt that finished earlier, and was not waiting already, is too late
    audit: dict[str, Any] = field(default_factory=dict)  # for the bank's row, once the survey is stored


@dataclass(frozen=True, eq=False)
class Survey:
    """Lines of the census, by what is to be done with them."""

    waiting: pl.DataFrame  # new and in order
    beyond: int  # further new attempts, later than all of `waiting`, that did not fit
    future: pl.DataFrame
    unusable: pl.DataFrame  # new, with their reason and message
    changed: pl.DataFrame  # counted before, with their batch
    mended: Sequence[str]  # set aside before and different now; they are among the new ones


def reach(source: Source, row: RowMapping, *, sweep: bool, now: float) -> Reach:
    """Measured from the newest attempt counted, so that neither downtime nor the clock can open a gap."""
    settings = source.settings
    waiting = math.inf if row["look_from"] is None else row["look_from"]
    newest = row["newest_finished_at"]
    # From the start of a batch, so that one attempt with a wrong time cannot make all that follow too late.
    begun = row["newest_batch_from"]
    horizon = -math.inf if begun is None else min(min(begun, now) - settings.horizon.total_seconds(), waiting)
    if not sweep and newest is not None:
        return Reach(min(min(newest, now) - settings.overlap.total_seconds(), waiting), horizon)

    # What lies beyond the horizon is only counted, and is listed when that count has moved.
    edge = min(begun or source.newest() or now, now) - settings.horizon.total_seconds()
    rows = source.rows_before(edge)
    audit, before = {"audited_until": edge, "audited_rows": rows}, row["audited_until"]
    if newest is None or before is None:
        return Reach(None, horizon, audit)
    unmoved = row["audited_rows"] == (rows if before == edge else source.rows_before(before))
    return Reach(min(before, horizon) if unmoved else None, horizon, audit)


def survey(
    source: Source, window: Reach, entries: Callable[[Sequence[str]], pl.DataFrame], *, now: float
) -> Survey:
    """`entries` looks attempts up in the ledger."""
    finished, batch, reason = pl.col("finished_at"), pl.col("batch"), pl.col("reason")
    # An attempt whose earliest rows lie outside the census only seems to differ.
    in_view = pl.col("first_at_then").fill_null(math.inf) >= (window.start or -math.inf) - LONGEST_ATTEMPT
    retimed = batch.is_null() & pl.col("first_at_then").ne_missing(pl.col("first_at"))
    differs = (in_view & ((pl.col("tally") != pl.col("tally_then")) | retimed)).fill_null(False)
    known = batch.is_not_null() | pl.col("tally_then").is_not_null()
    mended = known & batch.is_null() & differs
    late = ~known & reason.is_null() & (finished < window.horizon)
    days = source.settings.horizon.total_seconds() / 86400
    too_late = f"it turned up more than {days:g} days (source.horizon) behind the newest batch"

    waiting, future, unusable, changed = _Kept(), _Kept(), _Kept(), _Kept()
    mended_ids: list[str] = []
    readable = 0
    for piece in source.census(window.start):
        readable += piece["reason"].null_count()
        lines = piece.join(
            entries(piece["attempt_id"].to_list()), on="attempt_id", how="left", suffix="_then"
        )
        changed.add(lines.filter(batch.is_not_null() & differs).select(*CENSUS, "batch"))
        mended_ids += lines.filter(mended)["attempt_id"].to_list()
        new = lines.filter(~known | mended).with_columns(
            reason=pl.when(late).then(pl.lit("too_late")).otherwise(reason),
            message=pl.when(late).then(pl.lit(too_late)).otherwise("message"),
        )[list(CENSUS)]
        unusable.add(new.filter(reason.is_not_null()))
        future.add(new.filter(reason.is_null(), finished > now + FUTURE_SECONDS))
        waiting.add(new.filter(reason.is_null(), finished <= now + FUTURE_SECONDS))

    bad = unusable.lines()
    if not readable and len(bad) >= FEW_ATTEMPTS:
        raise SourceError("source_wrong", f"no attempt can be read, such as: {bad['message'][0]}")
    return Survey(waiting.lines(), waiting.dropped, future.lines(), bad, changed.lines(), mended_ids)


class _Kept:
    """The earliest lines of a stream."""

    def __init__(self) -> None:
        self._pieces: list[pl.DataFrame] = []
        self.dropped = 0

    def add(self, piece: pl.DataFrame) -> None:
        self._pieces.append(piece)
        if sum(map(len, self._pieces)) > 1.25 * MOST_ATTEMPTS:
            self.lines()

    def lines(self) -> pl.DataFrame:
        lines = in_order(pl.concat(self._pieces))
        self.dropped += max(len(lines) - MOST_ATTEMPTS, 0)
        self._pieces = [lines.head(MOST_ATTEMPTS)]
        return self._pieces[0]
