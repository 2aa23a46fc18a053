"""A simulated exam of the size that Sykes and Fitzpatrick (1990) analysed."""

import numpy as np

from monitor.model.batch import Batch, Labels
from monitor.model.responses import Responses

ITEMS = 299
UNLABELLED = 4396
# Each group's size is the paper's. Its mean ability, in logits, is read roughly from Tables 1 and 2.
GROUPS = {
    "1": (47573, 0.0),
    "2": (6486, -0.85),
    "3": (5466, -0.45),
    "4": (2004, -0.45),
    "5": (1014, -0.85),
    "6": (486, -0.65),
    "7": (307, -0.3),
    "Other": (726, -0.8),
}
FOCAL = list(GROUPS)[1:]


def exam(rng, shifts):
    """A Rasch fixed form. `shifts` is focal groups x items: how much harder each item is."""
    sizes, means = zip(*GROUPS.values(), (UNLABELLED, 0.0), strict=True)
    group = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    ability = rng.normal(np.array(means)[group], 0.45)
    b = rng.normal(-1, 0.9, ITEMS) + np.pad(shifts, ((1, 1), (0, 0)))
    scores = np.empty((len(group), ITEMS), np.int8)
    for rows in np.array_split(np.arange(len(group)), 50):
        scores[rows] = rng.logistic(size=(len(rows), ITEMS)) < ability[rows, None] - b[group[rows]]
    item = np.tile(np.arange(ITEMS, dtype=np.int32), len(group))
    return Batch(
        attempt_id=[str(n) for n in range(len(group))],
        item_id=[str(n) for n in range(ITEMS)],
        item_version=[""] * ITEMS,
        responses=Responses(np.arange(len(group) + 1) * ITEMS, item, scores.ravel(), ITEMS),
        columns={"group": Labels(np.where(group < len(GROUPS), group, -1), tuple(GROUPS))},
    )


def large_shifts(rng):
    """For each focal group, a tenth of the items are harder by 0.5 to 1 logit."""
    chosen = rng.permuted(np.tile(np.arange(ITEMS) < 30, (len(FOCAL), 1)), axis=1)
    return chosen * rng.uniform(0.5, 1.0, chosen.shape)
