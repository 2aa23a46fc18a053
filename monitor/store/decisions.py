"""Carries out a person's decision in one transaction, whether or not a daemon is running."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection

from monitor.analysis import changes
from monitor.config.root import BankSettings
from monitor.model.errors import InputError
from monitor.store import ledger
from monitor.store.alerts import move, open_alerts
from monitor.store.banks import bank_row, lock_bank, update_bank
from monitor.store.commit import load_state, save_state
from monitor.store.tables.core import decisions

Action = Literal["ack", "retire", "rebaseline"]

_DONE = {"ack": "Acknowledged", "retire": "Retired", "rebaseline": "Given a new baseline"}


def decide(
    connection: Connection,
    bank: BankSettings,
    action: Action,
    item_ids: Sequence[str],
    *,
    note: str,
    who: str,
    now: float,
    whole_bank: bool = False,
) -> int:
    """Returns how many alerts changed state. `whole_bank` also acknowledges the alerts that name no item.

    A daemon that is analysing a batch meanwhile finds the revision changed, and does that batch again.
    """
    lock_bank(connection, bank.name)
    if (loaded := load_state(connection, bank.name)) is None:
        raise InputError(f"the daemon has not yet run on the bank {bank.name}")
    state, _ = loaded
    reason = f"{_DONE[action]} by {who}" + (f": {note}" if note else ".")
    subjects = {*item_ids, *([None] if whole_bank else [])}
    theirs = [alert for alert in open_alerts(connection, bank.name) if alert["item_id"] in subjects]
    if action == "ack":
        moved = [alert for alert in theirs if alert["state"] == "firing"]
        move(connection, moved, "acknowledged", batch=state.batches, now=now, reason=reason)
        count = len(moved)
    else:
        change = changes.retire if action == "retire" else changes.rebaseline
        saved = save_state(connection, bank.name, change(state, item_ids), bank, now=now, reason=reason)
        # A new baseline says nothing about how groups differ, so only retiring ends a DIF alert.
        moved = [alert for alert in theirs if alert["kind"] == "dif" and action == "retire"]
        move(connection, moved, "resolved", batch=state.batches, now=now, reason=reason)
        count = len(moved) + len(saved.alerts[0].resolved)
    connection.execute(
        decisions.insert().values(
            bank=bank.name, action=action, note=note, who=who, batch=state.batches, at=now
        ),
        [{"item_id": item_id or ""} for item_id in sorted(subjects, key=str)],
    )
    return count


def retry(connection: Connection, bank: str, attempt_ids: Sequence[str] | None) -> int:
    """Have the daemon read these set-aside attempts, or all, again, however old. Returns how many."""
    lock_bank(connection, bank)
    times = [time or 0.0 for time in ledger.release(connection, bank, attempt_ids)]
    if times and (row := bank_row(connection, bank)):
        asked = [] if row["retry_from"] is None else [row["retry_from"]]
        update_bank(connection, bank, retry_from=min(times + asked))
    return len(times)
