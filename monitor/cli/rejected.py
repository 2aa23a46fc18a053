"""`catmon rejected`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, BankOption, ConfigOption, Format, FormatOption
from monitor.cli.output import print_rows, say
from monitor.cli.stored import read_rows, stored
from monitor.model.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Decisions")
def rejected(
    attempt: Annotated[
        list[str] | None, typer.Argument(metavar="[ATTEMPT]...", help="Only these attempts.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    bank: BankOption = None,
    retry: Annotated[bool, typer.Option("--retry", help="Have the next poll read them again.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """List the rows that were set aside, or take their attempts up again once they are mended."""
    if retry:
        _retry(attempt or None, config, bank)
        return
    from monitor.store.listings import listing
    from monitor.store.tables import core

    _, rows = read_rows(config, bank, lambda c, names: listing(c, core.rejected, names, attempt_id=attempt))
    for row in rows:
        if row["reason"] == "no_id" and not row["attempt_id"][0].isprintable():
            row["attempt_id"] = None  # the ledger's stand-in for an id
    columns = ("bank", "attempt_id", "item_id", "reason", "message", "finished_at", "at")
    print_rows(rows, columns, format, brief=columns[:6], empty="Nothing is set aside.")


def _retry(attempt_ids: list[str] | None, path: Path, bank: str | None) -> None:
    from monitor.config.load import load
    from monitor.store.decisions import retry

    config = load(path, state_only=True)
    with stored(config, write=True) as engine, engine.begin() as connection:
        count = sum(retry(connection, settings.name, attempt_ids) for settings in config.select(bank))
        if attempt_ids and count < len(set(attempt_ids)):
            raise InputError(
                "not all of these attempts are set aside; `catmon rejected` lists those that are"
            )
    say(f"{count:,} attempts will be read again at the next poll. Any that are still bad are set aside anew.")
