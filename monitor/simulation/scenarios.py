"""Named programmes with known leaks, on which the monitor is measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from numpy.random import Generator

from monitor.model.bank import Bank
from monitor.simulation import banks
from monitor.simulation.programme import Leak, Programme


@dataclass(frozen=True, eq=False)
class Scenario:
    """A programme, how long it runs, and how many responses a batch an item needs to be rated."""

    programme: Programme
    batches: int = 100
    rated_from: int = 50


def plant(
    bank: Bank,
    rng: Generator,
    shares: Sequence[float],
    *,
    onsets: range = range(20, 70),
    ramp: int = 1,
    ring: bool = False,
) -> tuple[Leak, ...]:
    """One leak for each share, on random items, at random batches."""
    items = rng.choice(len(bank), len(shares), replace=False)
    return tuple(
        Leak(bank.item_id[item], int(rng.choice(onsets)), share, ramp, ring)
        for item, share in zip(items.tolist(), shares, strict=True)
    )


_MIXED = [0.05, 0.1, 0.2] * 6


def rasch(rng: Generator) -> Scenario:
    truth = banks.rasch_bank(rng)
    bank = banks.calibrated(truth, rng, responses_per_item=1000)
    return Scenario(Programme(truth, bank, leaks=plant(bank, rng, _MIXED)))


def three_pl(rng: Generator) -> Scenario:
    truth = banks.three_pl_bank(rng)
    bank = banks.calibrated(truth, rng, responses_per_item=500)
    return Scenario(Programme(truth, bank, test_length=20, leaks=plant(bank, rng, _MIXED)))


def timed(rng: Generator, *, known_time: float = 0.5) -> Scenario:
    return Scenario(replace(rasch(rng).programme, timed=True, known_time=known_time))


def day_one(rng: Generator, *, share: float) -> Scenario:
    programme = three_pl(rng).programme
    leaks = [Leak(item, 1, share) for item in programme.bank.item_id[4::5]]
    return Scenario(replace(programme, leaks=leaks, mean_ability=_standard), batches=4, rated_from=30)


def thin(rng: Generator, *, leaks: int = 18) -> Scenario:
    truth = banks.rasch_bank(rng, 2000)
    bank = banks.calibrated(truth, rng, responses_per_item=1000)
    return Scenario(
        Programme(truth, bank, leaks=plant(bank, rng, [0.3] * leaks), selection="random"), rated_from=0
    )


def pretest_shift(rng: Generator) -> Scenario:
    programme = rasch(rng).programme
    truth = replace(programme.truth, b=programme.truth.b + rng.normal(0, 0.15, len(programme.truth)))
    return Scenario(replace(programme, truth=truth))


def ring(rng: Generator, *, together: bool = True, onsets: range = range(20, 70)) -> Scenario:
    programme = timed(rng).programme
    leaks = plant(programme.bank, rng, [0.03] * 20, onsets=onsets, ring=together)
    return Scenario(replace(programme, leaks=leaks, centres=True))


def gradual(rng: Generator) -> Scenario:
    programme = rasch(rng).programme
    return Scenario(replace(programme, leaks=plant(programme.bank, rng, [0.3] * 18, ramp=20)))


def _standard(batch: int) -> float:
    return 0.0


SCENARIOS: dict[str, Callable[[Generator], Scenario]] = {
    "rasch": rasch,
    "three-pl": three_pl,
    "timed": timed,
    "timed-no-speed-up": partial(timed, known_time=1.0),
    "day-one-20": partial(day_one, share=0.2),
    "day-one-40": partial(day_one, share=0.4),
    "thin": thin,
    "thin-clean": partial(thin, leaks=0),
    "pretest-shift": pretest_shift,
    "ring": ring,
    "ring-scattered": partial(ring, together=False),
    "ring-at-once": partial(ring, onsets=range(40, 41)),
    "ring-at-once-scattered": partial(ring, together=False, onsets=range(40, 41)),
    "gradual": gradual,
}
