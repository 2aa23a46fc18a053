"""Which version of an item is its newest: the last to appear, unless that is a late upload or withdrawn."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.analysis.state import State
from monitor.model.arrays import Ints

_NUMBERS = re.compile(r"([0-9]+)")
_BATCHES_TO_SUCCEED = 3
_RESPONSES_TO_RETURN = 50  # fewer could all go to one of two versions in use by chance


def seems_older(version: str, other: str) -> bool:
    """Only names that differ in nothing but their numbers have an order, as v9 and v10 do."""
    mine, theirs = _NUMBERS.split(version), _NUMBERS.split(other)
    return mine[::2] == theirs[::2] and list(map(int, mine[1::2])) < list(map(int, theirs[1::2]))


def follow_use(state: State, rows: Ints, counts: Ints) -> State:
    """Take account of a batch that gives the versions in `rows` this often."""
    given = dict(zip(rows.tolist(), counts.tolist(), strict=True))
    return _roll_back(_succeed(state, given), given)


def superseded(before: State, after: State) -> Ints:
    """The rows, among those of `before`, of the earlier versions of each item that has a later newest."""
    was, now = before.newest, after.newest
    return np.flatnonzero([max(was[item], row) < now[item] for row, item in enumerate(before.item_id)])


def _succeed(state: State, given: Mapping[int, int]) -> State:
    """A name can mislead, so a doubted version succeeds once it leads several batches in a row."""
    doubted = []
    for row, led in state.doubted:
        newest = state.newest[state.item_id[row]]
        lead = given.get(row, 0) - given.get(newest, 0)
        led = led + 1 if lead > 0 else 0 if newest in given else led
        if row > newest and led < _BATCHES_TO_SUCCEED:
            doubted.append((row, led))
    return state if tuple(doubted) == state.doubted else replace(state, doubted=tuple(doubted))


def _roll_back(state: State, given: Mapping[int, int]) -> State:
    """An earlier version returns once it has been given alone for a while, unless that would hide a page."""
    since: dict[int, int] = {}
    returned: dict[str, int] = {}
    for row, responses in (Counter(dict(state.returning)) + Counter(given)).most_common():
        item = state.item_id[row]
        newest = state.newest[item]
        if row < newest and newest not in given:
            since[row] = responses
            unused = state.batches + 1 - state.items.last_batch[newest] >= _BATCHES_TO_SUCCEED
            if unused and responses >= _RESPONSES_TO_RETURN and not state.items.watch.leak.disclosed[newest]:
                returned.setdefault(item, row)
    returning = tuple(sorted(entry for entry in since.items() if state.item_id[entry[0]] not in returned))
    if returned:
        later = [row for row, item in enumerate(state.item_id) if row > returned.get(item, row)]
        state = _withdraw(state, later)
    return state if returning == state.returning else replace(state, returning=returning)


def _withdraw(state: State, rows: list[int]) -> State:
    """Their warnings end. The other evidence stays, since late uploads can look like a rollback."""
    watch = state.items.watch
    sums, alerted = watch.chart.sums.copy(), watch.chart.alerted.copy()
    sums[rows], alerted[rows] = 0, False
    state = state.with_watch(replace(watch, chart=replace(watch.chart, sums=sums, alerted=alerted)))
    return replace(state, doubted=tuple(sorted((dict.fromkeys(rows, 0) | dict(state.doubted)).items())))
