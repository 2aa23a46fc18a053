import json
from dataclasses import replace

import numpy as np
import pytest

from monitor.analysis.changes import rebaseline
from monitor.analysis.readings import readings
from monitor.analysis.state import dump, load
from monitor.simulation.programme import Leak, Shift
from tests.stepping import ITEM, OTHER, Monitoring, leaked, rescored, versioned

pytestmark = pytest.mark.filterwarnings("error")


def first(batch):
    return versioned(batch, "1")


def second(batch, attempts=slice(None)):
    return versioned(first(batch), "2", items=[ITEM], attempts=attempts)


def test_the_first_version_seen_is_the_one_in_the_file():
    run = Monitoring.of().run(1, first)
    assert len(run.state.item_id) == 60
    assert (run.reading(ITEM)["item_version"], run.reading(ITEM)["status"]) == ("1", "monitored")


@pytest.mark.parametrize("change", [-1.5, 1.5])
def test_a_reworded_item_alone_starts_a_new_baseline(change):
    run = Monitoring.of(shifts=[Shift(ITEM, 5, change)]).run(4, first).run(8, second)
    assert run.is_quiet()
    assert ITEM not in run.ever("drift_easier", "drift_harder")
    assert run.reading(ITEM)["item_version"] == "2"
    assert run.reading(ITEM)["b"] == pytest.approx(change, abs=0.3)
    assert np.isnan(readings(run.state).file_b).sum() == 1
    assert readings(run.state).responses.sum() == 12 * 500 * 15


def test_a_new_version_ends_the_old_ones_alerts():
    run = leaked()
    run.programme = replace(run.programme, leaks=())
    run.run(1, lambda batch: versioned(batch, "2", items=[ITEM]))
    assert not run.now("disclosed")
    assert not run.now("drift_easier")


def test_interleaved_versions_each_keep_their_own_baseline():
    def both(batch):
        halves = np.repeat(np.arange(len(batch)) % 2, 15)
        easier = rescored(batch, ITEM, lambda score: score | halves & (np.arange(len(score)) % 7 < 4))
        return second(easier, slice(1, None, 2))

    run = Monitoring.of().run(3, first).run(10, both)
    assert len(run.state.item_id) == 61
    assert run.outcomes[-1].points.item_id.count(ITEM) == 1
    assert run.reading(ITEM)["b"] < -0.7
    assert run.is_quiet()


def test_late_responses_to_the_old_version_leave_the_new_one_alone():
    run = Monitoring.of().run(2, first).run(4, second)
    before = run.reading(ITEM)
    run.run(1, lambda batch: second(batch, slice(20, None)))
    assert run.reading(ITEM)["item_version"] == "2"
    assert run.reading(ITEM)["se_b"] < before["se_b"]


@pytest.mark.parametrize(("current", "late"), [("2", "1"), ("v10", "v9"), ("2026-10-01", "2026-09-30")])
def test_an_older_version_that_turns_up_late_ends_no_alert(current, late):
    def named(batch):
        return versioned(batch, current)

    run = leaked().run(1, named)
    run.run(1, lambda batch: versioned(named(batch), late, items=[ITEM], attempts=slice(480, None)))
    assert set(run.now("disclosed")) == {ITEM}
    assert (run.reading(ITEM)["item_version"], run.reading(ITEM)["versions"]) == (current, 2)
    points = run.outcomes[-1].points
    assert points.cusum[points.item_id.index(ITEM)] == run.reading(ITEM)["cusum"]


def test_late_uploads_that_lead_a_batch_or_two_end_no_alert():
    run = leaked().run(1, lambda batch: versioned(batch, "2"))
    run.run(2, lambda batch: versioned(versioned(batch, "2"), "1", items=[ITEM]))
    run.state = load(dump(run.state))
    run.run(1, lambda batch: versioned(batch, "2"))
    run.run(2, lambda batch: versioned(versioned(batch, "2"), "1", items=[ITEM]))
    assert set(run.now("disclosed")) == {ITEM}


@pytest.mark.parametrize(
    ("before", "after"), [("30/09/2026", "01/10/2026"), ("1.25", "1.3"), ("8392", "1057")]
)
def test_a_new_version_that_seems_older_succeeds_by_use(before, after):
    def mended(batch):
        return versioned(versioned(batch, before), after, items=[ITEM])

    run = leaked().run(1, lambda batch: versioned(batch, before))
    run.programme = replace(run.programme, leaks=())
    run.run(3, mended)
    assert not run.now("disclosed")
    assert (run.reading(ITEM)["item_version"], run.reading(ITEM)["status"]) == (after, "monitored")


def test_a_new_version_ends_the_alerts_of_every_earlier_one():
    run = Monitoring.of(leaks=[Leak(ITEM, 9, 0.5)]).run(2, first).run(2, second).run(8, first)
    assert set(run.now("disclosed")) == {ITEM}
    run.run(1, lambda batch: versioned(first(batch), "3", items=[ITEM]))
    assert not run.now("disclosed")


def test_after_a_rollback_the_earlier_version_is_shown_and_the_withdrawn_ones_warning_ends():
    shifts = [Shift(ITEM, 6, 1.5), Shift(ITEM, 9, -1.5)]
    run = Monitoring.of(shifts=shifts).run(2, first).run(6, second).run(2, first)
    assert (run.reading(ITEM)["item_version"], ITEM in run.now("drift_harder")) == ("2", True)
    run.state = load(dump(run.state))
    run.run(1, first)
    assert (run.reading(ITEM)["item_version"], ITEM in run.now("drift_harder")) == ("1", False)
    assert run.run(8, first).is_quiet(but=[ITEM])
    assert not run.ever("disclosed")


def test_a_leak_after_a_rollback_is_paged_and_shown():
    run = Monitoring.of(leaks=[Leak(ITEM, 9, 0.5)]).run(2, first).run(2, second).run(8, first)
    assert run.reading(ITEM)["disclosure_probability"] > 0.9
    assert run.reading(ITEM)["onset_batch"] == run.now("disclosed")[ITEM].evidence["onset_batch"]


def test_a_rollback_keeps_the_evidence_against_the_version_that_returns():
    run = Monitoring.of(leaks=[Leak(ITEM, 8, 0.5)]).run(2, first).run(1, second)
    run.run(10, lambda batch: second(batch, slice(20)))
    paged = run.first["disclosed", ITEM]
    assert run.run(3, first).reading(ITEM)["item_version"] == "1"
    assert run.reading(ITEM)["disclosure_probability"] > 0.9
    assert run.reading(ITEM)["onset_batch"] <= paged


def test_a_disclosed_version_gives_way_to_an_earlier_one_only_after_a_decision():
    run = Monitoring.of(leaks=[Leak(ITEM, 7, 0.5)]).run(1, first).run(10, second)
    run.programme = replace(run.programme, leaks=())
    assert set(run.run(5, first).now("disclosed")) == {ITEM}
    assert run.reading(ITEM)["item_version"] == "2"
    run.state = rebaseline(run.state, [ITEM])
    assert run.run(1, first).reading(ITEM)["item_version"] == "1"


def test_late_uploads_that_look_like_a_rollback_hide_no_leak():
    run = Monitoring.of(leaks=[Leak(ITEM, 11, 0.5)]).run(1, first).run(6, second).run(3, first)
    assert run.reading(ITEM)["item_version"] == "1"
    assert set(run.run(4, second).now("disclosed")) == {ITEM}
    assert run.reading(ITEM)["disclosure_probability"] > 0.9


def test_a_withdrawn_version_can_be_released_again():
    run = Monitoring.of().run(2, first).run(2, second).run(3, first)
    assert run.reading(ITEM)["item_version"] == "1"
    assert run.run(3, second).reading(ITEM)["item_version"] == "2"
    assert run.run(5, second).is_quiet()


def test_two_versions_of_a_seldom_given_item_do_not_take_turns():
    run = Monitoring.of(batch_size=8, selection="random").run(10, first)
    shown = [
        run.run(1, lambda batch: second(batch, slice(0, None, 2))).reading(ITEM)["item_version"]
        for _ in range(150)
    ]
    assert shown == sorted(shown)
    assert shown[-1] == "2"


@pytest.mark.parametrize(("before", "after"), [("v9", "v10"), ("f3a9", "07bc"), ("final", "draft")])
def test_any_other_name_is_a_new_version(before, after):
    run = leaked().run(1, lambda batch: versioned(batch, before))
    run.run(1, lambda batch: versioned(versioned(batch, before), after, items=[ITEM]))
    assert not run.now("disclosed")
    assert run.reading(ITEM)["item_version"] == after


@pytest.mark.parametrize(
    "named",
    [slice(None), slice(250, None), slice(499, None), slice(1, None, 2)],
    ids=["between batches", "within a batch", "in its last attempt", "server by server"],
)
def test_a_source_that_starts_naming_versions_loses_no_evidence(named):
    run = leaked().run(2, lambda batch: versioned(batch, "1", attempts=named)).run(1, first)
    twin = leaked().run(3)
    assert set(run.now("disclosed")) == {ITEM}
    assert set(readings(run.state).item_version) == {"1"}
    np.testing.assert_array_equal(readings(run.state).cusum, readings(twin.state).cusum)


def test_a_source_that_stops_naming_versions_loses_no_evidence():
    run, twin = (Monitoring.of().run(2, first).run(2, second) for _ in range(2))
    np.testing.assert_array_equal(readings(run.run(2).state).b, readings(twin.run(2, second).state).b)


def test_a_source_that_names_only_revisions_gets_a_new_baseline_for_each():
    run = Monitoring.of().run(1).run(1, lambda batch: versioned(batch, "2", items=[ITEM]))
    run.run(1, lambda batch: versioned(batch, "2", items=[ITEM, OTHER]))
    assert run.state.item_id[60:] == (ITEM, OTHER)


def test_the_one_item_without_a_version_gets_a_new_baseline_with_its_first():
    run = Monitoring.of().run(2, lambda batch: versioned(first(batch), "", items=[ITEM])).run(1, first)
    assert run.state.item_id[60:] == (ITEM,)


@pytest.mark.parametrize("field", ["doubted", "returning"])
def test_a_stored_state_that_names_no_rival_versions_has_none(field):
    state = Monitoring.of().run(1, first).run(1, second).state
    stored = json.loads(dump(state))
    del stored["state"][field]
    assert dump(load(json.dumps(stored))) == dump(state)
