"""One batch in; the new state and what it showed out."""

from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis import (
    charting,
    company,
    exposure,
    groups,
    leaks,
    opening,
    population,
    published,
    readings,
)
from monitor.analysis.admission import admit
from monitor.analysis.estimation import estimate
from monitor.analysis.state import Listing, State, Watch
from monitor.config.analysis import AnalysisSettings
from monitor.model.arrays import Floats, Ints
from monitor.model.batch import Batch
from monitor.model.readings import BatchSummary, ItemPoints
from monitor.model.responses import Responses
from monitor.stats import mml, pace
from monitor.stats.evidence import Evidence, ItemResponses

_UNTIED = 4.0  # the variance, in squared logits, that takes an item out of the link
_BROKEN = -1.0  # logits: a batch that finds an item this much harder is kept from the disclosure model
_TELLING_STRAY = 0.2  # logits
_IN_USE = 20  # batches since an item was last given


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of a step. `findings(outcome.state, settings)` says which alerts stand."""

    state: State
    summary: BatchSummary
    points: ItemPoints


def step(state: State, batch: Batch, settings: AnalysisSettings) -> Outcome:
    """Analyse the next batch."""
    state, responses, rows = admit(state, batch)
    state = replace(state, batches=state.batches + 1)
    if not len(responses):
        return Outcome(state, readings.summary(state, settings, batch, None), readings.no_points())
    watch = state.items.watch.take(rows)
    fit = estimate(
        responses, watch.chart, state.population, model=state.model, slack=_slack(watch, state, rows)
    )
    by_item = ItemResponses(fit.posterior, fit.parameters.items, watch.chart.guessing)
    at_baseline = by_item.evidence(watch.chart.mean)

    state, stray, first_reason = _open(state, rows, at_baseline)
    state, reasons = _follow_candidates(state, rows, batch, settings, fit, by_item, at_baseline)
    state = replace(
        state, population=population.note(state.population, [first_reason, *reasons], batch=state.batches)
    )
    before, watch = watch, state.items.watch.take(rows)
    if not np.array_equal(before.chart.mean, watch.chart.mean):
        at_baseline = by_item.evidence(watch.chart.mean)
    watch = replace(watch, responses=watch.responses + responses.counts)

    times = None
    if batch.seconds is not None and settings.disclosure.use_seconds:
        times = pace.measure(by_item, batch.seconds[by_item.order], watch.leak.usual_time)
    leak = leaks.begin(watch.leak, watch.chart, stray=stray)
    may_begin = (
        leak.started | ~watch.from_file
    )  # a leak older than an item's first batch is the opening's to find
    observed, ratio = leaks.observe(
        leak, by_item, times, batch=state.batches, hazard=state.hazard, may_begin=may_begin
    )
    moved, variance, _ = opening.level(at_baseline, watch.chart.mean, watch.chart.covariance)
    # Were the model to learn a wrong key, mending the key would look like a leak.
    broken = (moved < _BROKEN) & (moved**2 > 16 * variance)
    watch = replace(watch, leak=observed.where(~broken & ~watch.learning, watch.leak))

    at_estimate = by_item.evidence(fit.parameters.items)
    b, se_b = readings.batch_difficulty(watch.chart, fit.parameters.items, at_estimate)
    watch, shift = _chart(watch, state, rows, responses, at_baseline, settings)
    if watch.learning.any():
        watch = charting.learn(watch, fit.parameters.items, at_estimate).where(watch.learning, watch)
    follow = 1 / (1 + (se_b / 0.2) ** 2) / 2
    recent_b = watch.chart.recent_b + follow * (b - watch.chart.recent_b)
    watch = replace(watch, chart=replace(watch.chart, recent_b=recent_b))

    state = _count(state.with_watch(state.items.watch.put(rows, watch)), rows, responses, settings)
    state, belief = _page(state, settings)
    gathered = company.gather(state.company, belief, by_item, ratio, rows=rows, columns=batch.columns)
    state = replace(state, company=gathered)
    points = readings.points(
        state, rows, fit, belief, b=b, se_b=se_b, baseline=before.chart.mean, shift=shift, times=times
    )
    return Outcome(state, readings.summary(state, settings, batch, fit), points)


def _slack(watch: Watch, state: State, rows: Ints) -> Floats:
    """How far each item is let go from its baseline in the link."""
    out = watch.chart.alerted.any(axis=1) | watch.leak.disclosed | state.items.retired[rows]
    rising = np.clip((watch.chart.sums.max(axis=1) - 3) / 4, 0, 1)
    doubt = 0.1 * np.maximum(rising**2, leaks.verdict(watch.leak).probability)
    return np.where(out, _UNTIED, doubt + state.stray**2 * ~watch.leak.started)


def _open(state: State, rows: Ints, evidence: Evidence) -> tuple[State, Floats, str]:
    """Hold the batch against the item file. Gives the variance to allow around the file, and any news."""
    whole = state.items.watch
    watch = whole.take(rows)
    if watch.leak.opening.closed.all():
        return state, np.zeros(len(rows)), ""
    usable = (leaks.verdict(watch.leak).onset <= watch.leak.opening.batch + 1) | (watch.chart.sums[:, 0] < 5)
    part = opening.gather(watch.leak.opening, evidence, watch.chart.mean, batch=state.batches, usable=usable)
    record, verdict = whole.leak.opening.put(rows, part), None
    if state.batches <= 10 or state.batches % 5 == 0:  # later batches change the picture slowly
        record, verdict = opening.judge(record)
    state = replace(state, stray=verdict.scatter if verdict else state.stray)
    telling = (
        state.batches == 1 and verdict and verdict.scatter > _TELLING_STRAY and verdict.log_bayes_factor > 7
    )
    reason = f"items lie {state.stray:.2f} logits on both sides of the item file" if telling else ""

    first = watch.from_file & (watch.responses == 0)
    shift, variance, _ = opening.level(evidence, watch.chart.mean, watch.chart.covariance)
    stray = watch.from_file * (state.stray**2 + np.maximum(shift**2 - 6 * variance, 0))
    covariance = whole.chart.covariance.copy()
    covariance[rows[first], 1, 1] += state.stray**2
    whole = replace(
        whole, chart=replace(whole.chart, covariance=covariance), leak=replace(whole.leak, opening=record)
    )
    return state.with_watch(whole), stray, reason


def _follow_candidates(
    state: State,
    rows: Ints,
    batch: Batch,
    settings: AnalysisSettings,
    fit: mml.Fit,
    responses: ItemResponses,
    evidence: Evidence,
) -> tuple[State, list[str]]:
    """Move the baselines with any change of candidates, and say what changed."""
    columns = {name: batch.columns[name] for name in settings.group_columns if name in batch.columns}
    items, people, mix = groups.follow(state.items, state.population, columns, responses, rows)
    people, jump = population.follow_ability(
        people, mean=fit.parameters.mean[0], sd=fit.parameters.sd[0], attempts=len(batch)
    )
    whole, reasons = items.watch, [jump]
    if mix is not None:
        whole = population.move_baselines(whole, mix.shift, mix.variance)
        evidence = responses.evidence(whole.chart.mean[rows])
        reasons.append(mix.reason)
    watch = whole.take(rows)
    calm = (
        watch.leak.started & ~watch.leak.disclosed & ~watch.chart.alerted.any(axis=1) & ~items.retired[rows]
    )
    watch, scatter = population.two_sided(watch, evidence, among=calm)
    whole = whole.put(rows, watch)
    # A change that began within the last batch is completed in this one.
    variance = people.scatter**2 / 2 + (2 * scatter.sd**2 if scatter else 0)
    if variance:
        n = len(whole.learning)
        whole = population.move_baselines(whole, np.zeros(n), np.full(n, variance))
    if scatter is not None:
        whole = population.void_evidence(whole) if scatter.gradual else whole
        reasons.append(f"items moved both ways, by {scatter.sd:.2f} logits")
    people = replace(people, scatter=scatter.sd if scatter else 0.0)
    return replace(state, items=replace(items, watch=whole), population=people), reasons


def _chart(
    watch: Watch,
    state: State,
    rows: Ints,
    responses: Responses,
    evidence: Evidence,
    settings: AnalysisSettings,
) -> tuple[Watch, Floats]:
    """Advance the CUSUM; gives the shifts charted."""
    withheld, shift, fed = charting.pooled_shift(watch.chart, evidence, feeds=~watch.leak.disclosed)
    pooled = settings.cusum.baseline == "pooled"
    if not pooled:
        listing = state.items.listing.take(rows)
        own = Listing(watch.chart.mean, watch.chart.covariance, watch.chart.guessing)
        calibration = listing.where(watch.from_file & listing.listed, own)
        anchors = ~watch.learning & ~state.items.retired[rows]
        shift = published.shifts(responses, calibration, slopes=state.model != "1pl", anchors=anchors)
    shift = np.where(watch.learning, np.nan, shift)
    limits = charting.Limits.of(settings.cusum, state.model)
    sums, alerted = charting.advance(watch.chart, shift, limits, two_sided=pooled)
    chart = replace(fed.where(~alerted.any(axis=1), withheld), sums=sums, alerted=alerted)
    return replace(watch, chart=chart.where(~watch.learning, watch.chart)), shift


def _count(state: State, rows: Ints, responses: Responses, settings: AnalysisSettings) -> State:
    totals, last = state.items.responses.copy(), state.items.last_batch.copy()
    totals[rows] += responses.counts
    last[rows] = state.batches
    state = replace(state, items=replace(state.items, responses=totals, last_batch=last))
    return exposure.count(
        state, rows, responses.counts, attempts=responses.n_attempts, settings=settings.exposure
    )


def _page(state: State, settings: AnalysisSettings) -> tuple[State, leaks.Verdict]:
    """Mark the items that are now probably known. Only a person's decision or a new version clears the mark."""
    watch = state.items.watch
    active = watch.leak.started & (state.items.last_batch > state.batches - _IN_USE)
    leak, hazard = leaks.relearn_hazard(watch.leak, active=active, batches=state.batches, hazard=state.hazard)
    belief = leaks.verdict(leak)
    leak = replace(leak, disclosed=leak.disclosed | (belief.probability >= settings.disclosure.probability))
    return replace(state.with_watch(replace(watch, leak=leak)), hazard=hazard), belief
