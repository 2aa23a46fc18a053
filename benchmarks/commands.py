"""Each command from its start to its exit, on a small and a large bank. On Linux.

python -m benchmarks.commands
"""

import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.daemon import DIF, deliver, make_site, programme, timed
from monitor.simulation.banks import three_pl_bank
from monitor.simulation.programme import Leak

FILE = "responses.csv --items items.csv"
COMMANDS = (
    "--help",
    "check",
    "run --once",
    "status",
    "items",
    "alerts",
    "blocklist",
    "explain {item}",
    "report",
    "affected {item}",
    "ack {item}",
    "retire {item}",
    "calibrate responses.csv --model {model}",
    f"dif {FILE} --group group --reference M",
    f"replay {FILE} --batch-size {{size}}",
    "simulate --items items.csv --batch-size {size} --batches {batches} --length {length}",
)


def small():
    test = programme(seed=8)
    item = test.truth.item_id[np.abs(test.truth.b).argmin()]
    return replace(test, leaks=[Leak(item, 5, 0.3)]), 10


def large():
    truth = three_pl_bank(np.random.default_rng(8), 10_000)
    bank = replace(truth, se_a=truth.se_a + 0.1, se_b=truth.se_b + 0.1)
    design = {"test_length": 60, "batch_size": 20_000, "selection": "random"}
    return replace(programme(), truth=truth, bank=bank, leaks=[Leak(truth.item_id[0], 2, 0.6)], **design), 3


def measure(folder, test, batches):
    site = make_site(folder, test, dif=DIF | {"every_batches": batches})
    deliver(site, test, range(1, batches + 1))
    with site.source.connect() as connection:
        pl.read_database("SELECT * FROM responses", connection).write_csv(folder / "responses.csv")
    values = {"item": test.leaks[0].item_id, "model": test.bank.model, "batches": batches}
    values |= {"size": test.batch_size, "length": test.test_length}
    for command in COMMANDS:
        yield timed([sys.executable, "-m", "monitor", *shlex.split(command.format(**values))], cwd=folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        columns = [list(measure(Path(scratch, case.__name__), *case())) for case in (small, large)]
    print("| command | small | large |\n|---|--:|--:|")
    for command, *figures in zip(COMMANDS, *columns, strict=True):
        cells = " | ".join(f"{seconds:.2f} s, {megabytes:,.0f} MB" for seconds, megabytes in figures)
        print(f"| `{command.split()[0]}` | {cells} |")
