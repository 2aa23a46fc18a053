"""Records whose arrays all have one row for each item."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from monitor.model.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class PerItem:
    """Each field is an array with items first, or another such record. None is ever changed in place."""

    def take(self, rows: Ints | Bools) -> Self:
        return self._combine(lambda mine: mine[rows])

    def put(self, rows: Ints | Bools, part: Self) -> Self:
        """A copy in which `rows` come from `part`."""

        def put(mine: Any, theirs: Any) -> Any:
            merged = mine.copy()
            merged[rows] = theirs
            return merged

        return self._combine(put, part)

    def where(self, keep: Bools, other: Self) -> Self:
        """This record's rows where `keep` holds, and the other's elsewhere."""
        return self if keep.all() else self.put(~keep, other.take(~keep))

    def extend(self, more: Self) -> Self:
        return self._combine(lambda mine, theirs: np.concatenate([mine, theirs]), more)

    def _combine(self, operation: Callable[..., Any], *others: Self) -> Self:
        values = {}
        for field in fields(self):
            mine, *theirs = (getattr(record, field.name) for record in (self, *others))
            nested = isinstance(mine, PerItem)
            values[field.name] = mine._combine(operation, *theirs) if nested else operation(mine, *theirs)
        return type(self)(**values)
