"""All that the store knows of one item: the source of its page, its part of a report and `explain`."""

from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.config.analysis import AnalysisSettings
from monitor.store import dif_results, views, views_items
from monitor.store.rows import Row

PLOTTED_BATCHES = 1_000
_TRAIL = 200  # alerts and decisions shown for one item


@dataclass(frozen=True)
class Evidence:
    """Rows of the store. `history` and `dif` are oldest first; `alerts` and `decisions` are not."""

    settings: AnalysisSettings
    bank: Row
    item: Row
    history: list[Row]
    alerts: list[Row]
    decisions: list[Row]
    dif: list[Row]
    dif_check: Row | None  # the bank's latest
    onset: Row | None  # the batch in which the item probably became known
    rejected: list[Row]  # by reason

    @property
    def open_alerts(self) -> list[Row]:
        return [alert for alert in self.alerts if alert["state"] != "resolved"]

    @property
    def latest_dif(self) -> list[Row]:
        return [
            row for row in self.dif if self.dif_check and row["last_batch"] == self.dif_check["last_batch"]
        ]

    @property
    def two_sided(self) -> bool:
        return self.settings.cusum.baseline == "pooled"

    @property
    def timed(self) -> bool:
        return any(point["seconds_right"] or point["seconds_wrong"] for point in self.history)

    @property
    def given_since_retired(self) -> bool:
        """The batch after the decision does not count, since it was already filling."""
        retired = [decision["batch"] for decision in self.decisions if decision["action"] == "retire"]
        return self.item["status"] == "retired" and any(
            self.item["last_batch"] > at + 1 for at in retired[:1]
        )

    def open_alert(self, kind: str) -> Row | None:
        return next((alert for alert in self.open_alerts if alert["kind"] == kind), None)

    def climb_start(self, alert: Row) -> int | None:
        """The batch in which the sum behind a drift alert left zero, which is about when the drift began."""
        column = "cusum" if alert["kind"] == "drift_easier" else "cusum_harder"
        start = None
        for point in self.history:
            if point["batch"] > alert["batch"]:
                break
            start = (start or point["batch"]) if point[column] else None
        return start


def gather(connection: Connection, bank: Row, item_id: str, settings: AnalysisSettings) -> Evidence | None:
    """None if the bank has no such item."""
    name = bank["bank"]
    item = views_items.item(connection, name, item_id)
    if item is None:
        return None
    return Evidence(
        settings=settings,
        bank=bank,
        item=item,
        history=views_items.history(connection, name, item_id, after=item["last_batch"] - PLOTTED_BATCHES),
        alerts=views.alert_page(connection, name, item_id=item_id, size=_TRAIL).rows,
        decisions=views.latest_decisions(connection, name, item_id=item_id, limit=_TRAIL),
        dif=dif_results.item_history(connection, name, item_id),
        dif_check=dif_results.latest_check(connection, name),
        onset=views.batch(connection, name, item["onset_batch"]) if item["onset_batch"] else None,
        rejected=views.rejected_reasons(connection, name, item_id=item_id),
    )
