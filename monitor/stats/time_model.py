"""How the times of an item's right answers would look if some candidates knew it.

Each item's histogram of times is learned, for right and wrong answers apart, so no shape is
assumed and only a change counts as evidence. Those who know the item give a faster copy of it.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, ndtr

from monitor.model.arrays import Floats
from monitor.model.per_item import PerItem
from monitor.stats.pace import BIN_WIDTH, BINS, USUAL_BIN
from monitor.stats.shares import SHARES

# How many bins faster a knowing answer is: most often half the time, at times an eighth.
_SPEED_UP = (0.03, 0.17, 0.45, 0.18, 0.08, 0.05, 0.04)
_FASTER = sum(
    chance * np.eye(BINS)[np.maximum(np.arange(BINS) - bins, 0)] for bins, chance in enumerate(_SPEED_UP)
)
_FLOOR = 0.3  # imaginary responses in every bin, so that no time is ever astonishing
_START = _FLOOR + 10 * np.diff(ndtr((np.arange(1, BINS) - USUAL_BIN) * BIN_WIDTH / 0.5), prepend=0, append=1)
_KEPT = 40  # responses' worth of the old histogram that survive a change
_RETIMING_HAZARD = 0.002
_RETIMED_ODDS = 100.0


@dataclass(frozen=True, eq=False)
class TimeModel(PerItem):
    """Dirichlet counts over the bins."""

    steady: Floats  # items x (wrong, right) x bins, if nothing has changed
    retimed: Floats  # the same, if the item's times changed for everyone, as a new layout changes them
    retimed_log_odds: Floats
    honest: Floats  # items x shares x bins: the honest right answers, if that share answers from memory

    @classmethod
    def unknown(cls, n: int) -> "TimeModel":
        steady = np.tile(_START, (n, 2, 1)).astype(np.float32)
        return cls(steady, steady, np.full(n, -50.0), np.repeat(steady[:, 1:], len(SHARES), axis=1))

    def loosened(self) -> "TimeModel":
        """With most of what was learned forgotten."""
        return replace(self, steady=_loosen(self.steady), honest=_loosen(self.honest))

    def speed_ratio(self) -> Floats:
        """Items x bins, and a last column of 1 for no time: how much likelier a right answer's time is from memory."""
        usual = _normalized(self.steady[:, 1])
        return _with_no_time(usual @ _FASTER / usual)

    def memory_ratio(self, weights: Floats) -> Floats:
        """`speed_ratio` from the times before the leak, given each share's weight."""
        usual = _normalized(np.einsum("is,isb->ib", weights + 1e-30, _normalized(self.honest)))
        return _with_no_time(usual @ _FASTER / usual)


def observe(model: TimeModel, counts: Floats, *, chance: Floats, trust: Floats) -> tuple[TimeModel, Floats]:
    """The model after a batch, and each share's log likelihood ratio against steady times.

    `chance` is each item's honest rate of right answers. `trust` weighs the items in judging what
    changed for all of them alike.
    """
    tilt = _common_change(model.steady, counts, trust)
    steady = _log_evidence(model.steady * tilt, counts)

    from_memory = (SHARES / (SHARES + (1 - SHARES) * chance[:, None]))[:, :, None]
    honest = model.honest * tilt[:, 1:]
    mixed = (1 - from_memory) * honest + from_memory * (honest @ _FASTER)
    leak = _log_evidence(mixed, counts[:, 1:]) - steady[:, 1:]

    log_odds = np.logaddexp(model.retimed_log_odds, np.log(_RETIMING_HAZARD))
    earlier = np.exp(model.retimed_log_odds - log_odds)[:, None, None]
    retimed = earlier * model.retimed + (1 - earlier) * _loosen(model.steady)
    wrong, right = (_log_evidence(retimed * tilt, counts) - steady).T
    # A leak leaves the times of wrong answers alone, so right ones speak for retiming only along with those.
    log_odds += wrong + np.where(wrong > -1, right, np.minimum(right, 0))
    model = TimeModel(
        steady=(model.steady + counts).astype(np.float32),
        retimed=(retimed + counts).astype(np.float32),
        retimed_log_odds=np.maximum(log_odds, -50),
        honest=(model.honest + counts[:, 1:] * (1 - from_memory) * honest / mixed).astype(np.float32),
    )
    return model, leak


def accept_retiming(model: TimeModel, leak_log_odds: Floats) -> tuple[TimeModel, Floats]:
    """Where retiming is beyond doubt, make it the steady state. Also gives the log odds that this used up."""
    sure = model.retimed_log_odds > np.maximum(leak_log_odds, 0) + np.log(_RETIMED_ODDS)
    if not sure.any():
        return model, np.zeros(len(sure))
    new = model.retimed[sure]
    fresh = TimeModel(new, new, np.full(len(new), -50.0), np.repeat(new[:, 1:], len(SHARES), axis=1))
    return model.put(sure, fresh), model.retimed_log_odds * sure


def _common_change(steady: Floats, counts: Floats, trust: Floats) -> Floats:
    """For each item, the factor by which all other items' bins stand above or below their own histories."""
    seen = counts * trust[:, None, None]
    expected = _normalized(steady) * seen.sum(axis=-1, keepdims=True)
    tilt = (seen.sum(axis=0) - seen + 5) / (expected.sum(axis=0) - expected + 5)
    return tilt / (tilt * _normalized(steady)).sum(axis=-1, keepdims=True)


def _log_evidence(prior: Floats, counts: Floats) -> Floats:
    """The Dirichlet-multinomial log likelihood, but for a term in the counts alone."""
    total = prior.sum(axis=-1)
    return (
        (gammaln(prior + counts) - gammaln(prior)).sum(axis=-1)
        + gammaln(total)
        - gammaln(total + counts.sum(axis=-1))
    )


def _loosen(counts: Floats) -> Floats:
    return np.maximum(counts * np.minimum(_KEPT / counts.sum(axis=-1, keepdims=True), 1), _FLOOR)


def _normalized(counts: Floats) -> Floats:
    return counts / counts.sum(axis=-1, keepdims=True)


def _with_no_time(ratio: Floats) -> Floats:
    return np.hstack([ratio, np.ones((len(ratio), 1))]).astype(np.float32)
