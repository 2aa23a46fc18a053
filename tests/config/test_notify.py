import pytest
import yaml

from monitor.config.load import load
from monitor.model.errors import InputError

URL = "http://127.0.0.1:8080/hook"


@pytest.fixture
def receivers(tmp_path):
    def loaded(*notify):
        bank = {"name": "nursing", "items": "items.csv", "source": {"url": "sqlite:///delivery.db"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"banks": [bank], "notify": list(notify)}))
        return load(tmp_path / "config.yaml").notify

    return loaded


def test_receivers_are_named_by_type_and_pagers_default_to_critical(receivers):
    types = ["webhook", "alertmanager"]
    loaded = receivers(
        *({"type": each, "url": URL} for each in types), {"type": "pagerduty", "routing_key": "k"}
    )
    assert [(each.name, each.min_severity) for each in loaded] == [
        ("webhook", "info"),
        ("alertmanager", "critical"),
        ("pagerduty", "critical"),
    ]


@pytest.mark.parametrize(("kind", "key"), [("webhook", "url"), ("pagerduty", "routing_key")])
def test_unnamed_receivers_of_one_type_keep_their_names_in_any_order(receivers, kind, key):
    listed = [{"type": kind, key: f"{URL}/{n}"} for n in range(3)]
    names = [each.name for each in receivers(*listed)]
    assert len(set(names)) == 3
    assert [each.name for each in receivers(*listed[:0:-1])] == names[:0:-1]


def test_two_receivers_cannot_share_a_name(receivers):
    with pytest.raises(InputError, match="two receivers are named webhook"):
        receivers({"type": "webhook", "url": URL}, {"type": "slack", "url": URL, "name": "webhook"})


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"url": "hooks.example.org/SECRET"}, "url: expected an address"),
        ({"url": "file:///SECRET"}, "url: expected an address"),
        ({"url": "http://host:SECRET/"}, "url: expected an address"),
        ({"url": "http://[SECRET/"}, "url: expected an address"),
        ({"secret": " "}, "secret: expected one line"),
        ({"headers": {"X-Key": "SECRET\r\nHost: other"}}, "expected one line"),
        ({"headers": {"X Key": "SECRET"}}, "expected header names"),
        ({"min_severity": "high"}, "min_severity: expected 'info', 'warning' or 'critical'"),
        ({"type": "email"}, "'webhook', 'slack', 'pagerduty', 'alertmanager'"),
        ({"type": "pagerduty"}, "routing_key: is required"),
        ({"type": "alertmanager", "url": []}, "at least 1"),
    ],
)
def test_a_wrong_receiver_is_named_with_the_remedy_and_without_its_secret(receivers, wrong, said):
    with pytest.raises(InputError, match=r"line \d+: notify\[0\]") as error:
        receivers({"type": "webhook", "url": URL} | wrong)
    assert said in str(error.value)
    assert "SECRET" not in str(error.value)
