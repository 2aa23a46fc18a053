"""Results on stdout or in a file; messages and progress on stderr."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.cli.options import Format
from monitor.model.errors import InputError
from monitor.model.text import as_csv, printable

if TYPE_CHECKING:
    from rich.progress import Progress

_RICH_ROWS = 300  # Rich lays out about 2,000 rows a second; longer tables are padded plainly


def print_rows(
    rows: Iterable[Mapping[str, object]],
    columns: Sequence[str],
    format: Format,
    *,
    brief: Sequence[str] | None = None,
    empty: str = "Nothing to show.",
) -> None:
    """Print `columns` of each row. A table shows only the `brief` ones, if they are given."""
    shown = brief if brief and format is Format.table else columns
    plain = [{column: _plain(row.get(column)) for column in shown} for row in rows]
    if format is Format.json:
        sys.stdout.write("[" + ",\n ".join(map(json.dumps, plain)) + "]\n")
    elif format is Format.csv:
        sys.stdout.write(as_csv(plain, shown))
    elif plain:
        _print_table(plain, shown)
    else:
        say(empty)


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(message), file=sys.stderr)


def complain(message: str) -> None:
    say(f"error: {message}")


def progress() -> "Progress":
    """A progress bar on stderr, shown only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _plain(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else " ".join(printable(str(value)).splitlines())


def _print_table(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> None:
    numeric = [any(type(row[column]) in (int, float) for row in rows) for column in columns]
    cells = [[_text(row[column]) for column in columns] for row in rows]
    if len(rows) > _RICH_ROWS or not sys.stdout.isatty():
        lines = [list(columns), *cells]
        pads = [
            f"{{:{'>' if right else '<'}{max(map(len, texts))}}}"
            for right, texts in zip(numeric, zip(*lines, strict=True), strict=True)
        ]
        template = "  ".join(pads)
        sys.stdout.writelines(template.format(*line).rstrip() + "\n" for line in lines)
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, right in zip(columns, numeric, strict=True):
        table.add_column(column, justify="right" if right else "left", overflow="fold")
    for line in cells:
        table.add_row(*line)
    Console(markup=False, emoji=False, highlight=False).print(table)


def write_file(path: Path, text: str, *, mode: int = 0o666) -> None:
    """`mode` is that of a new file."""
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}")


def write_report(path: Path, html: str) -> None:
    """A new file is not for all to read, since it names leaked items. Only HTML is ever overwritten."""
    if os.path.isfile(path) and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path} exists and is not an HTML file; give the report another name")
    write_file(path, html, mode=0o660)
