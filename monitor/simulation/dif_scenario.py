"""The programme on which the DIF checks are measured."""

from dataclasses import replace

from numpy.random import Generator

from monitor.simulation.programme import Group, Programme, Shift
from monitor.simulation.scenarios import SCENARIOS


def with_focal_group(
    scenario: str, rng: Generator, *, batch_size: int = 1000, shift: float = 0.0
) -> Programme:
    """A scenario without its leaks, in which a quarter of the candidates are in group F and one SD lower.

    The others are in group R. With `shift`, a tenth of the items are that much harder for F.
    """
    programme = SCENARIOS[scenario](rng).programme
    items = programme.truth.item_id
    shifted = rng.choice(items, len(items) // 10, replace=False).tolist() if shift else []
    return replace(
        programme,
        batch_size=batch_size,
        leaks=(),
        shifts=[Shift(item_id, 1, shift, "F") for item_id in shifted],
        groups={"R": Group(0.75), "F": Group(0.25, -1.0)},
    )
