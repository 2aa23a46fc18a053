"""A score test of an item's difficulty, for where the estimate runs off to infinity and takes t to zero."""

import numpy as np

from monitor.model.arrays import Bools, Floats
from monitor.stats import curves, pairs


def at_boundary(counts: Floats, guessing: Floats) -> Bools:
    """Items that a group always got right, or got right no more often than guessing explains.

    `counts` holds the expected responses: items x (wrong, right) x nodes.
    """
    wrong, right = counts.sum(axis=2).T
    by_luck = (wrong + right) * guessing
    return (wrong < 0.5) | (right < by_luck + 3 * np.sqrt(by_luck * (1 - guessing)) + 0.5)


def harder_than(items: Floats, covariance: Floats, counts: Floats, nodes: Floats, guessing: Floats) -> Floats:
    """The z of one scoring step from another group's (a, d); positive if this group found the item harder.

    The counts stand in for known abilities, which is right where the group's own curve is flat.
    """
    psi, rest = curves.logistic(items[:, :1] * nodes + items[:, 1:])
    c = guessing[:, None]
    if_right = psi * (1 - c) * rest / (c + (1 - c) * psi)
    by_node = counts.sum(axis=1) * psi * if_right
    information = by_node.sum(axis=1)
    score = (counts[:, 1] * if_right - counts[:, 0] * psi).sum(axis=1)
    by_parameters = np.column_stack([by_node @ nodes, information])
    return -score / np.sqrt(information + pairs.quadratic(covariance, by_parameters))
