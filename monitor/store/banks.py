"""A bank's own row: its counters, and the lock that its writers take."""

from typing import Any

from sqlalchemy import Connection, RowMapping, select

from monitor.store.tables.core import banks


def lock_bank(connection: Connection, bank: str) -> bool:
    """Keep the bank's other writers out until the transaction ends. False if the bank is unknown.

    It must be the transaction's first statement: SQLite begins the transaction here.
    """
    return connection.execute(banks.update().where(banks.c.bank == bank).values(h=banks.c.h)).rowcount > 0


def bank_row(connection: Connection, bank: str) -> RowMapping | None:
    return connection.execute(select(banks).where(banks.c.bank == bank)).mappings().first()


def update_bank(connection: Connection, bank: str, /, **values: Any) -> None:
    connection.execute(banks.update().where(banks.c.bank == bank).values(values))


def add_to_bank(connection: Connection, bank: str, /, **amounts: int) -> None:
    """Raise counters."""
    update_bank(connection, bank, **{name: banks.c[name] + amount for name, amount in amounts.items()})
