"""One HTTP request, and the one rule for what to do when it fails."""

import json
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

import httpx

FIRST_BACKOFF_SECONDS = 1
LONGEST_BACKOFF_SECONDS = 60
LONGEST_RETRY_AFTER_SECONDS = 3600

# These fault the message itself. Any other answer, such as 401 or 404, can be cured at the receiver.
_REFUSALS = (400, 413, 422)


@dataclass(frozen=True)
class Post:
    body: bytes = field(repr=False)  # PagerDuty's holds the routing key
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """`reason` quotes neither the address nor the answer's body, which may echo a secret."""

    reason: str
    refused: bool = False  # the same request would fail again
    retry_after: float | None = None


def as_json(body: object) -> bytes:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def open_client() -> httpx.Client:
    # httpx logs each address at INFO, and httpcore each answer's headers at DEBUG.
    for name in ("httpx", "httpcore"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return httpx.Client(
        follow_redirects=False,  # a redirect would hand the list of leaked items to another host
        limits=httpx.Limits(max_keepalive_connections=0),
        headers={"Content-Type": "application/json", "User-Agent": "cat-monitor"},
    )


def attempt(client: httpx.Client, url: str, post: Post, *, timeout: float) -> Failure | None:
    """Send once. The answer's body is never read, so an endless one costs nothing."""
    try:
        with client.stream("POST", url, content=post.body, headers=post.headers, timeout=timeout) as answer:
            status, retry_after = answer.status_code, answer.headers.get("Retry-After")
    except httpx.TimeoutException:
        return Failure(f"no answer within {timeout:g} s")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return Failure(_network_reason(error))
    if httpx.codes.is_success(status):
        return None
    reason = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    if httpx.codes.is_redirect(status):
        reason += "; redirects are not followed, so configure the final address"
    return Failure(reason, status in _REFUSALS, _seconds(retry_after) if retry_after else None)


def backoff(failure: Failure, failures: int) -> float:
    """Seconds to wait after so many failures in a row: doubling, and never less than the receiver asks."""
    doubled = min(FIRST_BACKOFF_SECONDS * 2 ** min(failures - 1, 16), LONGEST_BACKOFF_SECONDS)
    return max(doubled * random.uniform(0.5, 1), failure.retry_after or 0)


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date (RFC 9110, 10.2.3)."""
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return min(seconds, LONGEST_RETRY_AFTER_SECONDS) if seconds >= 0 else None


def _network_reason(error: BaseException) -> str:
    """The operating system's words if it has any: httpx's own can quote the address or a header."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    return cause.strerror if cause is not None and cause.strerror else type(error).__name__
