import json

import pytest
import yaml

from monitor.config.load import load
from monitor.simulation.rows import item_frame
from monitor.simulation.tuning import Choice, best
from tests.in_process import catmon
from tests.sources import configure
from tests.stepping import truth_of


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item_frame(truth_of(n=30)).write_csv("items.csv")
    return configure(tmp_path, scaling=1.0, batch_size=200, disclosure={"columns": ["centre"]})


def test_it_trades_false_alarms_for_delay_and_its_lines_load_as_configuration(config):
    trial = "--batch-size 200 --attempts 6000 --replications 2 --share 0.4 --length 10 --k 0.5 --h 0.5 --h 8"
    done = catmon("tune", *trial.split(), "--plot", "plot.svg", "--format", "json")
    low, high = (row for row in done.rows if row["alert"] == "drift_easier")
    assert low["false_alarms"] > 0.5 > 0.1 > high["false_alarms"]
    assert high["found"] > 0.5
    assert high["delay_attempts"] == pytest.approx(200 * high["delay_batches"])
    assert "<svg" in (config.parent / "plot.svg").read_text()

    pasted = yaml.safe_load(done.err[done.err.index("# Under") : done.err.index("Wrote")])
    config.write_text(json.dumps({"banks": [json.loads(config.read_text())["banks"][0] | pasted]}))
    [bank] = load(config).banks
    assert (bank.batch_size, bank.cusum.k, bank.cusum.h) == (200, 0.5, 8)
    assert bank.disclosure.probability in [row["probability"] for row in done.rows]
    assert bank.disclosure.columns == ("centre",)


def test_the_soonest_setting_within_the_budget_is_advised_or_else_the_closest():
    def choice(alert, size, false_alarms, delay):
        return Choice(alert, size, None, None, None, false_alarms, 1, delay, delay / size, 100, 10)

    pages = [choice("disclosed", *row) for row in [(100, 0.1, 1), (200, 0.004, 5), (100, 0, 9)]]
    warnings = [choice("drift_easier", *row) for row in [(100, 0, 1), (200, 0.3, 2), (200, 0.02, 7)]]
    assert best(pages + warnings, pages=0.005, warnings=0.01) == (pages[1], warnings[2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--plot plot.gif", "--plot"),
        ("--plot nowhere/plot.png", "a folder that exists"),
        ("--attempts 500", "10 batches of 400"),
        ("--length 31", "lower --length"),
        ("--bank other", "other"),
        ("--k nan", "--k"),
        ("--h inf", "--h"),
        ("--share nan", "--share"),
        ("--probability nan", "--probability"),
    ],
)
def test_bad_arguments_are_refused_before_any_simulation(config, arguments, message):
    done = catmon("tune", *arguments.split(), status=2)
    assert message in done.err
    assert "Runs of" not in done.err
