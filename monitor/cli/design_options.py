"""The options that describe a simulated test."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.model import limits
from monitor.model.errors import InputError

if TYPE_CHECKING:
    from monitor.model.bank import Bank

_MOST_CELLS = 2 * 10**9  # the simulator keeps a byte for each attempt and item of a batch
_MOST_RESPONSES = 5 * 10**7


class Scoring(StrEnum):
    eap = "eap"
    wle = "wle"


class Selection(StrEnum):
    information = "information"
    random = "random"


def design_option(help: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="The test", **options)


BestOfOption = Annotated[
    int, design_option("Draw each item from this many most informative; 1 is the best alone.", min=1)
]
ScoringOption = Annotated[Scoring, design_option("How ability is estimated during the test.")]
SelectionOption = Annotated[Selection, design_option("`random` gives all items equally often.")]
TimedOption = Annotated[
    bool, design_option("With response times; those who know an item take half as long.", "--timed")
]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def check_design(bank: "Bank", *, length: int, batch_size: int) -> None:
    if length > limits.ITEMS_PER_ATTEMPT:
        raise InputError(f"--length is {length:,}; the limit is {limits.ITEMS_PER_ATTEMPT:,}")
    if batch_size * len(bank) > _MOST_CELLS or batch_size * length > _MOST_RESPONSES:
        raise InputError(f"a batch of {batch_size:,} such tests is too large to simulate; lower --batch-size")
    if length > len(bank):
        raise InputError(f"a test of {length} items needs a larger bank than {len(bank)}; lower --length")
