"""A Slack incoming webhook: one Slack message for each of ours."""

from html import escape

from monitor.notify.message import LISTED, Alert, Message, Update
from monitor.notify.post import Post, as_json
from monitor.notify.wording import Links, account, name, one_line, shorten, title

SECONDS_BETWEEN_POSTS = 1.0
SECTION_LIMIT = 3000
BLOCK_LIMIT = 50
# Escaping makes a text up to five times as long, and a whole line must fit a section.
_ACCOUNT_LIMIT = 400
_NAME_LIMIT = 60
_URL_LIMIT = 600


def posts(message: Message, links: Links) -> list[Post]:
    updates = sorted(message.updates, key=lambda update: update.severity != "critical")
    sections = [section for update in updates for section in _packed(_lines(update, links))]
    if len(sections) > BLOCK_LIMIT:
        sections[BLOCK_LIMIT - 1 :] = [_link(links.page(message.bank), "The rest is on the bank's page")]
    # `verbatim` and `parse` keep Slack from making a mention of an id such as @here.
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": s, "verbatim": True}} for s in sections]
    preview = _text(_heading(updates[0]), _ACCOUNT_LIMIT)
    plain = {"parse": "none", "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return [Post(as_json({"text": preview, "blocks": blocks, **plain}))]


def _heading(update: Update) -> str:
    return f"[{update.severity if update.firing else update.state}] {title(update)}"


def _lines(update: Update, links: Links) -> list[str]:
    lines = [f"*{_text(_heading(update), _ACCOUNT_LIMIT)}*"]
    lines += [_line(alert, links) for alert in update.changed[:LISTED]]
    if len(update.changed) > LISTED:
        lines.append(f"And {len(update.changed) - LISTED} more.")
    bank, runbook = _link(links.page(update.bank), "Bank"), _link(links.runbook(update.kind), "Runbook")
    return [*lines, f"{bank} | {runbook} | incident {update.key[:8]}"]


def _line(alert: Alert, links: Links) -> str:
    page = _link(links.page(alert.bank, alert.item_id), name(alert))
    return f"• {page}: {_text(account(alert), _ACCOUNT_LIMIT)}"


def _link(url: str, label: str) -> str:
    address, text = escape(url, quote=False), _text(label, _NAME_LIMIT)
    return f"<{address}|{text}>" if len(address) <= _URL_LIMIT else text


def _text(text: str, limit: int) -> str:
    return escape(shorten(one_line(text), limit), quote=False)


def _packed(lines: list[str]) -> list[str]:
    sections = lines[:1]
    for line in lines[1:]:
        if len(f"{sections[-1]}\n{line}".encode()) <= SECTION_LIMIT:
            sections[-1] += f"\n{line}"
        else:
            sections.append(line)
    return sections
