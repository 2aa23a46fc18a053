"""Read-only connections to a delivery database."""

import sqlite3
from typing import Any
from urllib.parse import quote

from sqlalchemy import Engine, NullPool, event

from monitor.config.database import as_url, make_engine, sqlite_path
from monitor.config.source import SourceSettings
from monitor.model.errors import RunError

_SQLITE_BUSY_SECONDS = 15
_WORK_MEMORY = "SET LOCAL work_mem = '32MB'"  # with the default, a backlog's census spills to the disk


class SourceError(RunError):
    """The source could not be used. `cause` is one of `model.health.FAULTS`."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


def source_engine(settings: SourceSettings) -> Engine:
    """An engine that only reads. It keeps no connection, so no poll sees an old snapshot."""
    url, seconds = as_url(settings.url), settings.timeout.total_seconds()
    if (path := sqlite_path(url)) is not None:

        def connect() -> sqlite3.Connection:
            if not path.is_file():
                raise SourceError("source_down", f"{path} does not exist; check source.url")
            uri, wait = sqlite_access(settings)
            return sqlite3.connect(uri, uri=True, timeout=wait)

        return make_engine(url, creator=connect, poolclass=NullPool)

    known = url.drivername.endswith(("+psycopg", "+psycopg2", "+pymysql"))
    arguments = {"connect_timeout": 10} if known and "connect_timeout" not in url.query else {}
    if url.get_backend_name() in ("mysql", "mariadb"):
        url = url.update_query_dict({"charset": "utf8mb4"})  # the server converts from any column's own
    engine = make_engine(url, poolclass=NullPool, connect_args=arguments)

    @event.listens_for(engine, "begin")
    def restrict(connection: Any) -> None:
        for statement in _restrictions(connection.dialect, seconds):
            connection.exec_driver_sql(statement)

    return engine


def sqlite_access(settings: SourceSettings) -> tuple[str, float]:
    """An SQLite source's read-only URI, and the seconds to wait for its writers."""
    uri = f"file:{quote(str(sqlite_path(as_url(settings.url))))}?mode=ro"
    return uri, min(settings.timeout.total_seconds(), _SQLITE_BUSY_SECONDS)


def _restrictions(dialect: Any, seconds: float) -> list[str]:
    """The server's own time limit is the longer one: it ends the statements that were given up on."""
    milliseconds = round(1000 * seconds) + 1000
    if dialect.name == "postgresql":  # for this transaction only, as a pooler may lend the session on
        return [f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {milliseconds}; {_WORK_MEMORY}"]
    if dialect.name in ("mysql", "mariadb"):  # their limit would include the time that rows take to stream
        whole = milliseconds // 1000
        return [
            f"SET time_zone = '+00:00', lock_wait_timeout = {whole}, net_write_timeout = {whole}",
            "START TRANSACTION READ ONLY",
        ]
    return []
