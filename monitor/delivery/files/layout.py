"""Reads a long or a wide table into one row for each filled cell."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from monitor.delivery.files.columns import no_column
from monitor.model.errors import InputError
from monitor.sheets.numbers import MISSING, present
from monitor.sheets.sheet import LINE, ROWS, Sheet, quoted, trimmed

# Cells repeat, so they are held as codes: four bytes each.
_CODED = pl.Categorical
_ROWS_TO_JUDGE = 3


@dataclass(frozen=True)
class Wide:
    """`attempts` has LINE, attempt_id and the named columns; `cells` has its row, column and value."""

    attempts: pl.DataFrame
    cells: pl.DataFrame
    id_column: int | None  # without one, attempts are numbered from 1

    def long(self, items: Mapping[int, str], value: str) -> pl.DataFrame:
        """The cells of these columns, each with its item's id and its attempt's columns."""
        cells = self.cells.filter(pl.col("column").is_in(list(items)))
        item_id = cells["column"].replace_strict(items, return_dtype=_CODED)
        return self.attempts[cells["row"]].with_columns(item_id.alias("item_id"), cells["value"].alias(value))


def read_long(sheet: Sheet, columns: dict[str, int]) -> pl.DataFrame:
    """LINE and these columns."""
    if "attempt_id" not in columns:
        raise no_column(sheet, "attempt_id")
    return _gather(sheet, (part.select(LINE, _coded(pl.exclude(LINE))) for part in sheet.select(columns)))


def read_wide(sheet: Sheet, named: dict[str, int], *, melt: Collection[int], ids: bool = True) -> Wide:
    """A row for each attempt. Of the columns in `melt`, only the filled cells are kept."""
    if ids and "attempt_id" not in named and 0 not in named.values() and _starts_with_ids(sheet):
        named = named | {"attempt_id": 0}
    id_column = named.get("attempt_id")
    melted = pl.Series([at for at in melt if at not in named.values()], dtype=pl.UInt32)
    kept = [trimmed(pl.col(str(at))).alias(name) for name, at in named.items()]
    attempts: list[pl.DataFrame] = []
    cells: list[pl.DataFrame] = []
    for part in sheet.parts():
        filled = _filled_cells(part, melted)
        rows = part.select(LINE, *kept)
        used = pl.any_horizontal(
            pl.col(LINE).is_in(filled[LINE].unique().implode()), pl.exclude(LINE).is_not_null()
        )
        attempts.append(rows.filter(used).select(LINE, _coded(pl.exclude(LINE))))
        cells.append(filled.filter(~pl.col("value").is_in(MISSING)).cast({"value": _CODED}))
        _check_count(sheet, sum(map(len, cells)))
    table, found = _gather(sheet, attempts), pl.concat(cells)
    if id_column is None:
        table = table.with_columns(attempt_id=pl.int_range(1, pl.len() + 1).cast(pl.String).cast(_CODED))
    _refuse_repeats(sheet, table)
    found = found.select("column", "value", row=table[LINE].search_sorted(found[LINE]))
    return Wide(table, found, id_column)


def _filled_cells(part: pl.DataFrame, columns: pl.Series) -> pl.DataFrame:
    """LINE, column and value, row by row."""
    cells = pl.concat(
        [pl.Series(dtype=pl.String), *(part.get_column(str(at)) for at in columns)], rechunk=True
    )
    at = cells.is_not_null().arg_true()
    filled = pl.DataFrame(
        {
            LINE: part[LINE].gather(at % len(part)),
            "column": columns.gather(at // len(part)),
            "value": cells.drop_nulls(),
        }
    )
    return filled.with_columns(value=trimmed(pl.col("value"))).drop_nulls().sort(LINE, maintain_order=True)


def _starts_with_ids(sheet: Sheet) -> bool:
    """Whether the first column has no name or never repeats itself."""
    top = next(sheet.select({"first": 0}), pl.DataFrame({"first": []}))["first"].head(200)
    is_id = len(top) > _ROWS_TO_JUDGE and top.is_unique().all() and top.is_in(["0", "1"]).sum() < len(top) - 2
    return is_id or not sheet.header[0]


def _coded(cells: pl.Expr) -> pl.Expr:
    return present(cells).cast(_CODED)


def _gather(sheet: Sheet, parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    gathered = []
    for part in parts:
        gathered.append(part)
        _check_count(sheet, sum(map(len, gathered)))
    if not sum(map(len, gathered)):
        raise InputError(f"{sheet.name} has no rows below its header")
    return pl.concat(gathered, rechunk=True)


def _check_count(sheet: Sheet, responses: int) -> None:
    if responses > ROWS:
        raise InputError(f"{sheet.name} has more than {ROWS:,} responses, which is the limit")


def _refuse_repeats(sheet: Sheet, attempts: pl.DataFrame) -> None:
    """Two rows of one id would merge into one attempt."""
    ids = attempts.select(LINE, "attempt_id").drop_nulls()
    for line, name in ids.filter(~pl.col("attempt_id").is_first_distinct()).head(1).iter_rows():
        first = ids.filter(pl.col("attempt_id") == name)[0, LINE]
        raise sheet.error(
            line,
            f"the id {quoted(name)} is also in {sheet.unit} {first}; expected one row for each attempt. "
            "If the id is another column, or the file has a row for each response, name the columns with "
            "--column attempt_id=NAME or --column item_id=NAME",
        )
