"""Writes many rows at the driver's speed."""

from collections.abc import Mapping
from contextlib import closing
from itertools import repeat
from typing import Any

import numpy as np
from sqlalchemy import Connection, Integer, Table
from sqlalchemy.exc import DBAPIError


def insert_columns(connection: Connection, table: Table, columns: Mapping[str, Any], **same: object) -> None:
    """Insert one row for each entry of the lists or arrays in `columns`, each with the values in `same`.

    In an array of floats, what is not finite becomes null.
    """
    values = [_plain(column, isinstance(table.c[name].type, Integer)) for name, column in columns.items()]
    if not values[0]:
        return
    rows = zip(*values, *map(repeat, same.values()), strict=False)
    names = ", ".join(f'"{name}"' for name in (*columns, *same))
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * (len(columns) + len(same)))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", list(rows))
        return
    statement = f"COPY {table.name} ({names}) FROM STDIN"
    try:
        with closing(connection.connection.cursor()) as cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except connection.dialect.loaded_dbapi.Error as error:
        raise DBAPIError(statement, None, error) from None  # as SQLAlchemy does for its own statements


def _plain(column: Any, whole: bool) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return list(column)
    if column.dtype.kind != "f":
        return column.tolist()
    finite = np.isfinite(column)
    numbers = np.where(finite, column, 0).astype(np.int64 if whole else np.float64).astype(object)
    numbers[~finite] = None
    return numbers.tolist()
