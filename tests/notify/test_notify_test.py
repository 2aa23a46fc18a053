import json
import subprocess
import sys

import pytest
import yaml

from tests.notify.standins import SECRET_PATH


@pytest.fixture
def notify_test(tmp_path):
    def run(receivers, *options):
        bank = {"name": "nursing", "items": "items.csv", "source": {"url": "sqlite:///delivery.db"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump({"banks": [bank], "notify": receivers}))
        command = [sys.executable, "-m", "monitor", "notify-test", "--format", "json", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_each_receiver_gets_a_marked_alert_and_its_resolve(notify_test, webhook, pagerduty, slack, tmp_path):
    done = notify_test([each.settings() for each in (webhook, pagerduty, slack)])
    assert done.returncode == 0, done.stderr
    assert [row["delivered"] for row in json.loads(done.stdout)] == [True] * 3
    assert [row["state"] for row in webhook.rows] == ["firing", "resolved"]
    assert all(request.json["test"] for request in webhook.taken)
    assert (len(pagerduty.pages), pagerduty.open, slack.violations) == (1, {}, [])
    assert "Nothing has leaked" in slack.texts[0]
    assert not (tmp_path / "catmon.db").exists()


def test_a_receiver_that_fails_is_named_and_the_others_are_still_tried(notify_test, webhook, slack):
    slack.always = 404
    done = notify_test([slack.settings(), webhook.settings()])
    assert done.returncode == 1
    assert [row["error"] for row in json.loads(done.stdout)] == ["HTTP 404 Not Found", None]
    assert SECRET_PATH not in done.stdout + done.stderr


def test_one_receiver_can_be_chosen_and_a_wrong_name_sends_nothing(notify_test, webhook, pagerduty):
    receivers = [webhook.settings(), pagerduty.settings()]
    done = notify_test(receivers, "--receiver", "pager")
    assert (done.returncode, webhook.requests) == (2, [])
    assert "expected one of webhook, pagerduty" in done.stderr
    assert notify_test(receivers, "--receiver", "webhook").returncode == 0
    assert (len(webhook.taken), pagerduty.requests) == (2, [])
