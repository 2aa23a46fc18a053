"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


DEFAULT_CONFIG = Path("config.yaml")

ConfigOption = Annotated[Path, typer.Option("--config", "-c", help="The configuration file.")]
FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print the rows.")
]
BankOption = Annotated[str | None, typer.Option("--bank", help="Only this bank.")]


ItemsArgument = Annotated[list[str] | None, typer.Argument(metavar="[ITEM]...", help="Only these items.")]
