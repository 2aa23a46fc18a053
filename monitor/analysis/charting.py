"""The drift chart: which shift is charted, and what becomes of the baseline."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis.state import Chart, Watch
from monitor.config.analysis import CusumSettings
from monitor.model.arrays import Bools, Floats
from monitor.model.kinds import Model
from monitor.stats import cusum, pairs
from monitor.stats.evidence import Evidence

# A point needs about 25 well-aimed responses to be near normal and to outweigh k. Fewer are carried over,
_LEAST_INFORMATION = 5.0
_GLARING_SCORE = 10.0  # unless this many more than expected were right, or wrong
_LEARNED_VARIANCE = 0.1  # of the logit, after which a new item's baseline is charted against
_LEARNED_RESPONSES = 200


@dataclass(frozen=True)
class Limits:
    """The chart's parameters, with the defaults worked out."""

    k: float
    h: float

    @classmethod
    def of(cls, settings: CusumSettings, model: Model) -> "Limits":
        if settings.baseline == "calibration":
            return cls(settings.k or (0.5 if model == "1pl" else 1.0), settings.h or 5.0)
        k = settings.k or 0.5
        return cls(k, settings.h or cusum.threshold(k=k, false_alarms=settings.false_alarms))


def pooled_shift(chart: Chart, evidence: Evidence, *, feeds: Bools) -> tuple[Chart, Floats, Chart]:
    """Compare the batch with the pool of the calibration and all earlier batches: a self-starting chart.

    Gives the chart as it stays if the point is withheld from the baseline, the standardized shifts
    (NaN where the responses are carried over), and the chart with the points pooled in where `feeds` holds.
    """
    gathered = Evidence(
        evidence.log_likelihood,
        chart.carried_score + evidence.score,
        chart.carried_information + evidence.information,
    )
    score, variance = gathered.residual(chart.covariance)
    due = (gathered.information[:, 1, 1] >= _LEAST_INFORMATION) | (np.abs(score) >= _GLARING_SCORE)
    chart = replace(
        chart,
        carried_score=gathered.score * ~due[:, None],
        carried_information=gathered.information * ~due[:, None, None],
    )
    mean, covariance, _ = gathered.update(chart.mean, chart.covariance)
    fed = replace(chart, mean=mean, covariance=covariance).where(due & feeds, chart)
    return chart, np.where(due, score / np.sqrt(variance), np.nan), fed


def advance(chart: Chart, shift: Floats, limits: Limits, *, two_sided: bool) -> tuple[Floats, Bools]:
    """The new sums and alerts. An alert stands until its sum is back at 0, so it cannot flap around h."""
    both = shift[:, None] * [1, -1]
    sums = np.where(np.isnan(both), chart.sums, cusum.advance(chart.sums, both, k=limits.k)) * [1, two_sided]
    return sums, (sums > limits.h) | (chart.alerted & (sums > 0))


def learn(watch: Watch, estimate: Floats, evidence: Evidence) -> Watch:
    """For items whose baseline is being gathered: take the batch's estimate, with `evidence` at it."""
    covariance = pairs.inverse(pairs.inverse(watch.chart.covariance) + evidence.information)
    vague = pairs.quadratic(covariance, evidence.given_at) > _LEARNED_VARIANCE
    chart = replace(watch.chart, mean=estimate, covariance=covariance)
    return replace(watch, chart=chart, learning=vague & (watch.responses < _LEARNED_RESPONSES))
