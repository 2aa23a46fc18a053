"""How commands reach the state database."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from monitor.model.errors import RunError

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from monitor.config.root import Config


@contextmanager
def stored(config: "Config", *, write: bool = False) -> Iterator["Engine"]:
    """The state database, whose faults become one line. NoStateError if the daemon has never run."""
    from sqlalchemy.exc import DBAPIError

    from monitor.config.database import as_url, describe_error
    from monitor.store.database import open_existing, open_for_reading

    opener = open_existing if write else open_for_reading
    try:
        engine = opener(config.state.url, timeout=config.state.timeout.total_seconds())
        try:
            yield engine
        finally:
            engine.dispose()
    except DBAPIError as error:
        raise RunError(f"the state database: {describe_error(error, as_url(config.state.url))}") from None
