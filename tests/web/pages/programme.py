"""A simulated programme, analysed and stored by the product's own code."""

from dataclasses import replace

import numpy as np

from monitor.analysis.state import start
from monitor.analysis.step import step
from monitor.service.dif_job import run_due_checks
from monitor.store.banks import update_bank
from monitor.store.commit import commit_outcome
from monitor.store.dif_window import keep_batch

FIRST_DAY = 1_780_272_000  # 2026-06-01
DAY = 86_400


def analyse(engine, settings, programme, batches, *, seed=1):
    """One batch a day."""
    rng, state = np.random.default_rng(seed), start(programme.bank)
    for number in range(1, batches + 1):
        batch = programme.batch(number, rng).batch
        now = FIRST_DAY + number * DAY
        batch = replace(batch, finished_at=np.linspace(now - DAY, now - 1, len(batch)))
        outcome = step(state, batch, settings)
        state = outcome.state
        with engine.begin() as connection:
            saved = commit_outcome(connection, settings.name, batch, outcome, settings, now=now)
            newest = {"polled_at": now, "newest_finished_at": now - 1}
            update_bank(connection, settings.name, catching_up=False, **newest)
            if settings.dif:
                keep_batch(connection, settings.name, number, batch, saved.readings, settings.dif)
        run_due_checks(engine, settings, now=now)
    return state
