"""Counts responses by group, score, stratum and item."""

from dataclasses import dataclass, field

import numpy as np

from monitor.model.arrays import Ints
from monitor.model.responses import Responses

_CHUNK = 2**16  # responses at a time: their temporary arrays stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Strata:
    """The stratum of each attempt, numbered from 0.

    The matching has to include the studied item. So the responses to an item that it leaves out
    have strata of their own: those at the positions `outside` are in `of_outside`.
    """

    of_attempt: Ints
    outside: Ints = field(default_factory=lambda: np.zeros(0, int))
    of_outside: Ints = field(default_factory=lambda: np.zeros(0, int))

    def __len__(self) -> int:
        return int(max(self.of_attempt.max(initial=0), self.of_outside.max(initial=0))) + 1


def tabulate(responses: Responses, strata: Strata, group: Ints, *, n_groups: int) -> Ints:
    """Counts indexed by group, score, stratum and item. Attempts of group -1 are left out."""
    group = np.where(group < 0, n_groups, group)  # counted apart, and dropped
    counts = np.zeros((n_groups + 1, 2, len(strata), responses.n_items), np.intp)
    first = np.ravel_multi_index((group, 0, strata.of_attempt, 0), counts.shape)
    right = np.intp(counts[0, 0].size)
    step = max(1, _CHUNK // int(responses.lengths.max(initial=1)))
    for start in range(0, responses.n_attempts, step):
        stop = min(start + step, responses.n_attempts)
        part = slice(responses.starts[start], responses.starts[stop])
        cell = np.repeat(first[start:stop], responses.lengths[start:stop])
        cell += responses.item[part]
        cell += responses.score[part] * right
        np.add.at(counts.reshape(-1), cell, 1)
    if len(strata.outside):
        item, score = responses.item[strata.outside], responses.score[strata.outside]
        counts[..., np.unique(item)] = 0
        np.add.at(counts, (group[owners(responses, strata.outside)], score, strata.of_outside, item), 1)
    return counts[:n_groups]


def owners(responses: Responses, positions: Ints) -> Ints:
    """The attempt of each of a few responses, without an array as long as all of them."""
    return np.searchsorted(responses.starts, positions, "right") - 1
