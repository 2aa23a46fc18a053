import pytest

from monitor.model.errors import InputError
from monitor.service import poller
from tests.sites import BANK, LEAKED, Site, leaking


@pytest.fixture
def site(tmp_path, state_url):
    site = Site(tmp_path, state=state_url, batch_size=200)
    site.add(*leaking(12)[:8])
    site.once()
    return site


def disclosed(site):
    return [(row["item_id"], row["state"]) for row in site.rows("alerts", "--kind", "disclosed")]


def blocked(site):
    return [(row["item_id"], row["reason"]) for row in site.rows("blocklist")]


def test_an_alert_is_acknowledged_retired_and_put_back_with_an_audit_trail(site):
    assert disclosed(site) == [(LEAKED, "firing")]
    site.catmon("ack", LEAKED, "--note", "looking", "--by", "on call")
    site.add(leaking(12)[8])
    site.once()
    assert (disclosed(site), blocked(site)) == ([(LEAKED, "acknowledged")], [(LEAKED, "disclosed")])

    site.catmon("retire", LEAKED, "--note", "=found online", "--by", "on call")
    assert {row["state"] for row in site.rows("alerts", LEAKED)} == {"resolved"}
    site.add(*leaking(12)[9:])
    site.once()
    assert (disclosed(site), blocked(site)) == ([(LEAKED, "resolved")], [(LEAKED, "retired")])

    site.catmon("rebaseline", LEAKED, "--by", "lead")
    assert blocked(site) == []
    assert [(row["action"], row["who"], row["batch"], row["note"]) for row in site.rows("decisions")] == [
        ("ack", "on call", 8, "looking"),
        ("retire", "on call", 9, "=found online"),
        ("rebaseline", "lead", 12, ""),
    ]
    assert ",'=found online" in site.catmon("decisions", "--format", "csv").stdout


def test_a_decision_taken_while_a_batch_is_analysed_is_not_overwritten(site, monkeypatch):
    step, interruptions = poller.step, [("retire", LEAKED)]

    def interrupted(*arguments):
        while interruptions:
            site.catmon(*interruptions.pop())
        return step(*arguments)

    monkeypatch.setattr(poller, "step", interrupted)
    site.add(leaking(12)[8])
    assert site.counted()[:2] == (9, 1800)
    assert (disclosed(site), blocked(site)) == ([(LEAKED, "resolved")], [(LEAKED, "retired")])


def test_an_unknown_or_ambiguous_item_records_nothing(tmp_path):
    site = Site(tmp_path)
    site.config["banks"].append(site.bank | {"name": "second"})
    site.save()
    for command in (["retire", LEAKED], ["blocklist"]):
        with pytest.raises(InputError, match="no state yet"):
            site.catmon(*command)
    site.once()
    with pytest.raises(InputError, match='no item "typo"'):
        site.catmon("retire", BANK.item_id[0], "typo", "--bank", "second")
    with pytest.raises(InputError, match="name one with --bank"):
        site.catmon("retire", LEAKED)
    assert site.rows("decisions") == []
