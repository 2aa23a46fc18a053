"""The jobs of one bank."""

import time
from collections.abc import Callable
from pathlib import Path

import structlog
from sqlalchemy import Engine

from monitor.config.root import BankSettings, Config
from monitor.delivery.connection import source_engine
from monitor.delivery.items import configured_items
from monitor.model.bank import Bank
from monitor.model.health import BankHealth
from monitor.service.books import Books
from monitor.service.dif_job import run_due_checks
from monitor.service.faults import Watch
from monitor.service.poller import Poller
from monitor.service.second_core import SecondCore
from monitor.store.locks import Locks

log = structlog.get_logger()


def read_banks(config: Config) -> dict[str, Bank]:
    """Raise InputError for all that is wrong, asking no database: items from a query are left out."""
    for settings in config.banks:
        source_engine(settings.source)  # its driver may be missing
    return {
        settings.name: _read_bank(settings) for settings in config.banks if isinstance(settings.items, Path)
    }


def _read_bank(settings: BankSettings) -> Bank:
    items = configured_items(settings)
    log.info("items read", bank=settings.name, description=" ".join(items.describe()))
    return items.bank


class Worker:
    """Lives until the configuration is reloaded. Its jobs do nothing while another process holds the bank."""

    def __init__(
        self,
        settings: BankSettings,
        bank: Bank | None,
        engine: Engine,
        locks: Locks,
        health: BankHealth,
        *,
        history_batches: int,
        second_core: SecondCore,
        stopping: Callable[[], bool],
    ) -> None:
        self.settings, self._bank, self._engine, self.health = settings, bank, engine, health
        self._books = Books(engine, locks, settings, history_batches=history_batches)
        self._stopping: Callable[[], bool] = lambda: stopping() or not health.active
        self._second_core = second_core
        self._poller: Poller | None = None
        self._due_at = 0.0  # on the monotonic clock
        self.polls = Watch(settings.name, health, engine.url)
        self.checks = Watch(settings.name, health, engine.url)

    def poll(self) -> None:
        if self._stopping():
            self._poller, self._due_at = None, 0.0  # a takeover begins at once, and with a sweep
            return
        if time.monotonic() < max(self._due_at, self._poller.rest_until if self._poller else 0.0):
            return
        early = 0.9  # the scheduler's ticks are not exact
        self._due_at = time.monotonic() + early * self.settings.source.poll.total_seconds()
        with self.polls.run():
            if self._poller is None:
                with self.polls.stage("fetch"):
                    bank = _read_bank(self.settings) if self._bank is None else self._bank
                self._poller = Poller(
                    self.settings, bank, self._books, self.health, self.polls, stopping=self._stopping
                )
            self._poller.poll()

    def check_dif(self) -> None:
        if not self._stopping():
            with self.checks.run(), self.checks.stage("dif"):
                run_due_checks(
                    self._engine, self.settings, stopping=self._stopping, second_core=self._second_core
                )
