"""Stolen items travel together: what an attempt's other items say about its candidate."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from monitor.model.arrays import Bools, Floats, Ints
from monitor.stats.evidence import ItemResponses

_LEAST_MEMBERSHIP = 0.02  # an item less likely to be the ring's says nothing about anyone
_STRONGEST = 12.0  # log odds


def others_ratio(responses: ItemResponses, ratios: Floats, membership: Floats) -> Floats | None:
    """For each response, the likelihood ratio for "in the ring" from the attempt's other items.

    `ratios` is (usual pace, faster) x responses: how much likelier each is from someone who knows the
    item. `membership` is items x (usual pace, faster): the probability that the ring has the item.
    """
    telling = membership.sum(axis=1) > _LEAST_MEMBERSHIP
    if not telling.any():
        return None
    held = (0.98 * membership.T * telling).astype(np.float32)  # even a member slips now and then
    own = np.log(
        1
        + sum(
            responses.spread(part) * (ratio - 1)
            for part, ratio in zip(held, (ratios[0], ratios[-1]), strict=True)
        )
    )
    return np.exp(np.clip(responses.attempt_total(own) - own, -_STRONGEST, _STRONGEST))


def gain(responses: ItemResponses, ratios: Floats, others: Floats, *, share: float) -> Floats:
    """Rows of `ratios` x items: the log likelihood ratio of "known to the ring" against "to scattered candidates".

    `ratios` must come from the honest curve and times that go with this share.
    """
    member, excess = knowing(others, share), ratios - 1
    return responses.total(np.log((1 + np.minimum(member, 0.9999) * excess) / (1 + share * excess)))


def knowing(ratio: Floats, share: Floats | float) -> Floats:
    """The probability that a candidate knew, from the likelihood ratio and the share who do."""
    return share * ratio / (1 - share + share * ratio)


def sets(joined: Bools) -> list[Ints]:
    """The connected sets of two or more, given which pairs are joined."""
    n, part = connected_components(joined, directed=False)
    return [members for k in range(n) if len(members := np.flatnonzero(part == k)) > 1]
