"""Reads the figures that users see off the state."""

from typing import Any

import numpy as np

from monitor.analysis import company, exposure, leaks
from monitor.analysis.charting import Limits
from monitor.analysis.state import State
from monitor.config.analysis import AnalysisSettings
from monitor.model.arrays import Ints
from monitor.model.bank import Bank
from monitor.model.readings import ItemReadings
from monitor.stats import curves, shares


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
    shown = np.where((belief.probability >= leaks.SUSPECT) | items.watch.leak.disclosed, 1, np.nan)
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


def _newest(state: State) -> Ints:
    return np.fromiter(state.newest.values(), int)
