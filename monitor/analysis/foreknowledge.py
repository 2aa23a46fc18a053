"""Which attempts a leak touched, and what it did to their results."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.analysis import leaks
from monitor.analysis.admission import admit
from monitor.analysis.state import State
from monitor.model.arrays import Floats, Ints
from monitor.model.batch import Batch
from monitor.stats import ability, pace, rings, shares
from monitor.stats.disclosure import RING
from monitor.stats.evidence import ItemResponses


@dataclass(frozen=True, eq=False)
class Touched:
    """One entry for each attempt that saw a named item since its onset."""

    attempts: Ints  # their places in the batch
    items: list[list[str]]
    right: Ints  # on those items
    probability: Floats  # that the candidate knew at least one of them
    ability: Floats  # EAP from all responses
    ability_without: Floats  # from the others


def touched(state: State, batch: Batch, since: Mapping[str, float], *, use_seconds: bool = True) -> Touched:
    """`since` gives each named item's onset as a Unix time. The items are taken to be known."""
    state, responses, rows = admit(state, batch)
    watch = state.items.watch.take(rows)
    onset = np.array([since.get(state.item_id[row], np.inf) for row in rows.tolist()])
    finished = np.zeros(len(batch)) if batch.finished_at is None else batch.finished_at
    named = finished[responses.attempt] >= onset[responses.item]
    attempts = np.unique(responses.attempt[named])
    if not len(attempts):
        return Touched(attempts, [], attempts, np.zeros(0), np.zeros(0), np.zeros(0))

    belief, guessing = leaks.verdict(watch.leak), watch.chart.guessing
    modelled = np.isfinite(onset) & watch.leak.started
    items = np.where(modelled[:, None], leaks.honest_items(watch.leak, belief), watch.chart.mean)
    mean, sd = np.array([state.population.mean]), np.array([state.population.sd])
    nodes = ability.grid(mean[0], sd[0], ability.points_needed(responses, items[:, 0], sd[0]))
    whole, without = (
        ability.posterior(ability.Design(part), items, guessing, nodes, mean=mean, sd=sd)
        for part in (responses, responses.where(~named))
    )

    by_item = ItemResponses(whole, items, guessing)
    times = None
    if batch.seconds is not None and use_seconds:
        times = pace.measure(by_item, batch.seconds[by_item.order], watch.leak.usual_time)
    honest_times = watch.leak.times.before_leak(belief.weights, np.isfinite(onset) * 1.0)
    ratios = leaks.knowledge_ratios(by_item, by_item.chance(items), honest_times, times)
    ratio = ratios[0] + by_item.spread(belief.faster) * (ratios[-1] - ratios[0])
    share = by_item.spread(np.where(modelled, belief.share, shares.PRIOR @ shares.SHARES))
    in_ring = by_item.spread(belief.kinds[:, RING].sum(axis=1) > belief.probability / 2)

    # Each scattered item is known or not by itself. A ring's items are known all together.
    own = named[by_item.order]
    alone, together = own & ~in_ring, own & in_ring

    def total(values: Floats, among: np.ndarray) -> Floats:
        return np.bincount(by_item.attempt[among], values[among], len(batch))[attempts].astype(float)

    knew_none = np.exp(total(np.log1p(-rings.knowing(ratio, share) * (1 - 1e-9)), alone))
    seen = total(np.ones(len(own)), together)
    ring_ratio = np.exp(np.minimum(total(np.log(0.02 + 0.98 * ratio), together), 50))
    knew_none *= 1 - rings.knowing(ring_ratio, total(share, together) / np.maximum(seen, 1))

    ids = [state.item_id[row] for row in rows[responses.item[named]].tolist()]
    starts = np.searchsorted(responses.attempt[named], attempts).tolist()
    return Touched(
        attempts=attempts,
        items=[sorted(ids[start:stop]) for start, stop in zip(starts, [*starts[1:], len(ids)], strict=True)],
        right=total(by_item.right, own).astype(int),
        probability=1 - knew_none,
        ability=whole.eap()[attempts],
        ability_without=without.eap()[attempts],
    )
