import csv

import numpy as np
import pytest

import monitor
from monitor.bank.load import read_item_file
from monitor.config.items import ItemSettings
from tests.in_process import catmon
from tests.savings import save, write

IDS = ["q10", "007", "7", "=1+1", "<script>", 'a "b", c', "Zoë", "-5"]
B = np.linspace(-1.5, 1.5, len(IDS))


@pytest.fixture
def scores():
    """The second half of the candidates is one SD abler."""
    rng = np.random.default_rng(3)
    ability = rng.normal(size=2000) + (np.arange(2000) >= 1000)
    return (rng.random((2000, len(IDS))) < 1 / (1 + np.exp(B - ability[:, None]))).astype(int)


def wide(folder, scores):
    rows = [[*map(str, row), "ab"[n >= 1000]] for n, row in enumerate(scores)]
    return save(folder, [[*IDS, "site"], *rows])


@pytest.mark.parametrize("format", ["csv", "json"])
@pytest.mark.parametrize("model", ["1pl", "2pl", "3pl"])
def test_the_printed_item_file_loads_back_unchanged(tmp_path, scores, model, format):
    path, options = wide(tmp_path, scores), ("--model", model, "--guessing", 0.05)
    printed = catmon("calibrate", path, *options, *(["--format", format] if format != "csv" else []))
    bank = read_item_file(ItemSettings(items=write(tmp_path, printed.out, f"items.{format}"))).bank
    exact = catmon("calibrate", path, *options, "--format", "json").rows
    assert (bank.model, list(bank.item_id)) == (model, IDS)
    for name in ("a", "b", "c", "se_b"):
        assert list(getattr(bank, name)) == [row[name] for row in exact]
    assert format == "json" or "\n'=1+1," in printed.out

    attempt, item = np.indices(scores.shape).reshape(2, -1)
    fit = monitor.calibrate(attempt, item, scores.ravel(), model=model, guessing=0.05)
    np.testing.assert_allclose(
        [bank.a, bank.b], [fit.a, fit.b], atol=2e-3
    )  # the items are summed in another order


def test_anchors_stay_fixed_and_groups_get_their_own_ability(tmp_path, scores):
    anchors = write(tmp_path, f"item_id,b\nq10,{B[0] + 5}\nZoë,{B[6] + 5}\n", "anchors.csv")
    done = catmon(
        "calibrate", wide(tmp_path, scores), "--anchors", anchors, "--group", "site", "--format", "json"
    )
    b = np.array([row["b"] for row in done.rows])
    np.testing.assert_allclose(b[[0, 6]], B[[0, 6]] + 5)
    np.testing.assert_allclose(b, B + 5, atol=0.25)  # about three standard errors
    means = [
        float(line.split("mean ")[1].split(",")[0]) for line in done.err.splitlines() if "of site" in line
    ]
    np.testing.assert_allclose(means, [5, 6], atol=0.25)


def test_a_miskeyed_item_is_named_and_one_that_everyone_gets_right_stays_finite(tmp_path, scores):
    scores[:, 3], scores[:, 4] = 1, 1 - scores[:, 4]
    done = catmon("calibrate", wide(tmp_path, scores))
    assert "item <script> is left out, with a = -" in done.err
    assert set(IDS) - set(read_item_file(ItemSettings(items=write(tmp_path, done.out))).bank.item_id) == {
        "<script>"
    }


def test_booklets_that_share_nothing_are_refused(tmp_path):
    path = write(tmp_path, "a,b,c,d\n" + "1,0,,\n0,1,,\n,,1,0\n,,0,1\n" * 5)
    assert "unlinked" in catmon("calibrate", path, status=2).err


def test_lsat_gives_the_published_estimates(data):
    published = list(csv.DictReader((data / "lsat/published_estimates.csv").read_text().splitlines()))[:5]
    rows = catmon("calibrate", data / "lsat/lsat6.csv", "--model", "2pl", "--format", "json").rows
    for name in "ab":
        np.testing.assert_allclose([r[name] for r in rows], [float(r[name]) for r in published], atol=0.01)
