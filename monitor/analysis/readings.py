"""Reads the figures that users see off the state."""

from typing import Any

import numpy as np

from monitor.analysis import company, exposure, leaks
from monitor.analysis.charting import Limits
from monitor.analysis.state import State
from monitor.config.analysis import AnalysisSettings
from monitor.model.arrays import Floats, Ints
from monitor.model.bank import Bank
from monitor.model.batch import Batch
from monitor.model.readings import CURVE_BANDS, BatchSummary, ItemPoints, ItemReadings
from monitor.stats import curves, mml, shares
from monitor.stats.pace import Times

_PROBABLY = 0.5


def threshold(state: State, settings: AnalysisSettings) -> float:
    """The CUSUM's h."""
    return Limits.of(settings.cusum, state.model).h


def current_bank(state: State) -> Bank:
    """The baselines of the items' newest versions."""
    chart = state.items.watch.chart.take(_newest(state))
    covariance = curves.difficulty_covariance(chart.mean, chart.covariance)
    se_a, se_b = np.sqrt(covariance[:, (0, 1), (0, 1)]).T
    a, b = chart.mean[:, 0], curves.difficulty(chart.mean)
    if state.model == "1pl":  # the filters let a fixed slope move in its last digits
        a = np.full(len(a), np.nanmedian(state.items.listing.items[:, 0]))
    return Bank(state.model, tuple(state.newest), a, b, chart.guessing, se_a, se_b, covariance[:, 0, 1])


def readings(state: State) -> ItemReadings:
    """Where every item stands."""
    rows, bank, items = _newest(state), current_bank(state), state.items
    belief = leaks.verdict(items.watch.leak)
    shown = np.where((belief.probability >= _PROBABLY) | items.watch.leak.disclosed, 1, np.nan)
    share, low, high = (values * shown for values in shares.summarize(belief.weights))
    number = {item: k for k, item in enumerate(bank.item_id)}
    of_item = np.array([number[item] for item in state.item_id])
    status = np.where(items.retired, "retired", np.where(items.watch.learning, "learning", "monitored"))
    return ItemReadings(
        item_id=bank.item_id,
        item_version=[state.item_version[row] for row in rows.tolist()],
        versions=np.bincount(of_item),
        status=status[rows].tolist(),
        responses=np.bincount(of_item, items.responses).astype(int),
        last_batch=items.last_batch[rows],
        a=bank.a,
        b=bank.b,
        c=bank.c,
        se_b=bank.se_b,
        file_b=curves.difficulty(items.listing.items[rows]),
        cusum=items.watch.chart.sums[rows, 0],
        cusum_harder=items.watch.chart.sums[rows, 1],
        disclosure_probability=belief.probability[rows],
        known_share=share[rows],
        known_share_low=low[rows],
        known_share_high=high[rows],
        onset_batch=(np.rint(belief.onset) * shown)[rows],
        exposure=exposure.rates(state)[rows],
    )


def known_together(state: State, belief: leaks.Verdict) -> list[dict[str, Any]]:
    """The rings, as `BatchSummary.rings` has them."""
    return [
        {
            "items": sorted({state.item_id[row] for row in rows.tolist()}),
            "share": round(float(belief.share[rows].mean()), 3),
            "concentrated_in": company.concentration(state.company, rows),
        }
        for rows in company.together(state.company, belief)
    ]


def summary(state: State, settings: AnalysisSettings, batch: Batch, fit: mml.Fit | None) -> BatchSummary:
    """`fit` is None for a batch without a single answer."""
    return BatchSummary(
        batch=state.batches,
        attempts=len(batch),
        responses=len(batch.responses),
        ability_mean=float(fit.parameters.mean[0]) if fit else state.population.mean,
        ability_sd=float(fit.parameters.sd[0]) if fit else state.population.sd,
        converged=fit.converged if fit else True,
        iterations=fit.iterations if fit else 0,
        log_likelihood=fit.posterior.log_likelihood if fit else 0.0,
        h=threshold(state, settings),
        leak_hazard=float(state.hazard.sum()),
        stray_sd=state.stray,
        rings=known_together(state, leaks.verdict(state.items.watch.leak))
        if len(state.company.rows) > 1
        else [],
    )


def points(
    state: State,
    rows: Ints,
    fit: mml.Fit,
    belief: leaks.Verdict,
    *,
    b: Floats,
    se_b: Floats,
    baseline: Floats,
    shift: Floats,
    times: Times | None,
) -> ItemPoints:
    """What the batch showed of the items in `rows`. Of two versions in one batch, the newer is shown."""
    latest = {state.item_id[row]: k for k, row in enumerate(rows.tolist())}
    at = np.fromiter(latest.values(), int)
    responses, sums = fit.problem.design.responses, state.items.watch.chart.sums[rows[at]]
    seconds = np.full((len(at), 2), np.nan) if times is None else times.seconds[at]
    return ItemPoints(
        item_id=list(latest),
        responses=responses.counts[at],
        b=b[at],
        se_b=se_b[at],
        baseline_b=curves.difficulty(baseline[at]),
        z=shift[at],
        cusum=sums[:, 0],
        cusum_harder=sums[:, 1],
        disclosure_probability=belief.probability[rows[at]],
        exposure=responses.counts[at] / responses.n_attempts,
        seconds_right=seconds[:, 1],
        seconds_wrong=seconds[:, 0],
        curve=_curve(state, fit)[at],
    )


def no_points() -> ItemPoints:
    """For a batch without a single answer."""
    none = np.zeros(0)
    curve = np.zeros((0, CURVE_BANDS, 3), np.float32)
    return ItemPoints([], np.zeros(0, int), none, none, none, none, none, none, none, none, none, none, curve)


def _curve(state: State, fit: mml.Fit) -> Floats:
    """The E-step's expected counts, gathered into bands half an SD wide."""
    nodes, given = fit.posterior.nodes, fit.counts.sum(axis=1)
    band = np.floor(2 * (nodes - state.population.mean) / state.population.sd + CURVE_BANDS / 2)
    bands = np.eye(CURVE_BANDS)[np.clip(band, 0, CURVE_BANDS - 1).astype(int)]
    return np.stack([given @ bands, fit.counts[:, 1] @ bands, (given * nodes) @ bands], axis=2).astype(
        np.float32
    )


def _newest(state: State) -> Ints:
    return np.fromiter(state.newest.values(), int)
