from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from monitor.config.dif import DifSettings

GROUPS = [{"column": "gender", "reference": "M"}]


@pytest.mark.parametrize(
    ("cron", "zone", "expected"),
    [
        ("0 3 * * 0", "UTC", ["Sun 04 03", "Sun 11 03"]),
        ("0 3 * * 7", "UTC", ["Sun 04 03", "Sun 11 03"]),
        ("0 3 * * 1-5", "UTC", ["Fri 02 03", "Mon 05 03"]),
        ("0 3 * * SAT-SUN", "UTC", ["Sat 03 03", "Sun 04 03", "Sat 10 03"]),
        ("0 3 * * sun-sun", "UTC", ["Sun 04 03", "Sun 11 03"]),
        ("0 3 * * */3", "UTC", ["Sat 03 03", "Sun 04 03", "Wed 07 03"]),
        ("0 3 2 * mon", "UTC", ["Fri 02 03", "Mon 05 03"]),
        ("0 3 * * *", "Europe/Oslo", ["Fri 02 02", "Sat 03 02"]),
    ],
)
def test_cron_means_what_it_does_in_a_crontab(cron, zone, expected):
    settings = DifSettings(groups=GROUPS, cron=cron, timezone=zone)
    time = datetime(2026, 1, 1, 12, tzinfo=UTC).timestamp()
    for text in expected:
        time = settings.next_time(time)
        assert datetime.fromtimestamp(time, UTC).strftime("%a %d %H") == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cron": "daily"}, "five fields"),
        ({"cron": "61 * * * *"}, "cron"),
        ({"cron": "0 0 * * 8"}, "names no weekdays"),
        ({"cron": "0 0 31 2 *"}, "never comes"),
        ({"cron": "0 0 * * *", "every_batches": 3}, "not both"),
        ({"timezone": "Mars/Olympus"}, "time zone"),
        ({"groups": []}, "at least 1"),
        ({"groups": GROUPS * 2}, "listed twice"),
        ({"groups": [{"column": "esl", "reference": False}]}, "quotes"),
        ({"groups": [{"column": "esl", "reference": " "}]}, "reference group"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(options, message):
    with pytest.raises(ValidationError, match=message):
        DifSettings(**{"groups": GROUPS} | options)


def test_the_default_window_skips_no_batch():
    assert DifSettings(groups=GROUPS).window == 30
    assert DifSettings(groups=GROUPS, every_batches=50).window == 50
