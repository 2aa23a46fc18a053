"""Keeps the alerts in step with the findings. Callers hold the bank's lock."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, RowMapping, bindparam, select

from monitor.model.finding import Finding
from monitor.model.kinds import AlertState, Kind
from monitor.store.banks import lock_bank
from monitor.store.tables.core import alert_events, alerts

OPEN: tuple[AlertState, ...] = ("firing", "acknowledged")
IS_OPEN = alerts.c.state.in_(OPEN)


@dataclass(frozen=True)
class Changes:
    fired: Sequence[Finding]
    resolved: Sequence[RowMapping]


def reconcile(
    connection: Connection,
    bank: str,
    findings: Iterable[Finding],
    *,
    kinds: Collection[Kind],
    batch: int,
    now: float,
    reason: str = "The condition no longer holds.",
) -> Changes:
    """Make the open alerts of these kinds the same as `findings`: fire, update and resolve."""
    lock_bank(connection, bank)
    holding = {finding.key: finding for finding in findings}
    gone, updates = [], []
    for alert in open_alerts(connection, bank):
        if alert["kind"] not in kinds:
            continue
        finding = holding.pop((alert["kind"], alert["item_id"], alert["detail"]), None)
        if finding is None:
            gone.append(alert)
        elif (wording := _wording(finding)) != {"summary": alert["summary"], "evidence": alert["evidence"]}:
            updates.append({"alert": alert["id"], **wording})
    if updates:
        connection.execute(alerts.update().where(alerts.c.id == bindparam("alert")), updates)
    move(connection, gone, "resolved", batch=batch, now=now, reason=reason)
    fired = list(holding.values())
    _fire(connection, bank, fired, batch, now)
    return Changes(fired, gone)


def open_alerts(connection: Connection, bank: str, **equal: object) -> Sequence[RowMapping]:
    """Oldest first, narrowed by any columns, as in `kind="dif"`."""
    query = select(alerts).where(IS_OPEN).filter_by(bank=bank, **equal).order_by(alerts.c.id)
    return connection.execute(query).mappings().all()


def move(
    connection: Connection,
    rows: Sequence[RowMapping],
    state: AlertState,
    *,
    batch: int,
    now: float,
    reason: str,
) -> None:
    """Put these alerts in a new state, and record why."""
    if not rows:
        return
    change = alerts.update().values(state=state, resolved_at=now if state == "resolved" else None)
    connection.execute(
        change.where(alerts.c.id == bindparam("alert")), [{"alert": row["id"]} for row in rows]
    )
    connection.execute(
        alert_events.insert().values(state=state, batch=batch, at=now, reason=reason),
        [{"bank": row["bank"], "alert_id": row["id"]} for row in rows],
    )


def _fire(connection: Connection, bank: str, findings: Sequence[Finding], batch: int, now: float) -> None:
    if not findings:
        return
    insert = alerts.insert().values(bank=bank, state="firing", batch=batch, fired_at=now)
    ids = connection.scalars(
        insert.returning(alerts.c.id, sort_by_parameter_order=True),
        [
            {"item_id": f.item_id, "kind": f.kind, "detail": f.detail, "severity": f.severity, **_wording(f)}
            for f in findings
        ],
    ).all()
    connection.execute(
        alert_events.insert().values(bank=bank, state="firing", batch=batch, at=now),
        [{"alert_id": id_, "reason": finding.summary} for id_, finding in zip(ids, findings, strict=True)],
    )


def as_json(value: object) -> Any:
    """A value as it comes back from a JSON column. JSON has no NaN or infinity, so they become null."""
    return json.loads(json.dumps(value), parse_constant=lambda _: None)


def _wording(finding: Finding) -> dict[str, Any]:
    return {"summary": finding.summary, "evidence": as_json(dict(finding.evidence))}
