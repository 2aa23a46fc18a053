"""Times as people read them."""

from datetime import UTC, datetime, timedelta


def iso_time(seconds: float) -> str:
    """Unix seconds as ISO text in UTC. A time beyond the calendar, as a source may hold, stays a number."""
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    except OverflowError:
        return f"{seconds:.0f}"
    return time.isoformat(timespec="seconds").replace("+00:00", "Z")
