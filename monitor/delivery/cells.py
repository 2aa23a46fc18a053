"""What the cells of a response table mean, whichever type a source gave them."""

import polars as pl

from monitor.model.arrays import Ints

_NOT_ANSWERED = ["", "na", "n/a", "null", "nan", "."]
_TRUTH = {"true": "1", "false": "0"}


def as_text(cells: pl.Series) -> pl.Series:
    """Ids and labels. A whole number has no decimals, even from a column of floats."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def encode(cells: pl.Series) -> tuple[Ints, pl.Series]:
    """A code for each cell, and the sorted names that they stand for, without padding. A blank is -1."""
    if cells.dtype == pl.Null:
        cells = cells.cast(pl.String)
    distinct = cells.unique().drop_nulls()
    text = as_text(distinct).str.strip_chars()
    names = text.filter(text != "").unique().sort()
    if cells.dtype == pl.String and len(names) == len(distinct) and (text == distinct).all():
        return _places(cells, names).to_numpy(), names
    return cells.replace_strict(
        distinct, _places(text, names), default=-1, return_dtype=pl.Int32
    ).to_numpy(), names


def _places(text: pl.Series, names: pl.Series) -> pl.Series:
    return text.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32).fill_null(-1)


def as_scores(cells: pl.Series) -> pl.Series:
    """Numbers: null where the item was not answered, and NaN where the cell is no number."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).fill_nan(None)
    cells = cells.cast(pl.String)
    distinct = cells.unique().drop_nulls()
    text = distinct.str.strip_chars().str.to_lowercase().replace(_TRUTH)
    numbers = text.cast(pl.Float64, strict=False).fill_null(float("nan")).set(text.is_in(_NOT_ANSWERED), None)
    return cells.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)


def as_seconds(cells: pl.Series) -> pl.Series:
    """Response times, null where they are unknown or make no sense."""
    if isinstance(cells.dtype, pl.Duration):
        cells = cells.dt.total_microseconds() / 1e6
    elif not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars()
    seconds = cells.cast(pl.Float64, strict=False)
    return seconds.set(~(seconds.is_finite() & (seconds > 0)), None)
