"""`catmon affected`."""

from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, BankOption, ConfigOption, Format, FormatOption
from monitor.cli.output import print_rows, say
from monitor.cli.stored import stored

app = typer.Typer()


@app.command(rich_help_panel="Evidence")
def affected(
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="The leaked items' ids.")],
    config: ConfigOption = DEFAULT_CONFIG,
    bank: BankOption = None,
    since_batch: Annotated[
        int | None, typer.Option(min=1, help="Start here, and not at each item's likely onset.")
    ] = None,
    min_probability: Annotated[
        float, typer.Option(min=0, max=1, help="Leave out attempts below this.")
    ] = 0.0,
    format: FormatOption = Format.table,
) -> None:
    """List the attempts that saw these items since they leaked, the likeliest foreknowledge first."""
    from monitor.config.load import load
    from monitor.service.affected import COLUMNS, affected_rows
    from monitor.store.listings import bank_of

    loaded = load(config)
    with stored(loaded) as engine:
        with engine.connect() as connection:
            [settings] = loaded.select(
                bank_of(connection, [each.name for each in loaded.select(bank)], items)
            )
        rows = affected_rows(engine, settings, list(dict.fromkeys(items)), since_batch=since_batch, say=say)
        kept = sorted(
            (row for row in rows if row["probability"] >= min_probability),
            key=lambda row: -row["probability"],
        )
    if format is not Format.json:
        kept = [row | {"items": " ".join(row["items"])} for row in kept]
    extra = [name for name in settings.columns if name not in COLUMNS]
    print_rows(
        kept, (*COLUMNS, *extra), format, brief=(*COLUMNS[1:-1], *extra), empty="No attempt saw these items."
    )
    caution = (
        "\nThese figures are grounds for review, and no proof of cheating: an able or lucky candidate"
        " also answers right, and quickly."
    )
    (print if format is Format.table else say)(caution)
