"""The calibrated items."""

from dataclasses import dataclass

from monitor.model.arrays import Floats
from monitor.model.kinds import Model


@dataclass(frozen=True, eq=False)
class Bank:
    """Parameters in the D = 1 metric: P = c + (1 - c) / (1 + exp(-a (theta - b))).

    A standard error or covariance that the item file does not give is NaN. In a 1PL bank all
    items have the same `a`, and `c` is 0 unless the model is 3PL.
    """

    model: Model
    item_id: tuple[str, ...]
    a: Floats
    b: Floats
    c: Floats
    se_a: Floats
    se_b: Floats
    cov_ab: Floats
    polytomous: tuple[str, ...] = ()  # named by the item file and left out

    def __len__(self) -> int:
        return len(self.item_id)
