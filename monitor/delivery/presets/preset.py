"""What is known of a delivery system."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from monitor.model.errors import InputError


@dataclass(frozen=True)
class Preset:
    """The functions take the prefix of the tables' names."""

    tables: tuple[str, ...]  # that `responses` reads; the first tells the prefix
    prefix: str
    responses: Callable[[str, str], str]  # also takes the dialect, and ends in a WHERE clause
    test_column: str  # in that query
    indexes: tuple[tuple[str, str], ...]  # table and column: needed for polling, and not made by the system
    item_tables: tuple[str, ...] = ()
    items: Callable[[str], str] | None = None  # a SELECT of the item parameters, which have D = 1

    def checked(self, prefix: str | None) -> str:
        """The prefix, which goes into SQL as it stands."""
        if prefix is not None and not re.fullmatch(r"(\w+\.)?\w*", prefix, re.ASCII):
            raise InputError(
                "a table prefix may hold only letters, digits and _, after an optional `schema.`"
            )
        return self.prefix if prefix is None else prefix
