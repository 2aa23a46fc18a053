import numpy as np
import polars as pl
import pytest

from monitor.simulation.banks import rasch_bank
from monitor.simulation.programme import Group, Programme, Shift
from monitor.simulation.rows import item_frame, response_frame
from tests.dif_data import BY_GROUP
from tests.in_process import catmon
from tests.sources import START, configure, sqlite_source


def dif_alerts(*command):
    rows = catmon(*command, "--format", "json").rows
    return [(row["item_id"], row["batch"], row["state"]) for row in rows if row["kind"] == "dif"]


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
    sqlite_source(tmp_path / "delivery.db", rows)
    config = configure(tmp_path, batch_size=500, dif={"groups": BY_GROUP} | schedule)

    for _ in range(2):
        catmon("run", "--once", "-c", config)
    stored = dif_alerts("alerts", "-c", config)
    replayed = dif_alerts("replay", tmp_path / "responses.csv", "-c", config)
    assert stored == replayed == [(item, first_check, "firing")]
