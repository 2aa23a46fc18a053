"""Which conditions hold in a state."""

from collections.abc import Iterator

import numpy as np

from monitor.analysis import company, exposure, leaks
from monitor.analysis.readings import known_together, threshold
from monitor.analysis.state import State
from monitor.config.analysis import AnalysisSettings
from monitor.model.arrays import Bools
from monitor.model.finding import Finding
from monitor.model.kinds import Kind
from monitor.stats import curves, shares

_DIRECTIONS: tuple[Kind, Kind] = ("drift_easier", "drift_harder")


def findings(state: State, settings: AnalysisSettings) -> list[Finding]:
    """Every condition but DIF that holds now, in a fixed order."""
    found = [*_disclosures(state), *_drifts(state, settings), *_overexposures(state, settings)]
    if state.population.shifted_in:
        reason = state.population.reason
        found.append(
            Finding("population_shift", None, f"The candidates have changed: {reason}.", {"reason": reason})
        )
    once = {finding.key: finding for finding in found}  # two versions of an item share an alert
    return sorted(once.values(), key=lambda finding: (finding.kind, finding.item_id or ""))


def _rows(state: State, marked: Bools) -> list[int]:
    return np.flatnonzero(marked & ~state.items.retired).tolist()


def _disclosures(state: State) -> Iterator[Finding]:
    leak = state.items.watch.leak
    if not (rows := _rows(state, leak.disclosed)):
        return
    belief = leaks.verdict(leak)
    share, low, high = shares.summarize(belief.weights)
    faster = leaks.sped_up(leak, belief)
    ring_of = {item: ring for ring in known_together(state, belief) for item in ring["items"]}
    for row in rows:
        item, onset = state.item_id[row], round(float(belief.onset[row]))
        ring = ring_of.get(item) or {
            "items": [],
            "concentrated_in": company.concentration(state.company, np.array([row])),
        }
        evidence = {
            "probability": round(float(belief.probability[row]), 4),
            "share": round(float(share[row]), 3),
            "share_low": round(float(low[row]), 3),
            "share_high": round(float(high[row]), 3),
            "onset_batch": onset,
            "faster": bool(faster[row]),
            "ring": [other for other in ring["items"] if other != item],
            "concentrated_in": ring["concentrated_in"],
        }
        summary = (
            f"Known to about {share[row]:.0%} of candidates ({low[row]:.0%} to {high[row]:.0%}) since"
            f" about batch {onset}, with probability {min(belief.probability[row], 0.99):.2f}."
        )
        if belief.probability[row] < leaks.SUSPECT:
            summary = (
                "Was found known, but later responses have lowered the probability to"
                f" {belief.probability[row]:.2f}; the alert stands until someone decides."
            )
        yield Finding("disclosed", item, summary, evidence)


def _drifts(state: State, settings: AnalysisSettings) -> Iterator[Finding]:
    chart, h = state.items.watch.chart, threshold(state, settings)
    baseline = curves.difficulty(chart.mean)
    for side, kind in enumerate(_DIRECTIONS):
        for row in _rows(state, chart.alerted[:, side]):
            figures = {
                "cusum": chart.sums[row, side],
                "h": h,
                "b_baseline": baseline[row],
                "b_now": chart.recent_b[row],
            }
            total, before, now = figures["cusum"], figures["b_baseline"], figures["b_now"]
            summary = (
                f"Has become {kind.removeprefix('drift_')}: its CUSUM stands at {total:.1f}, above {h:g};"
                f" difficulty went from {before:.2f} to about {now:.2f}."
            )
            if total <= h:
                summary = (
                    f"Its CUSUM crossed {h:g} and has fallen back to {total:.1f}; the alert resolves at 0."
                )
            yield Finding(
                kind, state.item_id[row], summary, {name: round(float(x), 3) for name, x in figures.items()}
            )


def _overexposures(state: State, settings: AnalysisSettings) -> Iterator[Finding]:
    rates, limit = exposure.rates(state), exposure.limit(state, settings.exposure)
    for row in _rows(state, state.items.overexposed):
        if state.newest[state.item_id[row]] == row:
            summary = f"Given in {rates[row]:.0%} of recent attempts; the limit is {limit:.0%}."
            evidence = {"exposure": round(float(rates[row]), 3), "limit": round(limit, 3)}
            yield Finding("overexposed", state.item_id[row], summary, evidence)
