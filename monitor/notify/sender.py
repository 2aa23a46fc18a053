"""Drains one channel's outbox, in order. A message is deleted only after the receiver has taken it."""

import threading
import time
from collections.abc import Callable, Collection, Iterator
from functools import cached_property

import httpx
import structlog
from sqlalchemy import Engine, RowMapping

from monitor.model.kinds import SEVERITY
from monitor.notify.alertmanager import RESOLVES_REPEATED_SECONDS
from monitor.notify.announce import open_alerts
from monitor.notify.channel import Channel
from monitor.notify.message import Message, Update, reaches
from monitor.notify.post import Failure, backoff, open_client
from monitor.store import outbox, outbox_incidents

log = structlog.get_logger()


class Sender:
    """Waits are kept in memory and on the monotonic clock, so a restart tries everything at once."""

    def __init__(
        self, engine: Engine, channel: Channel, banks: Callable[[], list[str]], stopping: threading.Event
    ) -> None:
        self.channel = channel
        self.last_failure: Failure | None = None  # of the latest run
        self._engine = engine
        self._banks = banks  # those whose lock this process holds
        self._stopping = stopping
        self._failures = 0
        self._retry_at = self._post_at = self._heartbeat_at = 0.0
        self._refused: set[str] = set()
        self._taken: dict[str, int] = {}  # how many requests of a message in progress have been taken

    @cached_property
    def _client(self) -> httpx.Client:
        return open_client()

    @property
    def seconds_to_retry(self) -> float:
        return max(self._retry_at - time.monotonic(), 0.0)

    def run(self) -> None:
        """Send what waits, up to the first failure that is worth a retry."""
        if self.seconds_to_retry:
            return
        self.last_failure = None
        held: set[str] = set()
        for entry in self.waiting():
            # A refused message holds up later news of its own incidents, to keep their order, and no other.
            if entry["key"] in self._refused or not held.isdisjoint(entry["incidents"]):
                held.update(entry["incidents"])
            elif not self._send_stored(entry):
                if entry["key"] not in self._refused:
                    return
                held.update(entry["incidents"])
        for message in self._heartbeats():
            if not self._send(message):
                self._heartbeat_at = 0.0
                return

    def retire(self) -> None:
        """Send nothing more: the settings have been replaced."""
        self._banks = list

    def waiting(self) -> list[RowMapping]:
        with self._engine.connect() as connection:
            return list(outbox.waiting(connection, self.channel.name, self._banks()))

    def _send_stored(self, entry: RowMapping) -> bool:
        with self._engine.connect() as connection:
            stored = outbox.read_message(connection, entry)
        if stored is None:
            return True
        message = Message.model_validate(stored)
        if self.channel.settings.type == "alertmanager":
            # Told the past, a peer that was down would page for what the others have seen resolved.
            present = self._standing(message.bank, 0, only=entry["incidents"])
            message = message.model_copy(update={"updates": present})
        if not self._send(message, stored=True):
            return False
        with self._engine.begin() as connection:
            outbox.record_sent(connection, self.channel.name, entry)
        self._taken.pop(entry["key"], None)  # only now, or a full disk would repeat the message each second
        log.info("notification sent", receiver=self.channel.name, bank=entry["bank"], key=entry["key"])
        return True

    def _send(self, message: Message, *, stored: bool = False) -> bool:
        done = self._taken.get(message.key, 0)
        for number, post in enumerate(self.channel.posts(message)[done:], done + 1):
            if self._stopping.wait(self._post_at - time.monotonic()) or message.bank not in self._banks():
                return False
            failure = self.channel.send(self._client, post)
            self._post_at = time.monotonic() + self.channel.seconds_between_posts
            if failure:
                self._note(failure, message, stored)
                return False
            self._failures = 0
            if stored:
                self._taken[message.key] = number
        return True

    def _note(self, failure: Failure, message: Message, stored: bool) -> None:
        self.last_failure = failure
        about = {"receiver": self.channel.name, "bank": message.bank, "reason": failure.reason}
        if failure.refused and stored:
            self._refused.add(message.key)
            log.error("notification refused; it is kept, and tried again at a reload or restart", **about)
        else:
            self._failures += 1
            seconds = backoff(failure, self._failures)
            self._retry_at = time.monotonic() + seconds
            log.warning("notification failed; it will be tried again", **about, in_seconds=round(seconds, 1))
        with self._engine.begin() as connection:
            outbox.record_failure(connection, self.channel.name, message.bank)

    def _heartbeats(self) -> Iterator[Message]:
        """Alertmanager keeps alerts in memory only, so it is told again where each incident stands."""
        settings = self.channel.settings
        if settings.type != "alertmanager" or time.monotonic() < self._heartbeat_at:
            return
        for bank in self._banks():
            self._heartbeat_at = time.monotonic() + settings.heartbeat.total_seconds()
            yield Message(bank=bank, updates=self._standing(bank, time.time() - RESOLVES_REPEATED_SECONDS))

    def _standing(self, bank: str, resolved_since: float, only: Collection[str] = ()) -> tuple[Update, ...]:
        """Where the bank's incidents stand now."""
        with self._engine.connect() as connection:
            return tuple(
                Update.of(incident, open_alerts(connection, incident), ())
                for incident in outbox_incidents.current_incidents(
                    connection, bank, resolved_since=resolved_since
                )
                if reaches(SEVERITY[incident["kind"]], self.channel.settings.min_severity)
                and (not only or incident["key"] in only)
            )
