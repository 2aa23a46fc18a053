"""The census: one line for each attempt in a period, from which a poll decides what to fetch."""

import polars as pl

from monitor.delivery.cells import as_text
from monitor.delivery.problems import fit_to_store, unfit_ids
from monitor.delivery.times import unix_seconds
from monitor.model import limits

CENSUS = pl.Schema(
    {
        "attempt_id": pl.String,
        "first_at": pl.Float64,  # the earliest and the latest finish time among its rows
        "finished_at": pl.Float64,
        "rows": pl.Int64,
        "tally": pl.Int64,  # changes with the number of rows, of answers, or of right answers
        "reason": pl.String,  # why it cannot be fetched, if so
        "message": pl.String,
    }
)

NAMELESS = "\x1f"  # with their time, stands in for the id of rows that have none


def read_census(result: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Make sense of a piece of `Layout.census`. Attempts that have not finished are left out."""
    frame = result.select(
        attempt_id=pl.col("attempt").cast(pl.String),
        earliest=unix_seconds(result["earliest"], timezone=timezone),
        latest=unix_seconds(result["latest"], timezone=timezone),
        time="latest",
        rows=pl.col("n_rows").cast(pl.Int64),
        answers=pl.col("answers").cast(pl.Int64),
        total=(100 * pl.col("total").cast(pl.Float64, strict=False))
        .round()
        .cast(pl.Int32, strict=False)
        .fill_null(0),
    ).filter(pl.col("latest").is_not_null())
    nameless = pl.col("attempt_id").fill_null("") == ""
    unreadable = ~pl.all_horizontal(pl.col("earliest", "latest").fill_null(0).is_finite())
    tally = pl.col("rows") + pl.col("answers") * 2**15 + pl.col("total").cast(pl.Int64) * 2**30
    problems = {
        "no_id": (nameless, pl.lit("attempt_id is missing; expected an id")),
        "bad_id": (
            pl.lit(pl.Series(unfit_ids(frame["attempt_id"].fill_null("").to_list()))),
            pl.lit(f"expected an attempt_id of at most {limits.ID_LENGTH} characters of text"),
        ),
        "bad_time": (
            unreadable,
            pl.format('finished_at is "{}"; expected a timestamp, ISO text or Unix seconds', pl.col("time")),
        ),
        "too_long": (
            pl.col("rows") > limits.ITEMS_PER_ATTEMPT,
            pl.lit(f"an attempt may have at most {limits.ITEMS_PER_ATTEMPT:,} rows"),
        ),
    }
    lines = {
        "attempt_id": pl.col("attempt_id"),
        "first_at": pl.when(~unreadable).then(pl.min_horizontal("earliest", "latest")),
        "finished_at": pl.when(~unreadable).then(pl.max_horizontal("earliest", "latest")),
        "rows": pl.col("rows"),
        "tally": tally,
        "reason": pl.coalesce(pl.when(found).then(pl.lit(reason)) for reason, (found, _) in problems.items()),
    }
    census = frame.select(**lines, message=pl.lit(None, pl.String))
    if census["reason"].null_count() == len(census):
        return census
    frame = frame.with_columns(fit_to_store(as_text(frame["time"])))
    stored_id = pl.lit(fit_to_store(frame["attempt_id"]))
    worded = frame.select(
        attempt_id=pl.when(nameless).then(NAMELESS + pl.col("time")).otherwise(stored_id),
        message=pl.coalesce(pl.when(found).then(message) for found, message in problems.values()),
    )
    return census.with_columns(worded)


def in_order(census: pl.DataFrame) -> pl.DataFrame:
    """Each attempt once, in the order of counting: by time, then by id, with 9 before 10."""
    if census["attempt_id"].n_unique() < len(census):  # SQLite lists times of text and of numbers apart
        others = pl.exclude("attempt_id", "first_at", "rows", "tally")
        census = census.group_by("attempt_id").agg(pl.min("first_at"), pl.sum("rows", "tally"), others.max())[
            census.columns
        ]
    return census.sort("finished_at", pl.col("attempt_id").str.len_bytes(), "attempt_id")
