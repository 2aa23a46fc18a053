import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sqlalchemy import BigInteger, Column, MetaData, Table, Text, create_engine

from monitor.simulation.banks import rasch_bank
from monitor.simulation.programme import Group, Programme, Shift
from monitor.simulation.rows import item_frame, response_frame
from tests.dif_data import BY_GROUP

START = 1_700_000_000


def catmon(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "monitor", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def dif_alerts(output):
    return [
        (row["item_id"], row["batch"], row["state"]) for row in json.loads(output) if row["kind"] == "dif"
    ]


@pytest.mark.parametrize(("schedule", "first_check"), [({"every_batches": 2}, 2), ({"cron": "0 3 1 1 *"}, 4)])
def test_run_once_raises_the_dif_alerts_of_a_replay(tmp_path, schedule, first_check):
    rng = np.random.default_rng(3)
    bank = rasch_bank(rng, 30)
    item = bank.item_id[np.abs(bank.b).argmin()]
    groups = {"R": Group(0.6), "F": Group(0.4, -0.5)}
    programme = Programme(bank, bank, 12, 2000, shifts=[Shift(item, 1, 1.5, "F")], groups=groups)
    rows = response_frame(programme.batch(1, rng).batch).with_columns(
        finished_at=START + pl.int_range(pl.len()) // 12
    )
    rows.write_csv(tmp_path / "responses.csv")
    item_frame(bank).write_csv(tmp_path / "items.csv")
    columns = (Column(name, BigInteger if kind.is_integer() else Text) for name, kind in rows.schema.items())
    table, engine = (
        Table("responses", MetaData(), *columns),
        create_engine(f"sqlite:///{tmp_path}/delivery.db"),
    )
    with engine.begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), rows.to_dicts())
    engine.dispose()
    source = {"url": "sqlite:///delivery.db", "table": "responses"}
    settings = {"name": "b", "items": "items.csv", "batch_size": 500, "source": source}
    (tmp_path / "config.yaml").write_text(
        json.dumps({"banks": [settings | {"dif": {"groups": BY_GROUP} | schedule}]})
    )

    catmon(tmp_path, "run", "--once")
    catmon(tmp_path, "run", "--once")
    stored = dif_alerts(catmon(tmp_path, "alerts", "--format", "json"))
    replayed = dif_alerts(
        catmon(tmp_path, "replay", "responses.csv", "-c", "config.yaml", "--format", "json")
    )
    assert stored == replayed == [(item, first_check, "firing")]
