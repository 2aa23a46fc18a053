"""PagerDuty's Events API v2: one PagerDuty alert for each incident."""

from monitor.config.notify import PagerDutySettings
from monitor.model.times import iso_time
from monitor.notify.message import Message, Update
from monitor.notify.post import Post, as_json
from monitor.notify.wording import Links, lines, name, shorten, title

SECONDS_BETWEEN_POSTS = 0.5  # about 120 events a minute
SUMMARY_LIMIT = 1024
FIELD_LIMIT = 255
LINE_LIMIT = 1000  # 50 of them, and the links, stay far below the 512 KB of a body
LINKED_ITEMS = 10


def posts(message: Message, settings: PagerDutySettings, links: Links) -> list[Post]:
    key = settings.routing_key.get_secret_value()
    events = [(update, _event(update, links)) for update in message.updates]
    return [
        Post(as_json({"routing_key": key, "dedup_key": f"catmon-{update.key}", **event}))
        for update, event in events
        if event
    ]


def _event(update: Update, links: Links) -> dict[str, object] | None:
    if update.state != "firing":
        return {"event_action": "resolve" if update.state == "resolved" else "acknowledge"}
    # Only a new alert triggers: if someone has closed the incident in PagerDuty, a trigger pages again.
    if not any(alert.state == "firing" for alert in update.changed):
        return None
    pages = [
        {"href": links.page(alert.bank, alert.item_id), "text": f"Item {name(alert)}"}
        for alert in update.listed[:LINKED_ITEMS]
        if alert.item_id is not None
    ]
    return {
        "event_action": "trigger",
        "payload": {
            "summary": shorten(title(update), SUMMARY_LIMIT),
            "source": shorten(update.bank, FIELD_LIMIT),
            "severity": update.severity,
            "timestamp": iso_time(update.opened_at),
            "class": update.kind,
            "custom_details": {"alerts": [shorten(line, LINE_LIMIT) for line in lines(update)]},
        },
        "client": "cat-monitor",
        "client_url": links.incident(update),
        "links": [{"href": links.runbook(update.kind), "text": "Runbook"}, *pages],
    }
