"""Reads back from the source the attempts that a leak touched."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Engine

from monitor.analysis import leaks
from monitor.analysis.foreknowledge import touched
from monitor.analysis.readings import current_bank
from monitor.config.root import BankSettings
from monitor.delivery.batching import read_range
from monitor.delivery.source import Source
from monitor.model.errors import InputError
from monitor.model.times import iso_time
from monitor.store import views
from monitor.store.commit import load_state

COLUMNS = (
    "bank",
    "attempt_id",
    "finished_at",
    "items",
    "right",
    "probability",
    "ability",
    "ability_without",
    "note",
)
NOTE = "Grounds for review; no proof of cheating."


def affected_rows(
    engine: Engine,
    bank: BankSettings,
    item_ids: Sequence[str],
    *,
    since_batch: int | None,
    say: Callable[[str], None],
) -> Iterator[dict[str, Any]]:
    """A row for each attempt since the items' onsets, those that no batch has counted yet included."""
    with engine.connect() as connection:
        stored = load_state(connection, bank.name)
        if stored is None or not stored[0].batches:
            raise InputError(f"the bank {bank.name} has no batch yet, so nothing is known about its items")
        state, since = stored[0], {}
        if since_batch is not None and since_batch > state.batches:
            raise InputError(f"--since-batch is {since_batch}, but the bank has {state.batches} batches")
        belief = leaks.verdict(state.items.watch.leak)
        for item in item_ids:
            row = state.newest[item]
            known = state.items.watch.leak.disclosed[row] or belief.probability[row] >= leaks.SUSPECT
            onset = since_batch or (max(round(belief.onset[row]), 1) if known else 1)
            since[item] = (views.batch(connection, bank.name, onset) or {}).get("first_finished_at") or 0.0
            doubt = (
                "" if known else " The monitor does not find it known; the probabilities assume that it is."
            )
            say(f"{item}: from batch {onset}, {iso_time(since[item])}.{doubt}")

    source = Source(bank.source, bank.columns)
    for checked in read_range(source, start=min(since.values()), bank=current_bank(state)):
        if checked.wrong:
            raise InputError(checked.wrong)
        batch = checked.batch
        found = touched(state, batch, since, use_seconds=bank.disclosure.use_seconds)
        finished = np.zeros(len(batch)) if batch.finished_at is None else batch.finished_at
        for k, n in enumerate(found.attempts.tolist()):
            labels = {
                name: c.names[c.codes[n]] if c.codes[n] >= 0 else None for name, c in batch.columns.items()
            }
            yield labels | {
                "bank": bank.name,
                "attempt_id": batch.attempt_id[n],
                "finished_at": iso_time(finished[n]),
                "items": found.items[k],
                "right": int(found.right[k]),
                "probability": round(float(found.probability[k]), 4),
                "ability": round(float(found.ability[k]), 3),
                "ability_without": round(float(found.ability_without[k]), 3),
                "note": NOTE,
            }
