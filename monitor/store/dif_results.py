"""Reads the results of DIF checks. Rows carry the columns of their tables."""

from typing import Any

from sqlalchemy import Connection, Executable, func, select

from monitor.store.tables.dif import dif_checks, dif_comparisons, dif_results

Row = dict[str, Any]


def checks(connection: Connection, bank: str, *, limit: int | None = None) -> list[Row]:
    """The checks that are kept, newest first."""
    query = select(dif_checks).filter_by(bank=bank).order_by(dif_checks.c.last_batch.desc())
    return _rows(connection, query.limit(limit))


def latest_check(connection: Connection, bank: str) -> Row | None:
    return next(iter(checks(connection, bank, limit=1)), None)


def comparisons(connection: Connection, bank: str, last_batch: int) -> list[Row]:
    """Every focal group of one check."""
    query = select(dif_comparisons).filter_by(bank=bank, last_batch=last_batch)
    return _rows(connection, query.order_by("column", "focal"))


def results(connection: Connection, bank: str, last_batch: int, **equal: object) -> list[Row]:
    """The items of one check, narrowed by any columns, as in `focal="F"` or `flagged=True`."""
    query = select(dif_results).filter_by(bank=bank, last_batch=last_batch, **equal)
    return _rows(connection, query.order_by("column", "focal", "item_id"))


def item_history(connection: Connection, bank: str, item_id: str) -> list[Row]:
    """One item in every check that is kept, oldest first."""
    query = select(dif_results).filter_by(bank=bank, item_id=item_id)
    return _rows(connection, query.order_by("last_batch", "column", "focal"))


def class_counts(connection: Connection, bank: str, last_batch: int) -> list[Row]:
    """Rows of column, focal, ets_class (None if not testable), items and flagged, for one check."""
    table = dif_results.c
    keys = table["column"], table.focal, table.ets_class
    counts = func.count().label("items"), func.count().filter(table.flagged).label("flagged")
    query = select(*keys, *counts).where(table.bank == bank, table.last_batch == last_batch)
    return _rows(connection, query.group_by(*keys).order_by(*keys))


def _rows(connection: Connection, query: Executable) -> list[Row]:
    return [dict(row) for row in connection.execute(query).mappings()]
