"""Short, read-only conversations with a delivery database."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any
from urllib.parse import quote

import polars as pl
from sqlalchemy import Connection, Engine, Executable, NullPool, Select, event
from sqlalchemy.exc import SQLAlchemyError

from monitor.config.database import as_url, describe_error, make_engine, sqlite_path
from monitor.config.source import SourceSettings
from monitor.delivery.relay import Relay
from monitor.delivery.values import as_frame, let_all_values_through
from monitor.model.errors import RunError

_CHUNK_ROWS = 20_000
_BULK_CHUNKS = 5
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
            wait = min(seconds, _SQLITE_BUSY_SECONDS)
            return sqlite3.connect(f"file:{quote(str(path))}?mode=ro", uri=True, timeout=wait)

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


class Reader:
    """Runs statements, and gives their results as frames."""

    def __init__(self, settings: SourceSettings, *, stopping: Callable[[], bool] = lambda: False) -> None:
        self.engine = source_engine(settings)
        self._timeout = settings.timeout.total_seconds()
        self._stopping = stopping

    def frames(self, statement: Executable, *, ahead: int = 2, bulk: bool = False) -> Relay[pl.DataFrame]:
        """The result in pieces, of which so many are read before they are asked for.

        The first piece may be empty, and a column's type may differ between pieces. `bulk` gives
        pieces of about 100,000 rows, and perhaps none for an empty result.
        """
        silence = SourceError(
            "source_timeout", f"the source was silent for {self._timeout:g} s (source.timeout)"
        )
        return Relay(
            self._fetch(statement, bulk),
            ahead=ahead,
            timeout=self._timeout,
            on_timeout=silence,
            stopping=self._stopping,
        )

    def frame(self, statement: Executable) -> pl.DataFrame:
        """A result that is known to be small."""
        return pl.concat(self.frames(statement), how="vertical_relaxed")

    def _fetch(self, statement: Executable, bulk: bool) -> Generator[pl.DataFrame, None, None]:
        try:
            with self.engine.connect() as connection:
                if bulk and isinstance(statement, Select):
                    # The server is given up on after the caller has.
                    yield from _bulk_frames(connection, statement, timeout=self._timeout + 1)
                else:
                    yield from _cursor_frames(connection, statement)
        except (SQLAlchemyError, self.engine.dialect.loaded_dbapi.Error) as error:
            message = describe_error(error, self.engine.url)
            raise SourceError(_cause(getattr(error, "orig", error)), f"the source: {message}") from None


def _bulk_frames(
    connection: Connection, query: Select[*tuple[Any, ...]], *, timeout: float
) -> Iterator[pl.DataFrame]:
    if connection.engine.driver == "psycopg":
        from monitor.delivery.copy_out import copy_frames, copy_schema

        if schema := copy_schema(connection, query):
            yield from copy_frames(connection, query, schema, timeout=timeout)
            return
    frames = _cursor_frames(connection, query)
    for first in frames:
        several, due = [first], time.monotonic() + timeout / 10  # or a slow source would seem silent
        while (
            len(several) < _BULK_CHUNKS
            and time.monotonic() < due
            and (more := next(frames, None)) is not None
        ):
            several.append(more)
        yield pl.concat(several, how="vertical_relaxed")


def _cursor_frames(connection: Connection, statement: Executable) -> Iterator[pl.DataFrame]:
    let_all_values_through(connection.engine.driver, connection.connection.dbapi_connection)
    result = connection.execute(statement, execution_options={"stream_results": True})
    names, cursor = list(result.keys()), result.cursor
    # SQLAlchemy reads one row ahead. The rest come from the driver, which spares an object a row.
    rows: Sequence[Any] = [tuple(row) for row in result.fetchmany(1)]
    if rows:
        rows = [*rows, *cursor.fetchmany(_CHUNK_ROWS)]
    yield as_frame(rows, names)
    while rows and (rows := cursor.fetchmany(_CHUNK_ROWS)):
        yield as_frame(rows, names)


def _cause(error: BaseException) -> str:
    """Whether the statement was wrong for this database, or the database could not be reached."""
    if isinstance(error, sqlite3.Error):
        wrong = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
    else:
        wrong = str(getattr(error, "sqlstate", "")).startswith(("42", "22"))  # the standard's classes
    return "source_schema" if wrong else "source_down"
