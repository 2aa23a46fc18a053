"""What `catmon check` looks at. It changes nothing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl
from sqlalchemy.exc import SQLAlchemyError

from monitor.analysis.misreading import FEWEST_ATTEMPTS, FEWEST_ITEMS, SAMPLE, hold_against
from monitor.bank.load import Items
from monitor.config.database import as_url, describe_error, sqlite_path
from monitor.config.root import BankSettings, Config
from monitor.delivery.batching import cut_batches
from monitor.delivery.connection import SourceError
from monitor.delivery.indexes import missing_indexes
from monitor.delivery.items import configured_items
from monitor.delivery.rows import Checked
from monitor.delivery.source import Source
from monitor.model.batch import Batch, label_key
from monitor.model.errors import InputError, RunError
from monitor.sheets.sheet import listed, quoted
from monitor.store.database import NoStateError, open_for_reading

# An error is the user's to mend. A failure is a database that could not be asked.
Level = Literal["ok", "note", "warning", "error", "failure"]

_PERIODS = (3600, 86400, 8 * 86400, 64 * 86400, 512 * 86400, None)
_UNLISTED_SHARE = 0.25  # pretest items seldom take more of the responses


@dataclass(frozen=True)
class Remark:
    level: Level
    message: str


def check_state(config: Config) -> Remark:
    url = as_url(config.state.url)
    try:
        open_for_reading(config.state.url, timeout=config.state.timeout.total_seconds()).dispose()
    except NoStateError as error:
        path = sqlite_path(url)
        if path is not None and not path.parent.is_dir():
            return Remark("error", f"state.url: the folder {path.parent} does not exist; create it")
        return Remark("ok", str(error))
    except InputError as error:
        return Remark("error", str(error))
    except RunError as error:
        return Remark("warning", str(error))
    except SQLAlchemyError as error:
        return Remark("failure", f"the state database: {describe_error(error, url)}")
    return Remark("ok", "the state database can be read")


def check_bank(settings: BankSettings) -> Iterator[Remark]:
    """The items, the source, and the one against the other. A fault in one hides none in the other."""
    items = None
    try:
        items = configured_items(settings)
        first, *notes = items.describe()
        yield from (Remark("ok", first), *(Remark("note", note) for note in notes))
    except (InputError, SourceError) as error:
        yield _fault(error)
    try:
        yield from _check_source(settings, items)
    except (InputError, SourceError) as error:
        yield _fault(error)
    except SQLAlchemyError as error:
        yield Remark("failure", f"the source: {describe_error(error, as_url(settings.source.url))}")


def _check_fit(items: Items, batch: Batch) -> Iterator[Remark]:
    """The bank against responses: its ids, its D and its sign."""
    known = set(items.bank.item_id)
    counts = [
        (item, n) for item, n in zip(batch.item_id, batch.responses.counts, strict=True) if item not in known
    ]
    if counts:
        share = sum(n for _, n in counts) / len(batch.responses)
        yield Remark(
            "warning" if share > _UNLISTED_SHARE else "note",
            f"{share:.0%} of the responses are to ids that the items do not list, which take their "
            f"baseline from their own first responses: {listed(sorted({item for item, _ in counts}))}",
        )
    verdict = hold_against(items.bank, batch)
    if verdict.about_ids:
        yield Remark("error", verdict.about_ids)
    if verdict.about_values:
        # Slopes that were never multiplied by 1.7 are seldom too steep for that reason.
        in_doubt = verdict.reading == "steep" and items.scaling == 1
        yield Remark("warning" if in_doubt else "error", verdict.about_values)
    elif verdict.reading is None:
        yield Remark(
            "note", f"D and the sign are checked from {FEWEST_ATTEMPTS} attempts and {FEWEST_ITEMS} items up"
        )
    elif verdict.reading == "open_scaling":
        yield Remark("note", "the sign is right; the items are too few or too alike in difficulty to check D")
    else:
        yield Remark("ok", "the responses show no wrong D and no reversed sign")


def _fault(error: InputError | SourceError) -> Remark:
    is_down = isinstance(error, SourceError) and error.cause != "source_schema"
    return Remark("failure" if is_down else "error", str(error))


def _check_source(settings: BankSettings, items: Items | None) -> Iterator[Remark]:
    source = Source(settings.source, settings.columns)
    yield Remark("ok", f"the source has {', '.join(source.columns)}")
    indexes = missing_indexes(settings.source)
    if indexes is None:
        yield Remark(
            "note", "make sure that an index serves the source's finished_at, or each poll reads every row"
        )
    for statement in indexes or ():
        yield Remark("warning", f"missing index: each poll reads the whole table until you run {statement}")

    census = _recent(source)
    yield from _check_census(census)
    sample = census.filter(pl.col("reason").is_null()).tail(SAMPLE)
    cut = next(cut_batches(source, sample, size=SAMPLE, bank=items.bank if items else None), None)
    if cut is None:
        return
    yield from _check_rows(cut.checked, len(sample))
    if not cut.checked.wrong and len(cut.checked.batch.responses):
        yield from _check_groups(settings, cut.checked.batch)
        if items is not None:
            yield from _check_fit(items, cut.checked.batch)


def _recent(source: Source) -> pl.DataFrame:
    """The census of a period that holds the sample, so that a large source is not read whole."""
    newest = min(source.newest() or 0, time.time())
    for period in _PERIODS:
        census = source.attempts(None if period is None else newest - period)
        if len(census) >= SAMPLE:
            break
    return census


def _check_census(census: pl.DataFrame) -> Iterator[Remark]:
    if census.is_empty():
        yield Remark(
            "warning", "the source has no finished attempt yet, so the items could not be held against it"
        )
        return
    bad = census.drop_nulls("reason")
    if len(bad):
        level: Level = "error" if len(bad) == len(census) else "warning"
        yield Remark(level, f"{len(bad):,} of {len(census):,} attempts cannot be read: {bad[0, 'message']}")
    if future := census.filter(pl.col("finished_at") > time.time() + 600).height:
        yield Remark(
            "error" if future == len(census) and census["finished_at"].gt(1e11).all() else "warning",
            f"{future:,} attempts finish in the future, and wait until then; check source.timezone, and that "
            "times are seconds and not milliseconds",
        )


def _check_rows(checked: Checked, attempts: int) -> Iterator[Remark]:
    if checked.wrong:
        yield Remark("error", f"the bank would halt: {checked.wrong}")
        return
    batch, rejected = checked.batch, checked.rejected
    yield Remark("ok", f"read the latest {len(batch):,} attempts, with {len(batch.responses):,} responses")
    if checked.polytomous:
        yield Remark("note", f"polytomous items in the responses, left out: {listed(checked.polytomous)}")
    if len(rejected):
        first = rejected.row(0, named=True)
        yield Remark(
            "warning",
            f"{rejected['attempt_id'].n_unique():,} of {attempts:,} attempts would be set aside, such as "
            f"{quoted(first['attempt_id'])}: {first['message']}",
        )


def _check_groups(settings: BankSettings, batch: Batch) -> Iterator[Remark]:
    for group in settings.dif.groups if settings.dif else ():
        names = batch.columns[group.column].names
        if label_key(group.reference) not in map(label_key, names):
            yield Remark(
                "error" if len(batch) >= FEWEST_ATTEMPTS else "warning",
                f"dif: no recent attempt has the reference {quoted(group.reference)} in {group.column}; "
                f"its values are {listed(names) or 'all missing'}",
            )
