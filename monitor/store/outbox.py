"""The messages that wait for each receiver."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, RowMapping, delete, insert, select, update

from monitor.store.tables.outbox import outbox, receivers


def known_receivers(connection: Connection, bank: str) -> dict[str, tuple[str, str]]:
    """The type and minimum severity of each receiver that has been told of the bank's open incidents."""
    rows = connection.execute(select(receivers).where(receivers.c.bank == bank))
    return {row.receiver: (row.type, row.min_severity) for row in rows}


def set_receivers(connection: Connection, bank: str, wanted: Mapping[str, tuple[str, str]]) -> None:
    """Make `known_receivers` return `wanted`. Those that stay keep their counts."""
    ours = receivers.c.bank == bank
    connection.execute(delete(receivers).where(ours, receivers.c.receiver.not_in(wanted)))
    for name, (type, min_severity) in wanted.items():
        values = {"type": type, "min_severity": min_severity}
        if not connection.execute(update(receivers).where(ours).filter_by(receiver=name), values).rowcount:
            connection.execute(insert(receivers), {"bank": bank, "receiver": name, **values})


def enqueue(connection: Connection, **row: Any) -> None:
    connection.execute(insert(outbox), row)


def waiting(connection: Connection, receiver: str, banks: Collection[str]) -> Sequence[RowMapping]:
    """The key, bank and incidents of each message, oldest first."""
    query = select(outbox.c.id, outbox.c.key, outbox.c.bank, outbox.c.incidents).order_by(outbox.c.id)
    query = query.where(outbox.c.receiver == receiver, outbox.c.bank.in_(banks))
    return connection.execute(query).mappings().all()


def read_message(connection: Connection, entry: RowMapping) -> dict[str, Any] | None:
    """None if another daemon has sent it meanwhile."""
    return connection.scalar(select(outbox.c.message).filter_by(id=entry["id"], key=entry["key"]))


def record_sent(connection: Connection, receiver: str, entry: RowMapping) -> None:
    connection.execute(delete(outbox).filter_by(id=entry["id"], key=entry["key"]))
    counted = update(receivers).filter_by(bank=entry["bank"], receiver=receiver)
    connection.execute(counted.values(sent=receivers.c.sent + 1))


def record_failure(connection: Connection, receiver: str, bank: str) -> None:
    counted = update(receivers).filter_by(bank=bank, receiver=receiver)
    connection.execute(counted.values(failures=receivers.c.failures + 1))


def prune_orphans(connection: Connection, bank: str, *, queued_before: float) -> None:
    """Drop the old messages of receivers that are no longer configured."""
    configured = select(receivers.c.receiver).where(receivers.c.bank == bank)
    orphaned = outbox.c.bank == bank, outbox.c.receiver.not_in(configured)
    connection.execute(delete(outbox).where(*orphaned, outbox.c.queued_at < queued_before))
