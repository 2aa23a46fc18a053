"""Ends the open writes of a replica whose lease has lapsed, on PostgreSQL.

The server's timeouts end a transaction that is idle. One whose client froze within a statement, such as a
COPY, would keep its row locks for ever, and with them the bank.
"""

import secrets
from typing import Any

from sqlalchemy import Connection, Engine, event

ADVISORY_LOCKS = """
    pg_locks WHERE locktype = 'advisory'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
# Classes of advisory locks, each taken with the number of the process.
_CONNECTION, _LEASE = 0x636D0001, 0x636D0002
_END = f"""
    WITH marks AS MATERIALIZED (SELECT pid, classid, objid FROM {ADVISORY_LOCKS} AND objsubid = 2)
    SELECT pg_terminate_backend(pid) FROM marks JOIN pg_stat_activity USING (pid)
    WHERE classid = {_CONNECTION} AND objid NOT IN (SELECT objid FROM marks WHERE classid = {_LEASE})
    AND backend_xid IS NOT NULL AND usename = current_user
"""


class Orphans:
    """Making one marks all of the engine's connections as this process's. Unmarked ones are never ended."""

    def __init__(self, engine: Engine) -> None:
        self._number = secrets.randbits(31)
        event.listen(engine, "connect", self._mark)
        engine.dispose()

    def vouch(self, lease: Connection) -> None:
        """This process's writes are safe for as long as this session lasts."""
        lease.exec_driver_sql(f"SELECT pg_advisory_lock_shared({_LEASE}, {self._number})")

    def end(self, lease: Connection) -> None:
        lease.exec_driver_sql(_END)

    def _mark(self, connection: Any, _: object) -> None:
        connection.execute(f"SELECT pg_advisory_lock_shared({_CONNECTION}, {self._number})")
        connection.commit()
