"""What the tests of `check` and `init` share."""

import numpy as np
import pytest

from monitor.simulation.banks import calibrated, rasch_bank, three_pl_bank
from monitor.simulation.programme import Programme
from monitor.simulation.rows import item_frame
from tests.sources import delivered


def simulate(make_bank, attempts):
    rng = np.random.default_rng(4)
    truth = make_bank(rng, 40)
    bank = calibrated(truth, rng, responses_per_item=1000)
    rows = delivered(Programme(truth, bank, test_length=15, batch_size=attempts), 1, rng)
    return item_frame(bank).drop("cov_ab", strict=False), rows


@pytest.fixture(scope="module")
def three_pl():
    return simulate(three_pl_bank, 2000)


@pytest.fixture(scope="module")
def rasch():
    return simulate(rasch_bank, 400)


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DELIVERY_URL", raising=False)
