"""Joins the files of response times and of attempts to the responses."""

from dataclasses import dataclass

import polars as pl

from monitor.delivery.files.columns import find_column, find_roles, no_column
from monitor.delivery.files.layout import Wide, read_long, read_wide
from monitor.delivery.files.seconds import as_durations
from monitor.model.errors import InputError
from monitor.model.text import unescape_cell
from monitor.sheets.sheet import LINE, Sheet, listed, quoted


@dataclass(frozen=True)
class Ids:
    """How the response file names its attempts."""

    source: str
    column: str | None  # None if they are numbered by row
    rows: int  # of a file without ids


def join_seconds(
    rows: pl.DataFrame, sheet: Sheet, ids: Ids, mapped: dict[str, str]
) -> tuple[pl.DataFrame, list[str]]:
    roles = _roles(sheet, ids, mapped)
    pair = ["attempt_id", "item_id"]
    if "item_id" in roles:
        if "seconds" not in roles:
            raise no_column(sheet, "seconds")
        times = read_long(sheet, {role: roles[role] for role in (*pair, "seconds") if role in roles})
    else:
        given = {name.casefold(): name for name in rows["item_id"].drop_nulls().unique()}
        exact = set(rows["item_id"].unique())
        names = enumerate(map(unescape_cell, sheet.header))
        items = {
            at: name if name in exact else given[name.casefold()]
            for at, name in names
            if name.casefold() in given
        }
        if not items:
            raise InputError(
                f"{sheet.name} names no item of {ids.source}; its columns are {listed(sheet.header)}"
            )
        times = _read_rows(sheet, ids, roles, {}, melt=list(items)).long(items, "seconds")
    times = times.with_columns(as_durations(sheet, times)).drop_nulls()
    times = times.filter(pl.struct(*pair, "seconds").is_first_distinct())
    for row in times.filter(~pl.struct(pair).is_first_distinct()).head(1).iter_rows(named=True):
        raise sheet.error(
            row[LINE],
            f"attempt {quoted(row['attempt_id'])} has a second time for item {quoted(row['item_id'])}; keep one",
        )
    joined = rows.drop("seconds", strict=False).join(
        times.drop(LINE), on=pair, how="left", maintain_order="left"
    )
    untimed = joined["seconds"].null_count()
    if untimed == len(rows):
        raise _no_match(sheet, times, rows, ids)
    return joined, [f"{sheet.name} has no time for {untimed:,} of {len(rows):,} responses"] if untimed else []


def read_attempts(
    rows: pl.DataFrame, sheet: Sheet, ids: Ids, mapped: dict[str, str], columns: dict[str, int]
) -> tuple[pl.DataFrame, list[str]]:
    """LINE, attempt_id and `columns` for the attempts that `rows` has too."""
    attempts = _read_rows(sheet, ids, _roles(sheet, ids, mapped), columns, melt=[]).attempts
    shared = attempts.join(rows, on="attempt_id", how="semi", maintain_order="left")
    if shared.is_empty():
        raise _no_match(sheet, attempts, rows, ids)
    absent = rows["attempt_id"].drop_nulls().n_unique() - len(shared)
    return shared, [f"{sheet.name} has no row for {absent:,} attempts"] if absent else []


def _roles(sheet: Sheet, ids: Ids, mapped: dict[str, str]) -> dict[str, int]:
    """A column with the name of the response file's id goes before any other."""
    if ids.column and find_column(sheet, ids.column) is not None:
        mapped = mapped | {"attempt_id": ids.column}
    return find_roles(sheet, mapped)


def _read_rows(
    sheet: Sheet, ids: Ids, roles: dict[str, int], columns: dict[str, int], *, melt: list[int]
) -> Wide:
    """Files without ids are joined row by row."""
    if ids.column is None:
        wide = read_wide(sheet, columns, melt=range(len(sheet.header)), ids=False)
        if len(wide.attempts) != ids.rows:
            raise InputError(
                f"{ids.source} has no ids, so {sheet.name} is joined row by row, but it has "
                f"{len(wide.attempts):,} rows for {ids.rows:,} attempts; give both files a column attempt_id"
            )
        return wide
    named = columns | {role: at for role, at in roles.items() if role == "attempt_id"}
    wide = read_wide(sheet, named, melt=melt)
    if wide.id_column is None or wide.id_column in melt:
        raise no_column(sheet, "attempt_id")
    return wide


def _no_match(sheet: Sheet, other: pl.DataFrame, rows: pl.DataFrame, ids: Ids) -> InputError:
    theirs, ours = (
        listed(list(t["attempt_id"].drop_nulls().unique(maintain_order=True).head(3))) for t in (other, rows)
    )
    return InputError(
        f"{sheet.name} matches nothing in {ids.source}: its attempts are {theirs or 'empty'}, and not {ours}"
        if theirs != ours
        else f"{sheet.name} matches nothing in {ids.source}: the item ids differ"
    )
