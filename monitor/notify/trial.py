"""A made-up incident, sent straight to a receiver to try it."""

import time

from monitor.notify.channel import Channel
from monitor.notify.message import Alert, Message, Update, new_key
from monitor.notify.post import Failure, open_client

BANK = "catmon-notify-test"
# Alertmanager drops an alert that is resolved within its `group_wait`, so it is told to end this one later.
LINGER_SECONDS = 120


def try_channel(channel: Channel, *, hold: float) -> Failure | None:
    """Fire a critical incident, and resolve it `hold` seconds later."""
    now = time.time()
    firing = Alert(
        id=0,
        bank=BANK,
        item_id="TEST",
        kind="disclosed",
        detail="",
        severity="critical",
        state="firing",
        batch=0,
        summary="This is a test from `catmon notify-test`. Nothing has leaked.",
        evidence={},
        fired_at=now,
        resolved_at=None,
    )
    resolved = firing.model_copy(update={"state": "resolved", "resolved_at": now + hold})
    incident = {"key": new_key(), "bank": BANK, "kind": "disclosed", "opened_at": now}
    incident["resolved_at"] = now + hold + LINGER_SECONDS
    steps = [
        (0.0, Update.of(incident, [firing], [firing])),
        (max(hold, channel.seconds_between_posts), Update.of(incident, [], [resolved])),
    ]
    if channel.settings.type == "alertmanager":
        del steps[1]
    with open_client() as client:
        for pause, update in steps:
            time.sleep(pause)
            for post in channel.posts(Message(bank=BANK, updates=(update,), test=True)):
                if failure := channel.send(client, post):
                    return failure
    return None
