"""Writes what the analysis has come to. Each function is one part of the caller's transaction."""

import math
from dataclasses import asdict, dataclass
from typing import get_args

import numpy as np
from sqlalchemy import Connection, select

from monitor.analysis import state as analysis
from monitor.analysis.findings import findings
from monitor.analysis.readings import current_bank, readings, threshold
from monitor.analysis.step import Outcome
from monitor.config.analysis import AnalysisSettings
from monitor.model.batch import Batch
from monitor.model.kinds import Kind
from monitor.model.readings import ItemReadings
from monitor.store.alerts import Changes, as_json, reconcile
from monitor.store.banks import add_to_bank, lock_bank, update_bank
from monitor.store.bulk import insert_columns
from monitor.store.tables.core import banks, batches, item_history, items
from monitor.store.tables.ledger import states

_STEP_KINDS: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind != "dif")


@dataclass(frozen=True)
class Saved:
    revision: int
    readings: ItemReadings
    alerts: Changes


def stored_revision(connection: Connection, bank: str) -> int | None:
    return connection.scalar(select(states.c.revision).where(states.c.bank == bank))


def load_state(connection: Connection, bank: str) -> tuple[analysis.State, int] | None:
    """The bank's state and its revision, if it has one."""
    row = connection.execute(select(states.c.state, states.c.revision).where(states.c.bank == bank)).first()
    return None if row is None else (analysis.load(row.state), row.revision)


def save_state(
    connection: Connection,
    bank: str,
    state: analysis.State,
    settings: AnalysisSettings,
    *,
    now: float,
    reason: str = "The condition no longer holds.",
) -> Saved:
    """Store a state with the item readings and the alerts that follow from it. A new bank is created."""
    model = current_bank(state).model
    if not lock_bank(connection, bank):
        connection.execute(banks.insert().values(bank=bank, model=model))
        connection.execute(states.insert().values(bank=bank, revision=0, state=""))
    revision = connection.scalars(
        states.update()
        .where(states.c.bank == bank)
        .values(revision=states.c.revision + 1)
        .returning(states.c.revision),
        {"state": analysis.dump(state)},
    ).one()
    h, probability = float(threshold(state, settings)), settings.disclosure.probability
    update_bank(connection, bank, model=model, batches=state.batches, h=h, probability=probability)
    now_standing = readings(state)
    connection.execute(items.delete().where(items.c.bank == bank))
    insert_columns(connection, items, vars(now_standing), bank=bank)
    holding = findings(state, settings)
    changes = reconcile(
        connection, bank, holding, kinds=_STEP_KINDS, batch=state.batches, now=now, reason=reason
    )
    return Saved(revision, now_standing, changes)


def commit_outcome(
    connection: Connection,
    bank: str,
    batch: Batch,
    outcome: Outcome,
    settings: AnalysisSettings,
    *,
    now: float,
    history_batches: int | None = None,
) -> Saved:
    """Store one step: its state and alerts, its summary and each item's point. Older history is dropped."""
    saved = save_state(connection, bank, outcome.state, settings, now=now)
    summary = outcome.summary
    add_to_bank(connection, bank, attempts=summary.attempts, responses=summary.responses)

    row = {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in asdict(summary).items()
    }
    row |= {
        "bank": bank,
        "analysed_at": now,
        "converged": bool(summary.converged),
        "rings": as_json(summary.rings),
    }
    if batch.finished_at is not None and len(batch):
        row["first_finished_at"] = float(batch.finished_at.min())
        row["last_finished_at"] = float(batch.finished_at.max())
    connection.execute(batches.insert(), row)

    curves = [curve.tobytes() for curve in np.asarray(outcome.points.curve, dtype="<f4")]
    points = vars(outcome.points) | {"curve": curves}
    insert_columns(connection, item_history, points, bank=bank, batch=summary.batch)
    if history_batches is not None and summary.batch > history_batches:
        old = item_history.c.batch <= summary.batch - history_batches
        connection.execute(item_history.delete().where(item_history.c.bank == bank, old))
    return saved
