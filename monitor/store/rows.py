"""Rows as dictionaries, whole or a page at a time."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from sqlalchemy import Connection, Select, func, select

Row = dict[str, Any]


@dataclass(frozen=True)
class Page:
    """One part of a long list."""

    rows: list[Row]
    total: int
    number: int  # from 1
    size: int

    @property
    def last(self) -> int:
        return max(ceil(self.total / self.size), 1)

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def rows_of(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[Row]:
    result = connection.execute(query)
    names = list(result.keys())
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def within(number: int, *, total: int, size: int) -> int:
    """A page number past either end of a list stands for the page at that end."""
    return max(min(number, ceil(total / size)), 1)


def page_of(connection: Connection, query: Select[*tuple[Any, ...]], *, number: int, size: int) -> Page:
    total = connection.scalar(select(func.count()).select_from(query.order_by(None).subquery())) or 0
    number = within(number, total=total, size=size)
    return Page(rows_of(connection, query.limit(size).offset((number - 1) * size)), total, number, size)
