"""`catmon check`."""

from typing import TYPE_CHECKING

import typer

from monitor.cli.options import DEFAULT_CONFIG, BankOption, ConfigOption, Format, FormatOption
from monitor.cli.output import print_rows
from monitor.model.errors import InputError, RunError
from monitor.model.text import printable

if TYPE_CHECKING:
    from monitor.config.root import Config

app = typer.Typer()


@app.command(rich_help_panel="Get started")
def check(
    config: ConfigOption = DEFAULT_CONFIG, bank: BankOption = None, format: FormatOption = Format.table
) -> None:
    """Validate the configuration, the items and each source, and hold the items against recent responses."""
    from monitor.config.load import load

    report_checks(load(config), bank, format)


def report_checks(config: "Config", bank: str | None, format: Format) -> None:
    from monitor.service.check import check_bank, check_state

    remarks = [(None, check_state(config))] + [
        (settings.name, remark) for settings in config.select(bank) for remark in check_bank(settings)
    ]
    if format is Format.table:
        for name, remark in remarks:
            print(printable(f"{remark.level:<8} {f'{name}: ' if name else ''}{remark.message}"))
    else:
        print_rows(
            ({"bank": name, **vars(remark)} for name, remark in remarks), ("bank", "level", "message"), format
        )
    for level, kind in (("error", InputError), ("failure", RunError)):
        if faults := [remark.message for _, remark in remarks if remark.level == level]:
            raise kind(faults[0] + (f" (and {len(faults) - 1} more above)" if len(faults) > 1 else ""))
