import numpy as np
import polars as pl
import pytest

from monitor.simulation.banks import calibrated, rasch_bank, three_pl_bank
from monitor.simulation.programme import Group, Leak, Programme, Shift
from monitor.simulation.rows import item_frame
from tests.in_process import catmon
from tests.sources import configure, delivered, sqlite_source

FIELDS = ("bank", "item_id", "kind", "severity", "state", "batch", "summary")


def busiest(bank, count):
    return [bank.item_id[n] for n in np.argsort(np.abs(bank.b - 0.6))[:count]]


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    """Six and a half batches in shuffled rows, with two leaks, DIF, an unlisted item and a bad row."""
    folder, rng = tmp_path_factory.mktemp("exam"), np.random.default_rng(1)
    truth = rasch_bank(rng, 40)
    bank = calibrated(truth, rng, responses_per_item=1000)
    early, late, unfair, unlisted = busiest(truth, 4)
    programme = Programme(
        truth,
        bank,
        test_length=15,
        batch_size=400,
        timed=True,
        leaks=[Leak(early, 5, 0.5), Leak(late, 7, 0.95)],
        shifts=[Shift(unfair, 1, 1.5, group="F")],
        groups={"M": Group(0.5), "F": Group(0.5)},
    )
    rows = delivered(programme, 7, rng).head(2600 * 15)
    rows[100, "score"] = 7
    rows = rows.sample(fraction=1, shuffle=True, seed=1)
    rows.write_csv(folder / "main.csv")
    item_frame(bank).filter(pl.col("item_id") != unlisted).write_csv(folder / "items.csv")
    sqlite_source(folder / "delivery.db", rows)
    dif = {"every_batches": 3, "groups": [{"column": "group", "reference": "M"}]}
    configure(folder, batch_size=400, dif=dif)
    return folder, early, late, unfair


def alerts(done):
    return sorted(([row[name] for name in FIELDS] for row in done.rows), key=str)


def test_replay_gives_the_daemon_s_alerts_the_last_partial_batch_included(exam):
    folder, early, late, unfair = exam
    config = folder / "config.yaml"
    replayed = catmon("replay", folder / "main.csv", "-c", config, "--format", "json")
    assert not (folder / "catmon.db").exists()
    assert "set aside 1 attempt with 1 bad row" in replayed.err
    found = {(row["item_id"], row["kind"]): row["batch"] for row in replayed.rows}
    assert found[late, "disclosed"] == 7
    assert {(early, "disclosed"), (unfair, "dif")} <= found.keys()

    catmon("run", "--once", "-c", config)
    assert alerts(catmon("alerts", "-c", config, "--format", "json")) == alerts(replayed)
    options = [
        "--batch-size",
        "400",
        "--group",
        "group",
        "--reference",
        "M",
        "--every-batches",
        "3",
        "--format",
        "json",
    ]
    assert alerts(catmon("replay", folder / "main.csv", "--items", folder / "items.csv", *options)) == alerts(
        replayed
    )


def test_without_items_the_first_batches_calibrate_and_the_report_shows_the_leak(exam, tmp_path):
    folder, early, late, _ = exam
    done = catmon(
        "replay",
        folder / "main.csv",
        "--batch-size",
        400,
        "--report",
        tmp_path / "r.html",
        "--format",
        "json",
    )
    assert "watching starts at batch 4" in done.err
    assert {row["item_id"]: row["batch"] >= 5 for row in done.rows if row["kind"] == "disclosed"} == {
        early: True,
        late: True,
    }
    html = (tmp_path / "r.html").read_text()
    assert early in html
    assert "score is &#34;7&#34;" in html
    assert [path.name for path in tmp_path.iterdir()] == ["r.html"]


def test_the_two_metrics_give_the_same_alerts_and_a_wrong_one_is_named(tmp_path):
    rng = np.random.default_rng(2)
    bank = three_pl_bank(rng, 30)
    programme = Programme(
        bank, bank, test_length=15, batch_size=800, leaks=[Leak(busiest(bank, 1)[0], 3, 0.8)]
    )
    delivered(programme, 4, rng).write_parquet(tmp_path / "r.parquet")
    items = item_frame(bank).select("item_id", "a", "b", "c")
    items.write_csv(tmp_path / "logistic.csv")
    items.with_columns(pl.col("a") / 1.7).write_csv(tmp_path / "normal.csv")

    def replay(name, *options):
        return catmon(
            "replay", tmp_path / "r.parquet", "--items", tmp_path / name, "--format", "json", *options
        )

    logistic = replay("logistic.csv")
    assert "disclosed" in logistic.out
    assert "warning:" not in logistic.err
    assert alerts(replay("normal.csv", "--scaling", 1.7)) == alerts(logistic)
    assert "warning: wrong D" in replay("normal.csv").err


def test_a_file_that_is_sorted_by_score_is_named_and_can_be_shuffled(data):
    folder = data / "credential"
    command = (
        "replay",
        folder / "scores_wide.csv",
        "--seconds",
        folder / "seconds_wide.csv",
        "--batch-size",
        200,
    )
    assert "sorted by score" in catmon(*command).err
    joined = ("--attempts", folder / "candidates.csv", "--group", "Country", "--reference", "USA")
    shuffled = catmon(*command, *joined, "--shuffle", "--format", "json")
    assert "warning" not in shuffled.err
    assert "No DIF check" not in shuffled.err
    assert "disclosed" not in shuffled.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--batch-size 0", "--batch-size"),
        ("--batch-size 5000", "leaves none of the 2,599 to watch"),
        ("--scaling 2", "expected 1.0 or 1.7"),
        ("--group group", "one --reference for each --group"),
        ("--group site --reference A", "there is no column site"),
        ("--column EID", "expected two names"),
        ("--report absent/r.html", "there is no folder absent"),
        ("--h -1", "--h"),
    ],
)
def test_bad_usage_is_named(exam, options, message):
    assert message in catmon("replay", exam[0] / "main.csv", *options.split(), status=2).err
