"""Stolen items travel together: what an attempt's other items say about whether its candidate is in a ring."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from monitor.model.arrays import Bools, Floats, Ints
from monitor.stats.evidence import ItemResponses
from monitor.stats.shares import SHARES

_LEAST_MEMBERSHIP = 0.02  # an item less likely to be the ring's says nothing about anyone
_COMPANY = 1.0  # if the ring has one item, the odds that it has another are this much higher
_STRONGEST = 12.0  # log odds


def others_ratio(responses: ItemResponses, ratios: Floats, membership: Floats) -> Floats | None:
    """For each response, the likelihood ratio for "in the ring" from the attempt's other items.

    `ratios` is (usual pace, faster) x responses: how much likelier each is from someone who knows the
    item. `membership` is items x (usual pace, faster): the probability that the ring has the item.
    """
    membership = _COMPANY * membership / (1 + (_COMPANY - 1) * membership.sum(axis=1, keepdims=True))
    at = np.flatnonzero(responses.spread(membership.sum(axis=1) > _LEAST_MEMBERSHIP))
    if not len(at):
        return None
    held = 0.98 * membership[responses.item[at]].T  # even a member slips now and then
    own = np.log(1 + (held * (ratios[:, at] - 1)).sum(axis=0))
    log_ratio = np.bincount(responses.attempt[at], own, responses.n_attempts).astype(np.float32)[
        responses.attempt
    ]
    log_ratio[at] -= own
    return np.exp(np.clip(log_ratio, -_STRONGEST, _STRONGEST))


def ring_gain(responses: ItemResponses, ratio: Floats, others: Floats) -> Floats:
    """Items x shares: the log likelihood ratio of "known to the ring" against "known to scattered candidates"."""
    both = ratio * others
    gains = []
    for share in SHARES.tolist():
        against = (1 - share) / share
        gains.append(
            responses.total(np.log((against + both) / (share * (against + others) * (against + ratio))))
        )
    return np.stack(gains, axis=1)


def knowing(ratio: Floats, share: Floats) -> Floats:
    """The probability that a candidate knew, from the likelihood ratio and the share who do."""
    return share * ratio / (1 - share + share * ratio)


def sets(joined: Bools) -> list[Ints]:
    """The connected sets of two or more, given which pairs are joined."""
    n, part = connected_components(joined, directed=False)
    return [members for k in range(n) if len(members := np.flatnonzero(part == k)) > 1]
