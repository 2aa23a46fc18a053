"""What `catmon init` works out from a database."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl
from sqlalchemy.exc import SQLAlchemyError

from monitor.bank.write import COLUMNS, item_rows
from monitor.config.database import describe_error
from monitor.config.source import SourceSettings
from monitor.delivery.batching import cut_batches
from monitor.delivery.connection import source_engine
from monitor.delivery.discovery import Found, discover
from monitor.delivery.source import Source
from monitor.model.errors import InputError, RunError
from monitor.model.kinds import Model
from monitor.model.text import as_csv
from monitor.service.first_bank import first_bank

FEWEST_ATTEMPTS, _MOST_ATTEMPTS = 100, 5_000


@dataclass(frozen=True)
class FirstItems:
    text: str  # of the item file
    attempts: int
    since: datetime  # monitoring starts here, so that no response is compared with itself


def look_at(settings: SourceSettings, *, table: str | None, preset: str | None) -> Found:
    engine = source_engine(settings)
    try:
        with engine.connect() as connection:
            return discover(connection, table=table, preset=preset)
    except SQLAlchemyError as error:
        raise RunError(f"the database: {describe_error(error, engine.url)}") from None


def calibrate_first(settings: SourceSettings, model: Model | None) -> FirstItems | None:
    """Items from the earliest attempts: half of all, up to a few thousand. None if there are too few."""
    source = Source(settings)
    census = source.attempts().filter(pl.col("reason").is_null())
    if len(census) < 2 * FEWEST_ATTEMPTS:
        return None
    since = math.floor(census[min(len(census) // 2, _MOST_ATTEMPTS) - 1, "finished_at"]) + 1
    earliest = census.filter(pl.col("finished_at") < since)
    checked = next(cut_batches(source, earliest, size=len(earliest), bank=None)).checked
    if checked.wrong:
        raise InputError(f"the responses cannot be calibrated: {checked.wrong}")
    bank, responses = first_bank(checked.batch, model)
    text = as_csv(item_rows(bank, responses), COLUMNS)
    return FirstItems(text, len(checked.batch), datetime.fromtimestamp(since, UTC))
