"""Which open incident a new alert belongs to."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Row = Mapping[Any, Any]

# Items that leak together are found over many batches, the least used ones last. What they share is the
# onset, so that decides, with allowances for its error. All are in batches.
AFTER_THE_PAGE = 2  # an item that began to leak later than this was not part of what was paged
AFTER_THE_ONSET = 8  # nor was one that began this long after the incident's first items
STRAGGLERS = 30  # after which a find is news, whenever it began
TOGETHER = 2  # for the kinds that have no onset


def incident_for(alert: Row, incidents: Iterable[Row]) -> Row | None:
    """The first of the open `incidents` whose trouble began with the alert's; None for a new one."""
    return next((incident for incident in incidents if _belongs(alert, incident)), None)


def beginning(alerts: Sequence[Row]) -> dict[str, int]:
    """The `batch` and `onset` of an incident that opens with these alerts."""
    onsets = [alert["batch"] if _onset(alert) is None else _onset(alert) for alert in alerts]
    return {"batch": max(alert["batch"] for alert in alerts), "onset": max(onsets)}


def _belongs(alert: Row, incident: Row) -> bool:
    if alert["kind"] != incident["kind"]:
        return False
    later_by = alert["batch"] - incident["batch"]
    if _onset(alert) is None:
        return later_by <= TOGETHER
    latest = min(incident["batch"] + AFTER_THE_PAGE, incident["onset"] + AFTER_THE_ONSET)
    return _onset(alert) <= latest and later_by <= STRAGGLERS


def _onset(alert: Row) -> Any:
    return alert["evidence"].get("onset_batch")
