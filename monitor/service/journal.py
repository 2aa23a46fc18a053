"""What a poll tells the log."""

from typing import Any

import polars as pl

from monitor.delivery.rows import Checked
from monitor.model.readings import BatchSummary
from monitor.model.times import iso_time
from monitor.service.survey import Survey
from monitor.store.alerts import Changes

_EXAMPLES = 5


class Journal:
    """Says a lasting thing once."""

    def __init__(self, log: Any) -> None:
        self._log = log
        self._future = 0
        self._polytomous: set[str] = set()

    def survey(self, found: Survey, batches_due: int) -> None:
        if batches_due > 1:
            self._log.info("catching up", batches=batches_due, attempts=len(found.waiting) + found.beyond)
        if found.mended:
            self._log.info("set-aside attempts have changed and are read again", attempts=len(found.mended))
        self.set_aside(found.unusable)
        if len(found.changed):
            self._log.warning(
                "scores changed after they were counted; they are not counted again", **_some(found.changed)
            )
        if len(found.future) > self._future:
            self._log.warning(
                "attempts finish in the future, and wait until then; check the clocks and source.timezone",
                latest=iso_time(found.future["finished_at"][-1]),
                **_some(found.future),
            )
        self._future = len(found.future)

    def still_written(self, attempts: int) -> None:
        if attempts:
            self._log.warning(
                "attempts changed while they were read, and are left for later", attempts=attempts
            )

    def set_aside(self, rows: pl.DataFrame) -> None:
        for (reason,), part in rows.group_by("reason", maintain_order=True) if len(rows) else ():
            self._log.warning(
                "attempts set aside; `catmon rejected` lists them",
                reason=reason,
                first=part["message"][0],
                **_some(part),
            )

    def batch(self, checked: Checked, summary: BatchSummary, alerts: Changes) -> None:
        log = self._log.bind(batch=summary.batch)
        log.info("batch analysed", attempts=summary.attempts, responses=summary.responses)
        self.set_aside(checked.rejected)
        if new := sorted(set(checked.polytomous) - self._polytomous):
            log.warning("polytomous items are left out; the rest of each attempt counts", items=new)
            self._polytomous.update(new)
        if not summary.converged:
            log.warning(
                "the batch's fit did not converge; the batch still counts", iterations=summary.iterations
            )
        for finding in alerts.fired:
            log.warning("alert fired", kind=finding.kind, item_id=finding.item_id, summary=finding.summary)
        for alert in alerts.resolved:
            log.info("alert resolved", kind=alert["kind"], item_id=alert["item_id"])


def _some(rows: pl.DataFrame) -> dict[str, Any]:
    ids = rows["attempt_id"].unique(maintain_order=True)
    return {"attempts": len(ids), "examples": ids.head(_EXAMPLES).to_list()}
