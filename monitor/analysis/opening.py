"""Holds the first live responses against the item file.

That teaches how far live parameters stray from the file, and finds leaks older than the
monitoring. Only an item's level is used: its shape and its times have no "before" to be compared with.
"""

from dataclasses import replace

import numpy as np

from monitor.analysis.state import Opening
from monitor.model.arrays import Bools, Floats
from monitor.stats import curves, movement, pairs
from monitor.stats.evidence import Evidence

_ENOUGH = 20.0  # once the live responses are this many times as precise as the file, more add nothing
_LEAST_INFORMATION = 1.0


def gather(opening: Opening, evidence: Evidence, at: Floats, *, batch: int, usable: Bools) -> Opening:
    """Add a batch's evidence, which was taken at the parameters `at`."""
    score = opening.score + evidence.score + pairs.times(evidence.information, at - opening.origin)
    information = opening.information + evidence.information
    file_variance = pairs.quadratic(opening.origin_covariance, evidence.given_at) + 0.01
    closed = information[:, 1, 1] * file_variance > _ENOUGH
    first = np.where(opening.batch > 0, opening.batch, batch)
    gathered = replace(opening, score=score, information=information, closed=closed, batch=first)
    return gathered.where(usable & ~opening.closed, opening)


def judge(opening: Opening) -> tuple[Opening, movement.Movement | None]:
    """Work out each item's odds of an old leak, in the light of the whole bank."""
    rows = np.flatnonzero(opening.information[:, 1, 1] > _LEAST_INFORMATION)
    if not len(rows):
        return opening, None
    part = opening.take(rows)
    evidence = Evidence(np.zeros(len(rows)), part.score, part.information)
    verdict = movement.explain(*level(evidence, part.origin, part.origin_covariance))
    odds = opening.odds.copy()
    odds[rows] = verdict.odds
    return replace(opening, odds=odds), verdict


def level(evidence: Evidence, mean: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """The shift of each item's logit where it was given, its variance, and the logistic part of the curve there."""
    score, variance = evidence.residual(covariance)
    information = np.maximum(evidence.information[:, 1, 1], 1e-9)
    psi, _ = curves.logistic((mean * evidence.given_at).sum(axis=1))
    return score / information, variance / information**2, np.clip(psi, 0.02, 0.98)
