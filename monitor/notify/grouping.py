"""Which open incident a new alert belongs to."""

from collections.abc import Iterable, Mapping
from typing import Any

Row = Mapping[Any, Any]

# Items that leak together are found over many batches, the least used ones last. What they share is the
# onset, so that decides, with an allowance for its error.
ONSET_ALLOWANCE = 2
STRAGGLER_BATCHES = 30  # after which a find is news, whenever it began
TOGETHER_BATCHES = 2  # for the kinds that have no onset


def incident_for(alert: Row, incidents: Iterable[Row]) -> Row | None:
    """The first of the open `incidents` whose trouble had begun with the alert's; None for a new one."""
    return next((incident for incident in incidents if _belongs(alert, incident)), None)


def _belongs(alert: Row, incident: Row) -> bool:
    if alert["kind"] != incident["kind"]:
        return False
    later_by = alert["batch"] - incident["batch"]
    onset = alert["evidence"].get("onset_batch")
    if onset is None:
        return later_by <= TOGETHER_BATCHES
    return onset <= incident["batch"] + ONSET_ALLOWANCE and later_by <= STRAGGLER_BATCHES
