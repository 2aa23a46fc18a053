"""Which version of an item is its newest: the last to appear, unless that seems to be a late upload."""

import re
from dataclasses import replace

import numpy as np

from monitor.analysis.state import State
from monitor.model.arrays import Ints

_NUMBERS = re.compile(r"([0-9]+)")
_BATCHES_TO_SUCCEED = 3


def seems_older(version: str, other: str) -> bool:
    """Only names that differ in nothing but their numbers have an order, as v9 and v10 do."""
    mine, theirs = _NUMBERS.split(version), _NUMBERS.split(other)
    return mine[::2] == theirs[::2] and list(map(int, mine[1::2])) < list(map(int, theirs[1::2]))


def follow_use(state: State, rows: Ints, counts: Ints) -> State:
    """A name can mislead, so a doubted version succeeds once it leads several batches in a row."""
    given, doubted = dict(zip(rows.tolist(), counts.tolist(), strict=True)), []
    for row, led in state.doubted:
        newest = state.newest[state.item_id[row]]
        lead = given.get(row, 0) - given.get(newest, 0)
        led = led + 1 if lead > 0 else 0 if newest in given else led
        if row > newest and led < _BATCHES_TO_SUCCEED:
            doubted.append((row, led))
    return replace(state, doubted=tuple(doubted))


def superseded(before: State, after: State) -> Ints:
    """The rows, among those of `before`, of the earlier versions of each item that has a new newest."""
    newest = after.newest
    return np.flatnonzero(
        [before.newest[item] != newest[item] > row for row, item in enumerate(before.item_id)]
    )
