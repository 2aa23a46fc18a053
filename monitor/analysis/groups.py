"""Uses the group columns to foresee how items will move when the mix of candidates changes.

How an item differs between groups is learned within batches, where a leak to all groups does not show.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis.state import Items, Population
from monitor.model.arrays import Floats, Ints
from monitor.model.batch import Labels
from monitor.stats.evidence import ItemResponses

_MOST_GROUPS = 32
_LEAST_SHARE = 0.03  # of a batch, for a group to be followed
_CONTRAST_SD = 0.5  # before any data, of an item's logit between a group and the rest
_LEAST_CHANGE = 0.08  # in a group's share
_ALERT_CHANGE = 0.15
_SIGNIFICANT = 4.5


@dataclass(frozen=True, eq=False)
class MixChange:
    """The expected move of every item's logit, and its variance."""

    shift: Floats
    variance: Floats
    reason: str  # empty if the change is too small to tell anyone


def follow(
    items: Items, population: Population, columns: Mapping[str, Labels], responses: ItemResponses, rows: Ints
) -> tuple[Items, Population, MixChange | None]:
    """Learn from one batch, whose items are `rows`."""
    items, population = _admit(items, population, columns)
    if not population.groups:
        return items, population, None
    member = np.stack(
        [_members(columns.get(column), value, responses.n_attempts) for column, value in population.groups]
    )
    contrasts = items.contrasts.copy()
    contrasts[rows] += _contrasts(items, responses, rows, member)
    items = replace(items, contrasts=contrasts)

    n, known = responses.n_attempts, population.mix_attempts
    before, now = np.array(population.mix), member.mean(axis=1)
    change, pooled = now - before, (known * before + n * now) / (known + n)
    error = np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / max(known, 1)))
    moved = np.abs(change) > np.maximum(_LEAST_CHANGE, _SIGNIFICANT * error)
    if not known or not moved.any():
        return items, replace(population, mix=tuple(pooled.tolist()), mix_attempts=known + n), None

    # Columns overlap, so their effects cannot be added: go by the one that changed most.
    largest = int(np.argmax(np.abs(change) * moved))
    column, value = population.groups[largest]
    change *= [name == column for name, _ in population.groups]
    precision = contrasts[:, :, 1] + _CONTRAST_SD**-2
    effect = change * (1 - (before + now) / 2)
    shift = (contrasts[:, :, 0] / precision) @ effect
    variance = (np.sqrt(1 / precision) @ np.abs(effect)) ** 2 + (0.25 * shift) ** 2
    reason = f"the share of {column} = {value} went from {before[largest]:.0%} to {now[largest]:.0%}"
    verdict = MixChange(shift, variance, reason if abs(change[largest]) > _ALERT_CHANGE else "")
    return items, replace(population, mix=tuple(now.tolist()), mix_attempts=float(n)), verdict


def _admit(items: Items, population: Population, columns: Mapping[str, Labels]) -> tuple[Items, Population]:
    followed = {(column, _key(value)) for column, value in population.groups}
    new = {
        (column, _key(value)): (column, value)
        for column, labels in sorted(columns.items())
        for value, n in sorted(
            zip(labels.names, np.bincount(labels.codes + 1, minlength=len(labels.names) + 1)[1:], strict=True)
        )
        if n >= _LEAST_SHARE * len(labels.codes) and (column, _key(value)) not in followed
    }
    groups = (*population.groups, *new.values())[:_MOST_GROUPS]
    more = len(groups) - len(population.groups)
    if not more:
        return items, population
    items = replace(items, contrasts=np.pad(items.contrasts, ((0, 0), (0, more), (0, 0))))
    return items, replace(population, groups=groups, mix=population.mix + (0.0,) * more)


def _members(labels: Labels | None, value: str, attempts: int) -> Floats:
    if labels is None:
        return np.zeros(attempts, np.float32)
    return np.array([_key(name) == _key(value) for name in labels.names] + [False], np.float32)[labels.codes]


def _key(label: str) -> str:
    return label.strip().casefold()


def _contrasts(items: Items, responses: ItemResponses, rows: Ints, member: Floats) -> Floats:
    """The score and information for each group's difference from the rest, with the item's level left free."""
    chart = items.watch.chart
    chance, floor = (
        responses.chance(chart.mean[rows]),
        responses.spread(chart.guessing[rows].astype(np.float32)),
    )
    ratio = (chance - floor) / ((1 - floor) * chance)
    terms = np.stack([(responses.right - chance) * ratio, ratio**2 * chance * (1 - chance)])
    score, information = responses.total(terms)
    contrasts = []
    for inside in member:
        own_score, own_information = responses.total(terms * inside[responses.attempt])
        part = own_information / np.maximum(information, 1e-12)
        contrasts.append(np.stack([own_score - part * score, own_information * (1 - part)], axis=1))
    return np.stack(contrasts, axis=1)
