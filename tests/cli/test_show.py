import subprocess
import sys

import pytest

from monitor.model.errors import InputError
from tests.sites import BANK, LEAKED, Site, leaking


def test_rows_have_the_fields_that_scripts_rely_on(tmp_path):
    site = Site(tmp_path, batch_size=200)
    site.add(*leaking(12)[:8])
    site.once()
    expected = {"bank": "nursing", "batches": 8, "attempts": 1600, "responses": 16000, "rejected_attempts": 0}
    assert expected.items() <= site.status().items()
    items = {row["item_id"]: row for row in site.rows("items")}
    assert (len(items), sum(row["responses"] for row in items.values())) == (len(BANK), 16000)
    assert {"bank", "a", "b", "cusum"} <= items[LEAKED].keys()
    assert items[LEAKED]["disclosure_probability"] > 0.9
    assert items[LEAKED]["known_share"] > 0.3
    assert items[LEAKED]["onset_batch"] in (2, 3, 4)
    (alert,) = site.rows("alerts", "--severity", "critical", "--state", "firing")
    assert (alert["bank"], alert["item_id"], alert["kind"]) == ("nursing", LEAKED, "disclosed")
    assert alert["batch"] >= 3
    assert site.catmon("items").stdout.splitlines()[1].split()[1] == LEAKED


@pytest.mark.parametrize("scaling", [1.0, 1.7])
def test_slopes_are_shown_in_the_metric_of_the_item_file(tmp_path, scaling):
    site = Site(tmp_path, batch_size=200, scaling=scaling)
    site.add(*leaking(12)[:1])
    site.once()
    assert {row["a"] for row in site.rows("items")} == {1.0}


def test_status_loads_none_of_the_heavy_libraries(tmp_path):
    site = Site(tmp_path)
    site.once()
    command = [sys.executable, "-X", "importtime", *site.command("status")[1:]]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "sqlalchemy" in imported
    assert not imported & {"numpy", "scipy", "polars", "alembic", "flask", "apscheduler"}


def test_commands_on_the_state_need_none_of_the_daemons_other_secrets(tmp_path):
    site = Site(tmp_path, batch_size=200)
    site.add(*leaking(12)[:8])
    site.once()
    site.bank["source"]["url"] = "${UNSET_DELIVERY_URL}"
    site.config["http"] = {"listen": "0.0.0.0:9877", "token": "${file:missing}"}
    site.config["notify"] = [{"type": "pagerduty", "routing_key": "${UNSET_KEY}"}]
    site.save()
    site.catmon("retire", LEAKED)
    site.catmon("rejected", "--retry")
    assert site.status()["batches"] == 8
    assert [row["item_id"] for row in site.rows("blocklist")] == [LEAKED]
    assert site.rows("items", LEAKED)[0]["status"] == "retired"
    assert "retired" in site.catmon("explain", LEAKED).stdout
    assert LEAKED in site.catmon("report", "-o", "-").stdout
    for command in (["check"], ["affected", LEAKED]):
        with pytest.raises(InputError, match=r"missing|is not set"):
            site.catmon(*command)
