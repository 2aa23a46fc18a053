"""How often each item is given."""

from dataclasses import replace

import numpy as np

from monitor.analysis.state import State
from monitor.config.analysis import ExposureSettings
from monitor.model.arrays import Floats, Ints

_MEMORY = 5000  # attempts
_MARGIN = 3.0  # standard errors on each side of the limit, so that an alert does not flap


def rates(state: State) -> Floats:
    """The share of recent attempts that were given each row's item."""
    return state.items.exposures / max(state.population.attempts, 1)


def limit(state: State, settings: ExposureSettings) -> float:
    """The configured limit or, if that is more, twice the rate that an even use of the bank would give."""
    return max(settings.limit, 2 * float(rates(state).sum()) / max(int((~state.items.retired).sum()), 1))


def count(state: State, rows: Ints, counts: Ints, *, attempts: int, settings: ExposureSettings) -> State:
    """Add a batch that gave the items in `rows` this often."""
    fading = float(np.exp(-attempts / _MEMORY))
    exposures = state.items.exposures * fading
    exposures[rows] += counts
    population = replace(state.population, attempts=state.population.attempts * fading + attempts)
    state = replace(state, population=population, items=replace(state.items, exposures=exposures))

    excess = rates(state)[rows] - limit(state, settings)
    margin = _MARGIN * 0.5 / np.sqrt(population.attempts)
    over = state.items.overexposed.copy()
    over[rows] = excess > np.where(over[rows], -margin, margin)
    return replace(state, items=replace(state.items, overexposed=over))
