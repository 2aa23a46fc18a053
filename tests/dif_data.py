"""Small data sets for the tests of DIF."""

import numpy as np

from monitor.model.batch import Batch, Labels
from monitor.simulation.dif_scenario import with_focal_group
from tests.stepping import responses_of

BY_GROUP = [{"column": "group", "reference": "R"}]


def scores_of(labels, *, n_items=20, shifts=None, seed=0):
    """A Rasch fixed form. `shifts` maps (label, item number) to how much harder the item is."""
    rng = np.random.default_rng(seed)
    logit = rng.normal(size=(len(labels), 1)) - np.linspace(-1, 1, n_items)
    for (label, item), shift in (shifts or {}).items():
        logit[np.array(labels) == label, item] -= shift
    return (rng.logistic(size=logit.shape) < logit).astype(np.int8)


def batch_of(scores, **columns):
    """Items are named i0, i1 and so on. A score of -1 was not given, and a label of None is missing."""
    n_attempts, n_items = scores.shape
    labels = {}
    for column, values in columns.items():
        names = tuple(value for value in dict.fromkeys(values) if value is not None)
        labels[column] = Labels(np.array([-1 if v is None else names.index(v) for v in values]), names)
    return Batch(
        attempt_id=[f"attempt-{n}" for n in range(n_attempts)],
        item_id=[f"i{n}" for n in range(n_items)],
        item_version=[""] * n_items,
        responses=responses_of(scores),
        columns=labels,
    )


def adaptive(model, rng, *, attempts, shift=0.0):
    """A programme whose focal group is one SD lower, and the items that are shifted for it."""
    programme = with_focal_group(
        {"1pl": "rasch", "3pl": "three-pl"}[model], rng, batch_size=attempts, shift=shift
    )
    return programme, {each.item_id for each in programme.shifts}
