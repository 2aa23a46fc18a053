"""Finish times in all the forms that sources keep them in."""

import polars as pl

_ISO = (
    r"^([0-9]{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(:\d\d)?(?:[.,]([0-9]{1,9}))?)?"
    r" ?(?:([Zz]|UTC)|([+-])([0-9]{2}):?([0-9]{2})?)?$"
)
_BLANK = r"^(0000-00-00.*)?$"  # MySQL's zero date


def unix_seconds(times: pl.Series, *, timezone: str = "UTC") -> pl.Series:
    """Timestamps, ISO text or numbers as Unix seconds: null for no time, and NaN for an unreadable one.

    Times without a zone are in `timezone`. Zero and blank are no time, as written before the finish.
    """
    if times.dtype == pl.Date:
        times = times.cast(pl.Datetime("us"))
    if isinstance(times.dtype, pl.Datetime):
        return times.dt.epoch("us") / 1e6 if times.dtype.time_zone else _from_local(times, timezone)
    if times.dtype.is_numeric() or times.dtype == pl.Null:
        seconds = times.cast(pl.Float64)
        return seconds.replace(0.0, None) if (seconds == 0).any() else seconds
    text = times.cast(pl.String)
    distinct = text.drop_nulls().unique()
    return text.replace_strict(
        distinct, _from_text(distinct, timezone), default=None, return_dtype=pl.Float64
    )


def _from_local(times: pl.Series, timezone: str) -> pl.Series:
    """An hour that happens twice is taken as the later, and a skipped one as if clocks had not moved."""

    def seconds(local: pl.Series) -> pl.Series:
        return (
            local.dt.replace_time_zone(timezone, ambiguous="latest", non_existent="null").dt.epoch("us") / 1e6
        )

    direct = seconds(times)
    if direct.null_count() == times.null_count():
        return direct
    return direct.fill_null(seconds(times.dt.offset_by("-1d")) + 86400)


def _from_text(text: pl.Series, timezone: str) -> pl.Series:
    text = text.str.strip_chars()
    names = ["date", "minute", "second", "fraction", "utc", "sign", "hours", "minutes"]
    parts = text.str.extract_groups(_ISO).struct.rename_fields(names).struct.unnest()
    clock = parts.select(
        pl.format(
            "{} {}{}", "date", pl.col("minute").fill_null("00:00"), pl.col("second").fill_null(":00")
        ).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    ).to_series()
    ahead = 3600 * pl.col("hours").cast(pl.Int64) + 60 * pl.col("minutes").cast(pl.Int64).fill_null(0)
    offset = (
        pl.when(pl.col("utc").is_not_null()).then(0).when(pl.col("sign") == "-").then(-ahead).otherwise(ahead)
    )
    whole = (pl.lit(clock.dt.epoch("s")) - offset).fill_null(pl.lit(_from_local(clock, timezone)))
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0.0)
    seconds = (
        (whole + fraction).fill_null(pl.lit(text.cast(pl.Float64, strict=False))).fill_null(float("nan"))
    )
    return parts.select(
        pl.when(~pl.lit(text.str.contains(_BLANK)) & (seconds != 0)).then(seconds)
    ).to_series()
