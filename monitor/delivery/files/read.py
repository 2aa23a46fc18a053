"""The one reader of response files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from monitor.delivery.files.columns import KNOWN, USUAL_NAMES, find_column, find_roles, no_column
from monitor.delivery.files.dates import finish_times
from monitor.delivery.files.item_columns import item_columns
from monitor.delivery.files.joins import Ids, join_seconds, read_attempts
from monitor.delivery.files.layout import read_long, read_wide
from monitor.delivery.files.options import FileOptions
from monitor.delivery.files.seconds import as_durations
from monitor.delivery.files.verdict import judge
from monitor.delivery.rows import validate
from monitor.model import limits
from monitor.model.bank import Bank
from monitor.model.batch import Batch
from monitor.model.errors import InputError
from monitor.model.text import unescape_cell
from monitor.sheets.files import open_sheet
from monitor.sheets.sheet import LINE, Sheet, key, listed

_DEFAULTS = FileOptions()


@dataclass(frozen=True, eq=False)
class ResponseFile:
    batch: Batch  # all its attempts: by finish time and id as the daemon orders them, or else in row order
    rejected: pl.DataFrame  # as `validate` gives them, with the line in each message
    notes: tuple[str, ...]  # what was read, and what was left out


def read_responses(
    path: Path, options: FileOptions = _DEFAULTS, *, groups: Sequence[str] = (), bank: Bank | None = None
) -> ResponseFile:
    """Read a long or wide file. Each of `groups` is a column of it or of the attempts file."""
    if unknown := options.columns.keys() - USUAL_NAMES.keys():
        raise InputError(
            f"--column {min(unknown)}=... names no standard column; expected {', '.join(USUAL_NAMES)}"
        )
    known = KNOWN | set(map(key, (*options.columns.values(), *groups)))
    sheet, times, attempts = (
        file and open_sheet(file, known, most_bytes=limits.RESPONSE_FILE_BYTES)
        for file in (path, options.seconds, options.attempts)
    )
    assert sheet is not None
    sheets = [each for each in (sheet, attempts, times) if each]
    for name in options.columns.values():
        _require_column(sheets, name)
    for name in groups:
        _require_column([each for each in (sheet, attempts) if each], name)
        if name in USUAL_NAMES or name == LINE:
            raise InputError(f"{name} cannot be a group column; rename it")

    rows, ids, notes = _read_scores(sheet, options, groups, bank)
    if times:
        rows, more = join_seconds(rows, times, ids, dict(options.columns))
        notes += more
    if attempts:
        rows, more = _join_attempts(rows, attempts, ids, options, groups)
        notes += more
    if "finished_at" in rows.columns:
        rows = _in_order_of_ids(rows)
    checked = validate(rows, bank=bank, groups=groups)
    rejected, more = judge(sheet, rows, checked, bank, skip_bad_rows=options.skip_bad_rows)
    batch = checked.batch
    read = f"{len(batch):,} attempts, {len(set(batch.item_id)):,} items, {len(batch.responses):,} responses"
    read += "" if batch.seconds is None else " with times"
    return ResponseFile(batch, rejected, tuple(f"{sheet.name}: {note}" for note in (read, *notes, *more)))


def _require_column(sheets: Sequence[Sheet], name: str) -> None:
    if all(find_column(sheet, name) is None for sheet in sheets):
        found = "; ".join(f"{sheet.name} has {listed(sheet.header, most=12)}" for sheet in sheets)
        raise InputError(
            f"there is no column {name}: {found}. Candidates' columns can be joined with --attempts FILE"
        )


def _columns(sheet: Sheet, names: Sequence[str]) -> dict[str, int]:
    return {name: at for name in names if (at := find_column(sheet, name)) is not None}


def _read_scores(
    sheet: Sheet, options: FileOptions, groups: Sequence[str], bank: Bank | None
) -> tuple[pl.DataFrame, Ids, list[str]]:
    labels, ignored = _columns(sheet, groups), _columns(sheet, options.ignore)
    items = set(bank.item_id if bank else ()) - {*USUAL_NAMES}
    taken = [
        *labels.values(),
        *ignored.values(),
        *(at for at, name in enumerate(sheet.header) if name in items),
    ]
    roles = find_roles(sheet, options.columns, taken=taken)
    read = _read_long if "item_id" in roles else _read_wide
    rows, ids, notes = read(sheet, options, roles, labels, bank)
    notes += [
        f"{role} is the column {sheet.header[at]}"
        for role, at in roles.items()
        if key(sheet.header[at]) != key(role) and role in rows.columns
    ]
    if unknown := [
        name for name in options.ignore if name not in ignored and not (rows["item_id"] == name).any()
    ]:
        raise InputError(f"{sheet.name} has no item or column {unknown[0]} to ignore")
    rows = (
        rows.filter(~pl.col("item_id").cast(pl.String).is_in(options.ignore).fill_null(False))
        if options.ignore
        else rows
    )
    return _with_finish_times(sheet, rows, options), ids, notes


def _read_long(
    sheet: Sheet, options: FileOptions, roles: dict[str, int], labels: dict[str, int], bank: Bank | None
) -> tuple[pl.DataFrame, Ids, list[str]]:
    if "score" not in roles:
        raise no_column(sheet, "score")
    rows = read_long(sheet, roles | labels)
    rows = rows.with_columns(
        _respelled(rows["score"], _score_spelling(options)), _respelled(rows["item_id"], unescape_cell)
    )
    if "seconds" in roles:
        rows = rows.with_columns(as_durations(sheet, rows))
    id_name = sheet.header[roles["attempt_id"]]
    if key(id_name) != "attemptid" and len(rows) > 1 and rows["attempt_id"].is_unique().all():
        raise InputError(
            f"{sheet.name}: the column {id_name} never repeats, so it names rows and not attempts; "
            "pass --column attempt_id=NAME"
        )
    return rows, Ids(sheet.name, id_name, len(rows)), []


def _read_wide(
    sheet: Sheet, options: FileOptions, roles: dict[str, int], labels: dict[str, int], bank: Bank | None
) -> tuple[pl.DataFrame, Ids, list[str]]:
    named = {role: at for role, at in roles.items() if role in ("attempt_id", "finished_at")}
    ignored = set(_columns(sheet, options.ignore).values())
    wide = read_wide(sheet, named | labels, melt=[at for at in range(len(sheet.header)) if at not in ignored])
    cells = wide.cells.with_columns(_respelled(wide.cells["value"], _score_spelling(options))).drop_nulls()
    wide = replace(wide, cells=cells)
    items, notes = item_columns(sheet, wide, bank)
    id_name = None if wide.id_column is None else sheet.header[wide.id_column]
    if id_name and "attempt_id" not in roles:
        notes.append(f"attempt_id is the column {id_name}")
    return wide.long(items, "score"), Ids(sheet.name, id_name, len(wide.attempts)), notes


def _score_spelling(options: FileOptions) -> Callable[[str], str | None]:
    """Drops the user's missing codes, and reads 1,0 as 1.0."""
    return lambda cell: (
        None if cell in options.missing else re.sub(r"^(\d),(\d+)$", r"\1.\2", cell) if "," in cell else cell
    )


def _respelled(cells: pl.Series, spelling: Callable[[str], str | None]) -> pl.Series:
    changes = {cell: new for cell in cells.unique().drop_nulls() if (new := spelling(cell)) != cell}
    return cells.cast(pl.String).replace(changes).cast(cells.dtype) if changes else cells


def _with_finish_times(sheet: Sheet, rows: pl.DataFrame, options: FileOptions) -> pl.DataFrame:
    if "finished_at" not in rows.columns:
        return rows
    if rows["finished_at"].null_count() == len(rows):
        return rows.drop("finished_at")
    return rows.with_columns(finish_times(sheet, rows, order=options.dates, timezone=options.timezone))


def _join_attempts(
    rows: pl.DataFrame, sheet: Sheet, ids: Ids, options: FileOptions, groups: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The response file's own columns go first."""
    columns = _columns(sheet, groups)
    if (
        finished_at := find_roles(sheet, options.columns, taken=list(columns.values())).get("finished_at")
    ) is not None:
        columns["finished_at"] = finished_at
    columns = {name: at for name, at in columns.items() if name not in rows.columns}
    attempts, notes = read_attempts(rows, sheet, ids, dict(options.columns), columns)
    attempts = _with_finish_times(sheet, attempts, options).drop(LINE)
    return rows.join(attempts, on="attempt_id", how="left", maintain_order="left"), notes


def _in_order_of_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """So that attempts that finish at the same time come in the daemon's order."""
    return rows
