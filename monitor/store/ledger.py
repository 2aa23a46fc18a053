"""Which attempts have been counted or set aside. Writers hold the bank's lock."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal,
    select,
)

from monitor.store.banks import add_to_bank
from monitor.store.bulk import insert_columns
from monitor.store.keys import key_of
from monitor.store.tables.core import rejected
from monitor.store.tables.ledger import fingerprints, ledger

_ENTRY = pl.Schema({"attempt_id": pl.String, "batch": pl.Int64, "first_at": pl.Float64, "tally": pl.Int64})
_PRUNED_AT_ONCE = 50_000


def among(connection: Connection, column: Column[Any], values: Sequence[object]) -> ColumnElement[bool]:
    """`column IN values` for any number of values, which travel as one parameter."""
    if connection.dialect.name == "sqlite":
        return column.in_(select(func.json_each(json.dumps(values)).table_valued("value")))
    # The driver would take longer to write an array than the server takes to look its values up.
    each = func.json_array_elements_text(cast(literal(json.dumps(values), Text), JSON))
    return column == any_(func.array(select(cast(each, column.type)).scalar_subquery()))


def entries(connection: Connection, bank: str, attempt_ids: Sequence[str]) -> pl.DataFrame:
    """What is known of these attempts. One that was pruned has batch 0, and no time or tally."""
    query = select(*(ledger.c[name] for name in _ENTRY)).where(ledger.c.bank == bank)
    rows: list[tuple[Any, ...]] = []
    if connection.execute(query.limit(1)).first():
        rows += map(
            tuple, connection.execute(query.where(among(connection, ledger.c.attempt_id, attempt_ids)))
        )
    if len(rows) < len(attempt_ids) and connection.execute(select(fingerprints).limit(1)).first():
        others = {key_of(bank, id_): id_ for id_ in set(attempt_ids).difference(row[0] for row in rows)}
        pruned = select(fingerprints).where(among(connection, fingerprints.c.fingerprint, list(others)))
        rows += [(others[key], 0, None, None) for key in connection.scalars(pruned)]
    return pl.DataFrame(rows, schema=_ENTRY, orient="row")


def record(connection: Connection, bank: str, attempts: pl.DataFrame) -> None:
    """Enter lines of a census, with their batch. The key refuses a second entry, and its transaction."""
    columns = attempts["attempt_id", "first_at", "finished_at", "tally", "batch"].to_dict()
    insert_columns(connection, ledger, columns, bank=bank)


def set_aside(
    connection: Connection, bank: str, attempts: pl.DataFrame, rows: pl.DataFrame, *, now: float
) -> None:
    """Enter attempts that do not count, with their bad rows: attempt_id, item_id, reason and message."""
    if attempts.is_empty():
        return
    record(connection, bank, attempts.with_columns(batch=None))
    report_rows(
        connection,
        bank,
        rows.join(attempts["attempt_id", "finished_at"], on="attempt_id", maintain_order="left"),
        now,
    )
    late = int((rows["reason"] == "too_late").sum())
    add_to_bank(
        connection,
        bank,
        rejected_attempts=len(attempts) - late,
        rejected_rows=len(rows) - late,
        too_late_attempts=late,
    )


def note_changes(connection: Connection, bank: str, attempts: pl.DataFrame, *, now: float) -> None:
    """Report counted attempts whose rows now differ, once for each change."""
    if attempts.is_empty():
        return
    connection.execute(
        ledger.update().where(ledger.c.bank == bank, ledger.c.attempt_id == bindparam("attempt")),
        attempts.select("tally", attempt="attempt_id").to_dicts(),
    )
    message = pl.format("its rows or scores changed after batch {} had counted it", pl.col("batch"))
    rows = attempts.with_columns(item_id=pl.lit(None), reason=pl.lit("changed"), message=message)
    report_rows(connection, bank, rows, now)
    add_to_bank(connection, bank, changed_attempts=len(attempts))


def release(connection: Connection, bank: str, attempt_ids: Sequence[str] | None) -> list[float | None]:
    """Forget that these attempts, or all, were set aside. Returns their finish times."""
    entry = [ledger.c.bank == bank, ledger.c.batch.is_(None)]
    row = [rejected.c.bank == bank, rejected.c.reason != "changed"]
    if attempt_ids is not None:
        entry.append(among(connection, ledger.c.attempt_id, attempt_ids))
        row.append(among(connection, rejected.c.attempt_id, attempt_ids))
    times = list(connection.scalars(ledger.delete().where(*entry).returning(ledger.c.finished_at)))
    reasons = list(connection.scalars(rejected.delete().where(*row).returning(rejected.c.reason)))
    late = reasons.count("too_late")
    add_to_bank(
        connection,
        bank,
        rejected_attempts=late - len(times),
        rejected_rows=late - len(reasons),
        too_late_attempts=-late,
    )
    return times


def prune(connection: Connection, bank: str, *, before: float) -> bool:
    """Shrink some attempts counted, and finished by this time, to fingerprints. True if more may be left."""
    old = (ledger.c.bank == bank, ledger.c.batch.is_not(None), ledger.c.finished_at < before)
    ids = connection.scalars(select(ledger.c.attempt_id).where(*old).limit(_PRUNED_AT_ONCE)).all()
    if ids:
        insert_columns(connection, fingerprints, {"fingerprint": sorted(key_of(bank, id_) for id_ in ids)})
        connection.execute(
            ledger.delete().where(ledger.c.bank == bank, among(connection, ledger.c.attempt_id, ids))
        )
    reports = (rejected.c.bank == bank, rejected.c.reason == "changed", rejected.c.finished_at < before)
    connection.execute(rejected.delete().where(*reports))
    return len(ids) == _PRUNED_AT_ONCE


def report_rows(connection: Connection, bank: str, rows: pl.DataFrame, now: float) -> None:
    """List rows for `catmon rejected`: attempt_id, item_id, reason, message and finished_at."""
    columns = rows["attempt_id", "item_id", "reason", "message", "finished_at"].to_dict()
    insert_columns(connection, rejected, columns, bank=bank, at=now)
