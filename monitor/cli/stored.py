"""How commands reach the state database."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from monitor.config.root import Config


@contextmanager
def stored(config: "Config", *, write: bool = False) -> Iterator["Engine"]:
    """The state database, whose faults become one line. NoStateError if the daemon has never run."""
    from monitor.store.database import as_run_error, open_existing, open_for_reading

    opener = open_existing if write else open_for_reading
    with as_run_error(config.state.url):
        engine = opener(config.state.url, timeout=config.state.timeout.total_seconds())
        try:
            yield engine
        finally:
            engine.dispose()
