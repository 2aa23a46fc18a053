"""Starting values for MML."""

import numpy as np
from scipy.sparse import csr_array

from monitor.model.arrays import Floats
from monitor.model.responses import Responses

_INFORMATION = 0.22  # of a response about a logit
_STEPS = 12


def starting_values(responses: Responses, guessing: Floats) -> Floats:
    """Rows of (a, d) with unit slopes, from a linear approximation with standard normal abilities.

    An adaptive test gives every item about the same share of right answers, and from those shares
    alone EM can settle on a false maximum where items and candidates are all alike. So each item
    is also credited with the ability of those who took it. Conjugate gradients solve for both.
    """
    taken = csr_array(
        (np.ones(len(responses)), responses.item, responses.starts),
        shape=(responses.n_attempts, responses.n_items),
    )
    takers, counts = taken.T, np.maximum(responses.counts, 1)
    right = responses.rights
    rate = np.clip(((right + 0.5) / (responses.counts + 1) - guessing) / (1 - guessing), 0.02, 0.98)
    easiness = np.log(rate / (1 - rate))

    # Ability is `reliable` times the sum of the attempt's surprises and of its items' extra difficulties.
    reliable = 1 / (responses.lengths + 1 / _INFORMATION)
    surprise = np.bincount(responses.attempt, responses.score, responses.n_attempts) - taken @ (
        right / counts
    )
    residual = takers @ (reliable * surprise / _INFORMATION)
    extra, direction = np.zeros(responses.n_items), residual / counts
    size = residual @ direction
    for _ in range(_STEPS):
        if size < 1e-5 * len(responses) / responses.n_items:
            break
        image = counts * direction - takers @ (reliable * (taken @ direction))
        length = size / (direction @ image)
        extra, residual = extra + length * direction, residual - length * image
        size, before = residual @ (residual / counts), size
        direction = residual / counts + size / before * direction
    return np.stack([np.ones(responses.n_items), 1.15 * easiness - extra], axis=1)
