"""Reads the results of DIF checks. Rows carry the columns of their tables."""

from sqlalchemy import Connection, func, select

from monitor.store.rows import Row, rows_of
from monitor.store.tables.dif import dif_checks, dif_comparisons, dif_results


def checks(connection: Connection, bank: str, *, limit: int | None = None) -> list[Row]:
    """The checks that are kept, newest first."""
    query = select(dif_checks).filter_by(bank=bank).order_by(dif_checks.c.last_batch.desc())
    return rows_of(connection, query.limit(limit))


def latest_check(connection: Connection, bank: str) -> Row | None:
    return next(iter(checks(connection, bank, limit=1)), None)


def comparisons(connection: Connection, bank: str, last_batch: int) -> list[Row]:
    """Every focal group of one check."""
    query = select(dif_comparisons).filter_by(bank=bank, last_batch=last_batch)
    return rows_of(connection, query.order_by("column", "focal"))


def results(connection: Connection, bank: str, last_batch: int, **equal: object) -> list[Row]:
    """The items of one check, narrowed by any columns, as in `focal="F"` or `flagged=True`."""
    query = select(dif_results).filter_by(bank=bank, last_batch=last_batch, **equal)
    return rows_of(connection, query.order_by("column", "focal", "item_id"))


def item_history(connection: Connection, bank: str, item_id: str) -> list[Row]:
    """One item in every check that is kept, oldest first."""
    query = select(dif_results).filter_by(bank=bank, item_id=item_id)
    return rows_of(connection, query.order_by("last_batch", "column", "focal"))


def class_counts(connection: Connection, bank: str, last_batch: int) -> list[Row]:
    """Rows of column, focal, ets_class (None if not testable), items and flagged, for one check."""
    table = dif_results.c
    keys = table["column"], table.focal, table.ets_class
    counts = func.count().label("items"), func.count().filter(table.flagged).label("flagged")
    query = select(*keys, *counts).where(table.bank == bank, table.last_batch == last_batch)
    return rows_of(connection, query.group_by(*keys).order_by(*keys))
