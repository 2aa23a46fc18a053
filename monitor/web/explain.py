"""Why an item did or did not alert, in plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from monitor.model.text import plural
from monitor.store.rows import Row
from monitor.web.evidence import Evidence
from monitor.web.formats import (
    ACTION_NAMES,
    KIND_NAMES,
    count,
    day,
    listed,
    moment,
    number,
    percent,
    probability,
)

_THIN = 50  # responses a batch, below which the reader is told that evidence comes slowly
_RECENT = 10  # batches


@dataclass(frozen=True)
class Paragraph:
    topic: str
    text: str


def explain(evidence: Evidence) -> list[Paragraph]:
    """The verdict first, then one paragraph for each check that has something to say."""
    judged = evidence.item["status"] == "monitored" and evidence.item["responses"] > 0
    suspected = evidence.item["known_share"] is not None  # still worth telling of a retired item
    topics = {
        "Verdict": _verdict(evidence),
        "Disclosure": _disclosure(evidence) if judged or suspected else (),
        "Drift": _drift(evidence) if judged else (),
        "DIF": _dif(evidence),
        "Exposure": _exposure(evidence) if judged else (),
        "Data": _data(evidence),
        "Earlier": _earlier(evidence),
    }
    return [Paragraph(topic, text) for topic, said in topics.items() if (text := " ".join(said))]


def _verdict(evidence: Evidence) -> Iterator[str]:
    item = evidence.item
    if evidence.open_alerts:
        names = [
            f"{_name(alert)} ({alert['severity']}, {alert['state']}, since batch {alert['batch']})"
            for alert in evidence.open_alerts
        ]
        yield f"This item has {plural(len(names), 'open alert')}: {listed(names)}."
    else:
        yield "This item has no open alert."
    if item["status"] == "retired":
        yield "It is retired, so it raises none until it is rebaselined."
        if evidence.given_since_retired:
            yield f"It was still given in batch {item['last_batch']}: take it out of the delivery system."
    elif not item["responses"]:
        yield "No analysed attempt was given it, so there is nothing to judge it by."
    elif item["status"] == "learning":
        yield "Its baseline is still being gathered from live responses; it cannot drift until there is one."


def _disclosure(evidence: Evidence) -> Iterator[str]:
    item, threshold = evidence.item, evidence.bank["probability"]
    alert, chance = evidence.open_alert("disclosed"), item["disclosure_probability"]
    if chance is None or threshold is None:
        return
    stated = f"The probability that some candidates know it in advance is {_in_words(chance)}"
    if alert and chance < threshold:
        yield f"{stated}. It reached the threshold of {threshold:g} in batch {alert['batch']}, and the alert"
        yield "has been held open since."
    elif alert:
        yield f"{stated}; the alert fired in batch {alert['batch']}, at the threshold of {threshold:g}."
    elif chance >= threshold:
        yield f"{stated}, which reaches the threshold of {threshold:g}."
    else:
        yield f"{stated}, short of the {threshold:g} at which it would alert."
        yield from _peak(evidence.history, chance)
    if item["known_share"] is not None:
        yield from _leak(evidence, certain=alert is not None or chance >= threshold)
    if alert:
        yield from _who_knows(alert["evidence"], item["item_id"])


def _peak(history: list[Row], now: float) -> Iterator[str]:
    top = max(history, key=lambda point: point["disclosure_probability"] or 0, default=None)
    if top and (top["disclosure_probability"] or 0) >= now + 0.1:
        yield f"Its highest was {_in_words(top['disclosure_probability'])}, in batch {top['batch']}."


def _leak(evidence: Evidence, *, certain: bool) -> Iterator[str]:
    item = evidence.item
    yield (
        f"{'About' if certain else 'If it has leaked, about'} {percent(item['known_share'])} of candidates "
        f"know it (90% interval {percent(item['known_share_low'])} to {percent(item['known_share_high'])})."
    )
    if item["onset_batch"] is not None:
        began = evidence.onset and evidence.onset["first_finished_at"]
        date = f", which opened on {day(began)}" if began else ""
        yield f"That most likely began in batch {item['onset_batch']}{date}."


def _who_knows(found: Row, item_id: str) -> Iterator[str]:
    if found.get("faster"):
        yield "Those who know it also answer it faster than others."
    if ring := [other for other in found.get("ring") or () if other != item_id]:
        yield f"The same candidates appear to know {listed(ring)}."
    for place in found.get("concentrated_in") or ():
        yield (
            f"Of those who seem to know it, {percent(place['share'])} have {place['column']} "
            f"{place['value']}, against {percent(place['overall'])} of all candidates."
        )


def _drift(evidence: Evidence) -> Iterator[str]:
    item, h = evidence.item, number(evidence.bank["h"])
    drifts = [alert for alert in evidence.open_alerts if alert["kind"].startswith("drift_")]
    for alert in drifts:
        yield from _drifted(evidence, alert)
    if not drifts:
        yield f"Its CUSUM, which adds up shifts in difficulty, stands at {number(item['cusum'], 1)} towards"
        yield (
            f"easier and {number(item['cusum_harder'], 1)} towards harder;"
            if evidence.two_sided
            else "easier;"
        )
        yield f"an alert needs more than h = {h}."
    if evidence.two_sided:
        filed = "" if item["file_b"] is None else f"; the item file has {number(item['file_b'])}"
        yield "The baseline pools the calibration with live batches, and is now"
        yield f"b = {number(item['b'])}{filed}."
    else:
        yield "Each batch is compared with the calibration alone, and only towards easier."


def _drifted(evidence: Evidence, alert: Row) -> Iterator[str]:
    way = alert["kind"].removeprefix("drift_")
    now = evidence.item["cusum" if way == "easier" else "cusum_harder"]
    found, start = alert["evidence"], evidence.climb_start(alert)
    climb = f", after climbing from batch {start}" if start and start < alert["batch"] else ""
    yield f"It has become {way}: its CUSUM crossed h = {number(evidence.bank['h'])} in batch"
    yield f"{alert['batch']}{climb}, and stands at {number(now, 1)}."
    if found.get("b_baseline") is not None and found.get("b_now") is not None:
        yield f"Its difficulty went from b = {number(found['b_baseline'])} to about {number(found['b_now'])}."


def _dif(evidence: Evidence) -> Iterator[str]:
    check, results = evidence.dif_check, evidence.latest_dif
    if check is None:
        if evidence.settings.group_columns:
            yield "No DIF check has run yet."
        return
    span = f"the check of batches {check['first_batch']} to {check['last_batch']}"
    tested = [row for row in results if row["ets_class"]]
    flagged = [row for row in results if row["flagged"]]
    for row in flagged:
        yield (
            f"It is flagged as harder for {row['column']} {row['disadvantaged']} at equal ability. For the "
            f"focal group {row['focal']}, {span} gave Mantel-Haenszel alpha {number(row['alpha'])} "
            f"(ETS class {row['ets_class']}) and IRT t {number(row['t'], 1)}."
        )
    if any(row["ets_class"] == "A" for row in flagged):
        yield "A flag from an earlier check stays until the difference has clearly gone."
    if not tested:
        reasons = sorted({row["reason"] for row in results if row["reason"]})
        yield f"It was not tested in {span}" + (f": {listed(reasons).rstrip('.')}." if reasons else ".")
    elif not flagged:
        classes = [f"class {row['ets_class']} for {row['column']} {row['focal']}" for row in tested]
        yield f"It was not flagged in {span} (ETS {listed(classes)})."
        if any(row["ets_class"] != "A" for row in tested):
            yield "A class alone is not enough: both methods must find the difference, after allowing for"
            yield "the number of items tested."
    if evidence.open_alert("dif") and not flagged:
        yield "Its alert stands from an earlier check."


def _exposure(evidence: Evidence) -> Iterator[str]:
    exposure, limit = evidence.item["exposure"], evidence.settings.exposure.limit
    if exposure is None:
        return
    given = f"It was given in {percent(exposure)} of recent attempts"
    if alert := evidence.open_alert("overexposed"):
        yield f"{given}, and has alerted for passing the limit of {percent(alert['evidence']['limit'])}."
    elif exposure > limit:
        yield f"{given}. To alert, it must be clearly above both the limit of {percent(limit)} and twice the"
        yield "rate that an even use of the bank would give."
    else:
        yield f"{given}, within the limit of {percent(limit)}."


def _data(evidence: Evidence) -> Iterator[str]:
    item, bank = evidence.item, evidence.bank
    if item["responses"]:
        yield f"This rests on {plural(item['responses'], 'response')}, the latest in batch"
        yield f"{item['last_batch']} of {bank['batches']}."
    if evidence.history:
        usual = median(point["responses"] for point in evidence.history[-_RECENT:])
        if usual < _THIN:
            yield f"With about {count(usual)} a batch, a small leak takes many batches to show."
        if not evidence.timed:
            yield "It has no response times, which would show a small leak sooner."
        elif not evidence.settings.disclosure.use_seconds:
            yield "Its response times are not used, since disclosure.use_seconds is off."
    if evidence.rejected:
        reasons = [f"{row['count']:,} for {row['reason']}" for row in evidence.rejected]
        yield f"Rows that name it were rejected: {listed(reasons)}."
    if bank["halted"]:
        yield f"The bank is halted, so nothing new is analysed: {bank['halted'].rstrip('.')}."
    elif bank["pending_attempts"]:
        yield f"The next batch holds {plural(bank['pending_attempts'], 'attempt')} so far, not yet analysed."


def _earlier(evidence: Evidence) -> Iterator[str]:
    for alert in [alert for alert in evidence.alerts if alert["state"] == "resolved"][:3]:
        ending = f" and resolved in batch {alert['events'][-1]['batch']}" if alert["events"] else ""
        yield f"An alert, {_name(alert)}, fired in batch {alert['batch']}{ending}."
    for decision in evidence.decisions[:1]:
        yield f"It was {ACTION_NAMES[decision['action']]} by {decision['who']} on {moment(decision['at'])}."
        if decision["note"]:
            yield f'Note: "{decision["note"]}"'


def _name(alert: Row) -> str:
    if alert["kind"] == "dif":
        return f"DIF for {alert['evidence']['column']} {alert['evidence']['focal']}"
    return KIND_NAMES[alert["kind"]].lower()


def _in_words(chance: float) -> str:
    return probability(chance).replace("<", "below ").replace(">", "above ")
