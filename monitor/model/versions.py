"""Which of an item's versions is the newest."""

import re
from collections.abc import Iterable

_NUMBERS = re.compile(r"([0-9]+)")


def is_older(version: str, other: str) -> bool:
    """Only names that differ in nothing but their numbers have an order: v2 and v10, or two ISO dates."""
    mine, theirs = _NUMBERS.split(version), _NUMBERS.split(other)
    return mine[::2] == theirs[::2] and list(map(int, mine[1::2])) < list(map(int, theirs[1::2]))


def newest_versions(appeared: Iterable[tuple[str, str, int]]) -> dict[str, int]:
    """The place of each item's newest version, from (id, version, place) in the order of appearance.

    It is the last to appear, unless that is older by its name: a test centre may upload late.
    """
    newest: dict[str, tuple[str, int]] = {}
    for item_id, version, place in appeared:
        if item_id not in newest or not is_older(version, newest[item_id][0]):
            newest[item_id] = version, place
    return {item_id: place for item_id, (_, place) in newest.items()}
