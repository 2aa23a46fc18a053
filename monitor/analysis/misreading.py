"""Holds a bank against responses, to find an item file that was misread or is the wrong one."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.model.arrays import Floats
from monitor.model.bank import Bank
from monitor.model.batch import Batch
from monitor.model.responses import Responses
from monitor.stats import curves, mml

Misreading = Literal["none", "flat", "steep", "reversed", "intercepts", "unrelated"]

SAMPLE = 2_000  # attempts that are enough
FEWEST_ATTEMPTS, FEWEST_ITEMS = 100, 5
_NORMAL_METRIC = 1.7
# Another reading has to gain this much log likelihood, and this much more for each item, since the file's
# own errors are not in the likelihood.
_GAIN, _GAIN_PER_ITEM = 10.0, 0.25
_ADVICE: dict[Misreading, str] = {
    "flat": "wrong D: the responses fit slopes 1.7 times as steep. If the file is in the normal metric, "
    "set scaling to 1.7",
    "steep": "wrong D: the responses fit slopes 1.7 times as flat. If the file is in the logistic metric, "
    "set scaling to 1.0",
    "reversed": "reversed sign: the responses fit -b, so the file holds easiness. Negate the column, or name "
    "it intercept",
    "intercepts": "reversed sign: the responses fit the column b as in a*theta + b. Name it intercept",
    "unrelated": "the difficulties do not belong to these items: one difficulty for all fits better. "
    "Check that the ids are the same items in both places, and that the file is in logits",
}


@dataclass(frozen=True)
class Verdict:
    problems: tuple[str, ...]  # each says what to do
    compared: bool  # there were enough responses to judge D and the sign


def hold_against(bank: Bank, batch: Batch) -> Verdict:
    """What is wrong with the bank's ids, D or sign."""
    problems = []
    if pairs := _respelled_ids(bank, batch):
        more = f", and {len(pairs) - 1:,} more differ likewise" if len(pairs) > 1 else ""
        problems.append(
            f'ids that do not match: the responses have "{pairs[0][0]}" where the items have "{pairs[0][1]}"'
            f"{more}. Ids are compared as text; spell them alike"
        )
    best = best_reading(bank, batch)
    if best is not None and best != "none":
        problems.append(_ADVICE[best])
    return Verdict(tuple(problems), best is not None)


def best_reading(bank: Bank, batch: Batch) -> Misreading | None:
    """Compare the marginal likelihood of the usual mistakes, each with its own ability mean and SD.

    The likelihood holds for adaptive tests too. D shows in how far apart the items lie, since the ability SD
    absorbs the rest. None if there are too few responses to tell.
    """
    row_of = {item: row for row, item in enumerate(bank.item_id)}
    rows = np.array([row_of.get(item, -1) for item in batch.item_id], dtype=int)
    responses, given = batch.responses.where(rows[batch.responses.item] >= 0).compact()
    if (responses.lengths > 1).sum() < FEWEST_ATTEMPTS or len(given) < FEWEST_ITEMS:
        return None
    a, b, c = (values[rows[given]] for values in (bank.a, bank.b, bank.c))
    readings: dict[Misreading, tuple[Floats, Floats]] = {
        "none": (a, b),
        "flat": (a * _NORMAL_METRIC, b),
        "steep": (a / _NORMAL_METRIC, b),
        "reversed": (a, -b),
        "unrelated": (a, np.zeros_like(b)),
    }
    if np.ptp(a) > 0:
        readings["intercepts"] = (a, -b / a)
    fits = {name: _log_likelihood(responses, *reading, c) for name, reading in readings.items()}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] - fits["none"] > _GAIN + _GAIN_PER_ITEM * len(given) else "none"


def _respelled_ids(bank: Bank, batch: Batch) -> list[tuple[str, str]]:
    """Pairs of an id that only the responses have, and one that only the bank has, such as 007 and 7."""
    given, listed = set(batch.item_id), {*bank.item_id, *bank.polytomous}
    unused = {_loosely(item): item for item in sorted(listed - given)}
    return [(item, unused[_loosely(item)]) for item in sorted(given - listed) if _loosely(item) in unused]


def _loosely(item_id: str) -> str:
    """Without case, punctuation, leading zeros and a float's .0."""
    return re.sub(r"[\W_]+|(?<!\d)0+(?=\d)", "", item_id.casefold().removesuffix(".0"))


def _log_likelihood(responses: Responses, a: Floats, b: Floats, c: Floats) -> float:
    start, fixed = curves.to_intercepts(a, b - np.median(b)), np.ones(len(a), bool)
    fit = mml.fit(responses, slopes=False, guessing=c, start=start, fixed=fixed, tolerance=2e-3)
    return fit.posterior.log_likelihood
