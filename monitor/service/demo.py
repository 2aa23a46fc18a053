"""The demo's testing programme: a folder with an item file, a delivery database and a configuration."""

import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from monitor.model.errors import InputError
from monitor.simulation.banks import calibrated, rasch_bank
from monitor.simulation.programme import Group, Leak, Programme, Shift
from monitor.simulation.rows import item_frame, response_frame

BANK = "demo"
BATCHES = 30

_LEAKS = {4: 0.3, 7: 0.2, 10: 0.2, 13: 0.15, 16: 0.1}  # the share who know the item, by its first batch
_BATCH_SECONDS = 86400
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS responses (
        attempt_id TEXT, item_id TEXT, score INTEGER, finished_at REAL, seconds REAL, "group" TEXT
    );
    CREATE INDEX IF NOT EXISTS responses_finished_at ON responses (finished_at);
"""


class Demo:
    """A folder that an earlier demo with the same seed left is taken up where that one stopped."""

    def __init__(self, folder: Path, *, seed: int, listen: str) -> None:
        self.config_path, self._database, self._seed = folder / "config.yaml", folder / "delivery.db", seed
        heading = f"# Written by `catmon demo --seed {seed}`.\n"
        ours = self.config_path.is_file() and self.config_path.read_bytes().startswith(heading.encode())
        folder.mkdir(parents=True, exist_ok=True)
        if not ours and any(path.name != "lost+found" for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files; name a new or empty folder")
        self.programme = _programme(np.random.default_rng(seed))
        self.config_path.write_text(heading + yaml.safe_dump(_config(listen), sort_keys=False))
        item_frame(self.programme.bank).write_csv(folder / "items.csv")
        with closing(sqlite3.connect(self._database)) as connection:
            connection.executescript(_SCHEMA)
            attempts, first = connection.execute(
                "SELECT count(DISTINCT attempt_id), min(finished_at) FROM responses"
            ).fetchone()
        self.delivered: int = attempts // self.programme.batch_size
        self._start = first or time.time() - BATCHES * _BATCH_SECONDS

    def deliver(self) -> None:
        """Let the next batch of candidates sit the test. Each takes a day, and the last ends now."""
        number = self.delivered + 1
        batch = self.programme.batch(number, np.random.default_rng([self._seed, number])).batch
        times = self._start + _BATCH_SECONDS * (number - 1 + np.arange(len(batch)) / len(batch))
        rows = response_frame(replace(batch, finished_at=times)).rows()
        with closing(sqlite3.connect(self._database)) as connection, connection:
            connection.executemany("INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.delivered = number

    def planted(self) -> dict[str, tuple[str, int]]:
        """What was done to each item, and from which batch."""
        leaks = {
            leak.item_id: (f"leaked to {leak.share:.0%}", leak.first_batch) for leak in self.programme.leaks
        }
        return leaks | {
            shift.item_id: ("made harder" + (f" for {shift.group}" if shift.group else ""), shift.first_batch)
            for shift in self.programme.shifts
        }

    def score(self, alerts: Sequence[Mapping[Any, Any]]) -> list[dict[str, object]]:
        """What was planted beside what was found, and then every alert on anything else."""
        planted = self.planted()
        rows: list[dict[str, object]] = []
        for item_id in dict.fromkeys([*planted, *(alert["item_id"] for alert in alerts)]):
            what, first_batch = planted.get(item_id, ("nothing", None))
            found = ", ".join(f"{a['kind']} (batch {a['batch']})" for a in alerts if a["item_id"] == item_id)
            rows.append(
                {"item_id": item_id, "planted": what, "from_batch": first_batch, "found": found or "nothing"}
            )
        return rows


def _programme(rng: np.random.Generator) -> Programme:
    truth = rasch_bank(rng)
    # Thieves take the items that they are shown, so the faults go to items near the candidates' ability.
    often = [truth.item_id[item] for item in rng.permutation(np.flatnonzero(np.abs(truth.b - 0.3) < 0.6))]
    return Programme(
        truth,
        calibrated(truth, rng, responses_per_item=1000),
        timed=True,
        groups={"M": Group(0.6), "F": Group(0.4)},
        leaks=[Leak(often.pop(), first_batch, share) for first_batch, share in _LEAKS.items()],
        shifts=[Shift(often.pop(), 12, 0.8), Shift(often.pop(), 1, 0.7, group="F")],
    )


def _config(listen: str) -> dict[str, Any]:
    variables = {"token": "CATMON_TOKEN", "external_url": "CATMON_EXTERNAL_URL"}
    http = {key: f"${{{name}}}" for key, name in variables.items() if os.environ.get(name)}
    bank = {
        "name": BANK,
        "items": "items.csv",
        "scaling": 1.0,
        "source": {"url": "sqlite:///delivery.db", "poll": "0.1s", "settle": "0s"},
        "dif": {"every_batches": 10, "groups": [{"column": "group", "reference": "M"}]},
    }
    return {"http": {"listen": listen, **http}, "log": {"level": "error"}, "banks": [bank]}
