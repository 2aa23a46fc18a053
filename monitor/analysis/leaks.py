"""Runs the disclosure model on a batch, and reads its verdict."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis.state import Chart, Leak
from monitor.model.arrays import Bools, Floats
from monitor.stats import curves, disclosure, pace, pairs, rings, shares, time_model
from monitor.stats.disclosure import FAST, RING, Filters
from monitor.stats.evidence import ItemResponses

# Real items do not share the slope that the model gives them, and a flat curve looks like a leaked one.
_SLOPE_MISFIT = 0.15  # relative SD
_LEAST_STRAY = 0.04  # logits
_RETIMED_ODDS = 50.0
_WIDESPREAD = 0.04  # if this share of the items is retimed at once, the others' times are in doubt too


@dataclass(frozen=True, eq=False)
class Verdict:
    """What is believed about each item."""

    probability: Floats
    kinds: Floats  # items x kinds: the probability of each
    weights: Floats  # items x shares, given that the item is known
    onset: Floats

    @property
    def share(self) -> Floats:
        return self.weights @ shares.SHARES

    @property
    def faster(self) -> Floats:
        """The probability that those who know the item answer faster, given that it is known."""
        return self.kinds[:, FAST].sum(axis=1) / np.maximum(self.probability, 1e-300)


def verdict(leak: Leak) -> Verdict:
    later = _odds(leak) * leak.hazard[:, :, None]
    by_share = later.sum(axis=1)
    known = np.maximum((by_share + leak.opening.odds).sum(axis=1), 1e-300)
    onset = (by_share * leak.filters.onset).sum(axis=1) + leak.opening.odds.sum(axis=1) * leak.opening.batch
    kinds = later.sum(axis=2)
    kinds[:, 0] += leak.opening.odds.sum(axis=1)
    weights = (by_share + leak.opening.odds) / known[:, None]
    return Verdict(known / (1 + known), kinds / (1 + known[:, None]), weights, onset / known)


def honest_items(leak: Leak, chart: Chart, belief: Verdict) -> Floats:
    """Each item's (a, d) for those who do not know it, given that some do."""
    old = (leak.opening.odds.sum(axis=1) * (1 - belief.probability) / np.maximum(belief.probability, 1e-300))[
        :, None
    ]
    later = np.einsum("is,isk->ik", belief.weights, leak.filters.mean[:, 1:])
    believed = np.where(old > 0.5, leak.opening.origin, later)
    return np.where((leak.started & (belief.probability > 1e-200))[:, None], believed, chart.mean)


def begin(leak: Leak, chart: Chart, *, stray: Floats) -> Leak:
    """Start the filters of the items that have none, from their baselines and a variance `stray` of the logit."""
    if leak.started.all():
        return leak
    a, b = chart.mean[:, 0], curves.difficulty(chart.mean)
    misfit = curves.intercept_covariance(
        a, b, pairs.symmetric((_SLOPE_MISFIT * a) ** 2, 0.0, np.zeros(len(a)))
    )
    fresh = Filters.start(chart.mean, chart.covariance + misfit).moved(
        np.zeros(len(a)), stray + _LEAST_STRAY**2
    )
    return replace(leak, filters=leak.filters.where(leak.started, fresh))


def observe(
    leak: Leak,
    responses: ItemResponses,
    seconds: Floats | None,
    *,
    batch: int,
    hazard: Floats,
    may_begin: Bools,
) -> tuple[Leak, Floats, pace.Times | None]:
    """Update with one batch. Also gives, for each response, the likelihood ratio of "knew it", and the times."""
    before = verdict(leak)
    suspect = before.probability > 0.5
    filters, mixing = disclosure.predict(leak.filters, hazard=hazard, batch=batch, may_begin=may_begin * 1.0)
    honest = np.einsum("is,isk->ik", before.weights, filters.mean[:, 1:])
    chance = responses.chance(np.where(suspect[:, None], honest, filters.mean[:, 0]))
    rate = np.clip(responses.total(chance) / responses.counts, 1e-4, 1 - 1e-4)

    filters, by_score = disclosure.observe(filters, responses)
    by_score -= disclosure.misfit_allowance(responses.counts * ~leak.disclosed, rate)
    log_ratio = np.repeat(by_score[:, None], len(FAST), axis=1)
    ratios = np.tile(responses.right / chance, (2, 1))

    model = replace(
        leak.times, honest=mixing.merge(leak.times.steady[:, 1], leak.times.honest).astype(np.float32)
    )
    times = None if seconds is None else pace.measure(responses, seconds, leak.usual_time)
    if times is not None:
        faster = model.speed_ratio(before.weights, before.probability)
        ratios[1] *= faster.ravel()[responses.item * faster.shape[1] + times.bin]
        model, by_time = time_model.observe(model, times.counts, chance=rate, trust=1 - before.probability)
        log_ratio[:, FAST] += by_time[:, None]

    others = rings.others_ratio(responses, ratios, before.kinds[:, RING])
    if others is not None:
        gain = rings.ring_gain(responses, ratios[0], others)
        log_ratio[:, RING & ~FAST] += gain[:, None]
        log_ratio[:, RING & FAST] += (
            gain if times is None else rings.ring_gain(responses, ratios[1], others)
        )[:, None]

    usual = leak.usual_time if times is None else times.usual
    leak = replace(leak, filters=filters, times=model, usual_time=usual, started=np.ones_like(leak.started))
    leak = _weigh(leak, log_ratio)
    weight = responses.spread(verdict(leak).faster.astype(np.float32))
    return leak, ratios[0] + weight * (ratios[1] - ratios[0]), times


def _weigh(leak: Leak, log_ratio: Floats) -> Leak:
    """Apply a batch's likelihood ratios. An item that has surely been retimed learns its times anew."""
    fast = (
        np.log(np.maximum(leak.filters.odds[:, FAST] * leak.hazard[:, FAST, None], 1e-30))
        + log_ratio[:, FAST]
    )
    rival = leak.times.retimed_log_odds
    retimed = rival > np.maximum(fast.reshape(len(fast), -1).max(axis=1), 0) + np.log(_RETIMED_ODDS)
    log_ratio[:, FAST] -= (rival * retimed)[:, None, None]
    filters, excess = disclosure.weigh(leak.filters, log_ratio)
    times = replace(leak.times, retimings=leak.times.retimings - excess[:, None])
    n = int(retimed.sum())
    times = times.put(retimed, time_model.TimeModel.unknown(n))
    if n >= max(3, _WIDESPREAD * len(retimed)):
        times = times.where(leak.disclosed, times.loosened())
    return replace(
        leak, filters=filters, times=times, usual_time=leak.usual_time.put(retimed, pace.UsualTime.unknown(n))
    )


def relearn_hazard(leak: Leak, *, active: Bools, batches: int, hazard: Floats) -> tuple[Leak, Floats]:
    """Let the items that are in use teach one another how common leaks are."""
    if not active.any():
        return leak, hazard
    hazard, own = disclosure.learn_hazard(
        _odds(leak)[active], leak.filters.recency[active], batches=batches, start=hazard
    )
    taught = leak.hazard.copy()
    taught[active] = own
    return replace(leak, hazard=taught), hazard


def _odds(leak: Leak) -> Floats:
    """The filters' odds; faster answers count against the chance that the item was retimed for everyone."""
    steady = np.exp(-np.logaddexp(0, leak.times.retimed_log_odds))
    return leak.filters.odds * np.where(FAST, steady[:, None], 1)[:, :, None]
