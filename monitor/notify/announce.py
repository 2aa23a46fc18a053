"""Turns what has changed among a bank's alerts into incidents and messages, in one transaction.

It compares each alert with the state last announced. So the batch's own transaction need not know of
receivers, a crash on either side of this one changes nothing, and what came and went within a backlog
troubles nobody.
"""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, Engine, RowMapping

from monitor.config.root import BatchSettings
from monitor.model.kinds import SEVERITY, Severity
from monitor.notify.channel import Channel
from monitor.notify.grouping import Row, beginning, incident_for
from monitor.notify.message import Alert, Message, Update, new_key, reaches
from monitor.store import outbox, outbox_incidents
from monitor.store.banks import lock_bank
from monitor.store.dif_schedule import checks_behind

# New alerts wait for the end of a backlog, but not for one that has stalled or never ends.
STALLED_SECONDS = 300
LONGEST_WAIT_SECONDS = 3600


def announce(
    engine: Engine,
    bank: str,
    channels: Sequence[Channel],
    *,
    now: float,
    wait: bool = True,
    settings: BatchSettings | None = None,
) -> bool:
    """Queue at most one message for each channel. False if new alerts still `wait` for a backlog's end.

    With the bank's `settings`, a backlog ends only when its DIF checks have run too.
    """
    wanted = {channel.name: (channel.settings.type, channel.settings.min_severity) for channel in channels}
    with engine.connect() as connection:  # a first look, which takes no lock
        fresh, held = _fresh(connection, bank, now, wait, settings)
        news = fresh or outbox_incidents.changed_alerts(connection, bank)
        if not news and outbox.known_receivers(connection, bank) == wanted:
            return not held

    with engine.begin() as connection:
        lock_bank(connection, bank)
        changes = _record_changes(connection, bank, now)
        fresh, held = _fresh(connection, bank, now, wait, settings)
        for key, members in _place(connection, bank, fresh, now).items():
            changes[key] += members
        known = outbox.known_receivers(connection, bank)
        standing = [
            (incident, _alerts(changes[incident["key"]]), open_alerts(connection, incident))
            for incident in outbox_incidents.current_incidents(connection, bank, resolved_since=now)
            if incident["key"] in changes or known != wanted
        ]
        for channel in channels:
            updates = []
            for incident, changed, still_open in standing:
                severity = SEVERITY[incident["kind"]]
                untold = changed if _was_told(known.get(channel.name), channel, severity) else still_open
                if untold and reaches(severity, channel.settings.min_severity):
                    updates.append(Update.of(incident, still_open, untold))
            if updates:
                _enqueue(connection, channel, Message(bank=bank, updates=tuple(updates)), now)
        outbox.set_receivers(connection, bank, wanted)
    return not held


def open_alerts(connection: Connection, incident: Row) -> list[Alert]:
    return _alerts(outbox_incidents.open_members(connection, incident["key"]))


def _alerts(rows: Sequence[RowMapping]) -> list[Alert]:
    return [Alert.model_validate(dict(row)) for row in rows]


def _fresh(
    connection: Connection, bank: str, now: float, wait: bool, settings: BatchSettings | None
) -> tuple[Sequence[RowMapping], bool]:
    """The new alerts to announce now, and whether they are held back instead."""
    fresh = outbox_incidents.fresh_alerts(connection, bank)
    held = (
        wait
        and len(fresh) > 0
        and now - fresh[0]["fired_at"] < LONGEST_WAIT_SECONDS
        and now - outbox_incidents.last_progress(connection, bank) <= STALLED_SECONDS
        and (
            outbox_incidents.catching_up(connection, bank)
            or (
                settings is not None
                and checks_behind(
                    connection, settings, oldest_alert=min(alert["batch"] for alert in fresh), now=now
                )
            )
        )
    )
    return [] if held else fresh, held


def _record_changes(connection: Connection, bank: str, now: float) -> defaultdict[str, list[RowMapping]]:
    """Take in acknowledgements and resolves. Returns the alerts concerned, by incident."""
    changes = defaultdict(list)
    for alert in outbox_incidents.changed_alerts(connection, bank):
        changes[alert["incident"]].append(alert)
    for members in changes.values():
        outbox_incidents.record_states(connection, members)
    for key in changes.keys() - outbox_incidents.open_counts(connection, bank).keys():
        outbox_incidents.resolve_incident(connection, key, now)
    return changes


def _place(
    connection: Connection, bank: str, fresh: Sequence[RowMapping], now: float
) -> dict[str, list[RowMapping]]:
    """Add each new alert to an open incident, and the rest to one new incident for each kind."""
    incidents = outbox_incidents.current_incidents(connection, bank)
    placed: dict[str, list[RowMapping]] = defaultdict(list)
    unplaced: dict[str, list[RowMapping]] = defaultdict(list)
    for alert in fresh:
        incident = incident_for(alert, incidents)
        (placed[incident["key"]] if incident else unplaced[alert["kind"]]).append(alert)
    for kind, members in unplaced.items():
        key = new_key()
        outbox_incidents.open_incident(
            connection, {"key": key, "bank": bank, "kind": kind, "opened_at": now, **beginning(members)}
        )
        placed[key] = members
    for key, members in placed.items():
        outbox_incidents.add_members(connection, key, members)
    return placed


def _was_told(known: tuple[str, str] | None, channel: Channel, severity: Severity) -> bool:
    """A receiver that is new, or newly takes this severity, has heard nothing of the incident."""
    return known is not None and known[0] == channel.settings.type and reaches(severity, known[1])


def _enqueue(connection: Connection, channel: Channel, message: Message, now: float) -> None:
    outbox.enqueue(
        connection,
        key=message.key,
        bank=message.bank,
        receiver=channel.name,
        incidents=[update.key for update in message.updates],
        message=message.model_dump(mode="json"),
        queued_at=now,
    )
