"""Turns the sequences that Python callers give into sparse responses."""

from typing import Any

import numpy as np

from monitor.model import limits
from monitor.model.arrays import Ints
from monitor.model.errors import InputError
from monitor.model.responses import Responses


def encode(values: Any, *, name: str) -> tuple[Ints, tuple[str, ...]]:
    """Number the distinct values in order of first appearance; give the numbers, and the values as text."""
    if getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must be one-dimensional, with one entry for each response")
    if hasattr(values, "dtype"):
        values = np.asarray(values)
        if values.dtype.kind in "iu" and len(values) and values.min() >= 0 and values.max() < 4 * len(values):
            return _encode_small_integers(values)
        values = values.tolist()
    distinct = dict.fromkeys(values)
    for value in distinct:
        if value is None or str(value) in ("", "<NA>") or value != value:
            raise InputError(f"{name} has a missing value; every response needs one")
    texts: dict[str, int] = {}
    number = {value: texts.setdefault(str(value), len(texts)) for value in distinct}
    return np.fromiter(map(number.__getitem__, values), np.intp, len(values)), tuple(texts)


def encode_responses(attempt_id: Any, item_id: Any, score: Any) -> tuple[Responses, tuple[str, ...], Ints]:
    """The responses, the items' ids, and one input position for each attempt. Exact repeats count once."""
    if not len(attempt_id) == len(item_id) == len(score):
        raise InputError(
            f"attempt_id, item_id and score must have one length; got {len(attempt_id)}, {len(item_id)} and {len(score)}"
        )
    attempt, attempts = encode(attempt_id, name="attempt_id")
    item, items = encode(item_id, name="item_id")
    if len(items) > limits.ITEMS:
        raise InputError(f"item_id has {len(items):,} distinct values; the limit is {limits.ITEMS:,}")
    try:
        scores = np.asarray(score, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"score must hold 0, 1 or None: {error}") from None
    answered = ~np.isnan(scores)
    if len(bad := np.flatnonzero(answered & (scores != 0) & (scores != 1))):
        raise InputError(f"score[{bad[0]}] is {scores[bad[0]]:g}; expected 0 or 1")
    rows = np.empty(len(attempts), np.intp)
    rows[attempt] = np.arange(len(attempt))

    # One sort of a packed key orders the responses and brings repeats together.
    bits = len(items).bit_length()
    keys = np.sort(((attempt << bits | item) << 1 | (scores == 1))[answered])
    gaps = keys[1:] ^ keys[:-1]
    if len(clash := np.flatnonzero(gaps == 1)):
        pair = keys[clash[0]] >> 1
        raise InputError(
            f"attempt {attempts[pair >> bits]} has both scores for item {items[pair & (2**bits - 1)]}; keep one"
        )
    if not gaps.all():
        keys = keys[np.concatenate([[True], gaps != 0])]
    responses = Responses.from_sorted(
        keys >> (bits + 1), keys >> 1 & (2**bits - 1), keys & 1, n_attempts=len(attempts), n_items=len(items)
    )
    return responses, items, rows


def _encode_small_integers(values: Ints) -> tuple[Ints, tuple[str, ...]]:
    first = np.full(int(values.max()) + 1, len(values))
    np.minimum.at(first, values, np.arange(len(values)))
    distinct = values[np.sort(first[first < len(values)])]
    first[distinct] = np.arange(len(distinct))
    return first[values], tuple(map(str, distinct.tolist()))
