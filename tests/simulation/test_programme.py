from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from monitor.simulation import banks, trials
from monitor.simulation.adaptive import AdaptiveTest
from monitor.simulation.programme import Group, Leak, Programme, Shift
from tests.stepping import ITEM, OTHER, truth_of

BANK = truth_of("2pl")


def give(bank=BANK, candidates=100, **design):
    rng = np.random.default_rng(0)
    ability = rng.normal(size=candidates)
    return AdaptiveTest(bank, **design).give(
        candidates, lambda item: banks.answer(bank, item, ability, rng), rng
    )


def information(theta):
    p = expit(BANK.a * (theta - BANK.b))
    return BANK.a**2 * p * (1 - p)


def eap(items, scores):
    theta = np.linspace(-7, 7, 281)
    p = expit(BANK.a[items] * (theta[:, None] - BANK.b[items]))
    weight = np.where(scores, p, 1 - p).prod(axis=1) * np.exp(-(theta**2) / 2)
    return weight @ theta / weight.sum()


def wle(items, scores):
    def warms_equation(theta):
        a, each = BANK.a[items], information(theta)[items]
        p = expit(a * (theta - BANK.b[items]))
        return a @ (scores - p) + (a * each) @ (1 - 2 * p) / (2 * each.sum())

    return brentq(warms_equation, -9, 9)


@pytest.mark.parametrize(("scoring", "estimate"), [("eap", eap), ("wle", wle)])
def test_the_next_item_is_the_most_informative_at_the_estimate(scoring, estimate):
    for items, scores in zip(*give(length=7, best_of=1, scoring=scoring), strict=True):
        offered = information(estimate(items[:6], scores[:6]))
        assert offered[items[6]] > 0.99 * np.delete(offered, items[:6]).max()


def test_the_first_item_is_drawn_evenly_from_the_best_few():
    counts = np.bincount(give(candidates=4000, length=1, best_of=4)[0][:, 0], minlength=60)
    assert set(np.flatnonzero(counts)) == set(np.argsort(-information(0))[:4])
    np.testing.assert_allclose(counts[counts > 0], 1000, atol=120)


@pytest.mark.parametrize("selection", ["information", "random"])
def test_a_test_as_long_as_the_bank_gives_each_item_once(selection):
    items, _ = give(length=60, best_of=100, selection=selection)
    assert (np.sort(items) == np.arange(60)).all()


def test_random_selection_exposes_items_evenly():
    items, _ = give(candidates=6000, length=10, selection="random")
    np.testing.assert_allclose(np.bincount(items.ravel()), 1000, atol=130)


def whole_form(number, **design):
    """The simulated batch, and a way to see any of its values per response as attempts x items."""
    simulated = Programme(BANK, BANK, 60, 2000, **design).batch(number, np.random.default_rng(0))
    order = np.argsort(simulated.batch.responses.item.reshape(2000, 60))
    return simulated, lambda values: np.take_along_axis(values.reshape(2000, 60), order, axis=1)


@pytest.mark.parametrize(("number", "share"), [(2, 0), (3, 0.2), (4, 0.4), (9, 0.4)])
def test_a_leak_grows_from_its_first_batch(number, share):
    simulated, table = whole_form(number, leaks=[Leak(ITEM, 3, 0.4, ramp=2)])
    assert (
        table(simulated.known)[:, 30].sum() == simulated.known.sum() == pytest.approx(2000 * share, rel=0.2)
    )


def test_a_ring_knows_the_same_items_and_answers_them_right_in_half_the_time():
    simulated, table = whole_form(
        1, leaks=[Leak(item, 1, 0.3, ring=True) for item in (ITEM, OTHER)], timed=True
    )
    knew, time = table(simulated.known)[:, 30], np.log(table(simulated.batch.seconds)[:, 30])
    np.testing.assert_array_equal(knew, table(simulated.known)[:, 25])
    assert simulated.batch.responses.score[simulated.known].all()
    assert time[knew].mean() - time[~knew].mean() == pytest.approx(np.log(0.5), abs=0.1)


def test_a_shift_reaches_its_group_alone():
    groups = {"x": Group(0.5), "y": Group(0.5, -1.0)}
    simulated, table = whole_form(1, shifts=[Shift(ITEM, 1, 1.0, "y")], groups=groups)
    group = simulated.batch.columns["group"].codes
    expected = expit(BANK.a[30] * (simulated.ability - BANK.b[30] - group))
    residual = table(simulated.batch.responses.score)[:, 30] - expected
    np.testing.assert_allclose(np.bincount(group, residual) / 1000, 0, atol=0.05)
    assert np.diff(np.bincount(group, simulated.ability) / np.bincount(group)) == pytest.approx(-1, abs=0.2)


def test_booklets_form_a_ring_in_which_each_item_is_given_twice():
    attempt, item, _ = banks.booklets(truth_of(n=150), np.random.default_rng(0), per_booklet=10)
    assert set(np.bincount(item)) == {20}
    assert set(np.bincount(attempt)) == {50}


def test_delays_count_the_first_batch_cap_a_miss_and_leave_out_early_alarms():
    truth = trials.Truth(np.array([5, 5, 5, 5, 5, 0]), np.zeros(6), np.ones(6, bool))
    first, among = np.array([5, 9, 0, 90, 2, 7]), np.ones(6, bool)
    assert trials.delays(first, truth, among, patience=30).tolist() == [1, 5, 31, 31]
    assert not len(trials.delays(first, replace(truth, rated=~among), among, patience=30))
