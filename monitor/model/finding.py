"""What the analysis has to say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.model.kinds import SEVERITY, Kind, Severity


@dataclass(frozen=True)
class Finding:
    """A condition that holds now. Its alert fires when its key first appears, and resolves when the key goes.

    `evidence` is plain JSON. By kind:

    - drift_easier, drift_harder: cusum, h, b_baseline, b_now
    - disclosed: probability, share, share_low, share_high, onset_batch, faster (those who know it
      answer faster), ring (the items known with it), concentrated_in (a list of
      {column, value, share, overall}: the value's share among those who know it, and among all)
    - overexposed: exposure, limit
    - population_shift: reason
    - dif: column, focal, reference, disadvantaged, alpha, delta, ets_class, t
    """

    kind: Kind
    item_id: str | None  # None for the whole bank
    summary: str  # one plain sentence that names neither the bank nor any item
    evidence: Mapping[str, Any] = field(default_factory=dict)
    detail: str = ""  # tells apart findings of one kind on one item: for dif, "column=focal"

    @property
    def key(self) -> tuple[Kind, str | None, str]:
        return self.kind, self.item_id, self.detail

    @property
    def severity(self) -> Severity:
        return SEVERITY[self.kind]
