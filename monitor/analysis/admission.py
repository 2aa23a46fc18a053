"""Finds the state's row for each item and version in a batch, and makes rows for new ones."""

from dataclasses import replace

import numpy as np

from monitor.analysis import succession
from monitor.analysis.state import Items, Listing, State, Watch
from monitor.model.arrays import Ints
from monitor.model.batch import Batch
from monitor.model.responses import Responses
from monitor.stats import curves


def admit(state: State, batch: Batch) -> tuple[State, Responses, Ints]:
    """The state with a row for everything in the batch, the responses, and the rows of their items."""
    given = np.flatnonzero(batch.responses.counts).tolist()
    keys = [(batch.item_id[j], batch.item_version[j]) for j in given]
    before, row_of = state, _rows(state)
    if not all(key in row_of and state.items.version_seen[row_of[key]] for key in keys):
        state = _make_rows(state, batch)
        row_of = _rows(state)
    number = np.zeros(batch.responses.n_items, np.intp)
    # A response without a version, to an item that has had one, belongs to the newest.
    rows, number[given] = np.unique(
        [row_of.get(key, state.newest[key[0]]) for key in keys], return_inverse=True
    )
    responses = replace(batch.responses, item=number[batch.responses.item], n_items=len(rows))
    if len(state.newest) < len(state.item_id):
        state = succession.follow_use(state, rows, responses.counts)
    if state is not before and len(old := succession.superseded(before, state)):
        state = forget_evidence(state, old)  # their alerts end; one that is still given is watched afresh
    return state, responses, rows.astype(np.intp)


def forget_evidence(state: State, rows: Ints) -> State:
    """Let these rows take a new baseline from their next responses."""
    chart = state.items.watch.chart.take(rows)
    slope = np.maximum(chart.mean[:, 0], 0.3 * np.median(state.items.watch.chart.mean[:, 0]))
    fresh = Watch.unknown(slope, chart.recent_b, chart.guessing, state.model)
    return state.with_watch(state.items.watch.put(rows, fresh))


def _rows(state: State) -> dict[tuple[str, str], int]:
    return {key: row for row, key in enumerate(zip(state.item_id, state.item_version, strict=True))}


def _versions_given(state: State, batch: Batch) -> tuple[list[tuple[str, str]], bool]:
    """The batch's (id, version) in order of appearance, and whether the source names versions throughout.

    A source may begin to do so within a batch, or one server at a time. Its attempts without any
    version then say nothing about the versions of known items.
    """
    responses = batch.responses
    named = np.array([bool(version) for version in batch.item_version])
    in_attempt = np.bincount(responses.attempt, named[responses.item], len(batch))
    throughout = bool(((in_attempt == responses.lengths) & (in_attempt > 1)).any())
    telling = np.bincount(responses.item, in_attempt[responses.attempt], responses.n_items) > 0
    first = np.full(responses.n_items, len(batch))
    np.minimum.at(first, responses.item, responses.attempt)
    order = sorted(
        (first[j], batch.item_id[j], batch.item_version[j])
        for j in np.flatnonzero(responses.counts).tolist()
        if telling[j] or not throughout or batch.item_id[j] not in state.newest
    )
    return [(item, version) for _, item, version in order], throughout


def _make_rows(state: State, batch: Batch) -> State:
    keys, throughout = _versions_given(state, batch)
    ids, versions = list(state.item_id), list(state.item_version)
    seen = state.items.version_seen.copy()
    if throughout and not any(versions):
        seen[:] = False  # the source has begun to name versions; no item has changed
    known, newest = set(_rows(state)), dict(state.newest)
    doubted = list(state.doubted)
    for item, version in keys:
        row = newest.get(item)
        if row is not None and row < len(seen) and not seen[row]:
            known.discard((item, versions[row]))
            versions[row], seen[row] = version, True
        elif row is None or (version and (item, version) not in known):
            if row is not None and succession.seems_older(version, versions[row]):
                doubted.append((len(ids), 0))
            else:
                newest[item] = len(ids)
            ids.append(item)
            versions.append(version)
        known.add((item, version))

    n, chart = len(ids) - len(seen), state.items.watch.chart
    items = replace(state.items, version_seen=seen)
    if n:
        like = [state.newest.get(item, -1) for item in ids[len(seen) :]]
        typical = (
            np.median(chart.mean[:, 0]),
            np.median(curves.difficulty(chart.mean)),
            np.median(chart.guessing),
        )
        a, b, c = (np.full(n, value) for value in typical)
        watch = Watch.unknown(a, b, np.where(np.less(like, 0), c, chart.guessing[like]), state.model)
        more = Items.start(Listing.absent(n), watch, groups=len(state.population.groups))
        items = items.extend(replace(more, version_seen=np.ones(n, bool)))
    return replace(
        state, item_id=tuple(ids), item_version=tuple(versions), items=items, doubted=tuple(doubted)
    )
