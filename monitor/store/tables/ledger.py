"""What makes each attempt count once, and the state that the attempts have led to."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table, Text

from monitor.store.tables.base import Serial, metadata

# The analysis's state as JSON. `revision` rises with each write, so that a stale writer is noticed.
states = Table(
    "states",
    metadata,
    Column("bank", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
)

# Each attempt that was counted or set aside, back to the horizon.
ledger = Table(
    "ledger",
    metadata,
    Column("bank", Text, primary_key=True),
    Column("attempt_id", Text, primary_key=True),
    Column("batch", Integer),  # null if it was set aside
    Column("first_at", Double),  # the earliest and the latest finish time among its rows
    Column("finished_at", Double),
    Column("tally", BigInteger, nullable=False),  # of its rows and scores, to notice a change
    sqlite_with_rowid=False,
)

# All that is kept of an attempt beyond the horizon: 64 bits of a hash of its bank and id.
fingerprints = Table(
    "fingerprints", metadata, Column("fingerprint", Serial, primary_key=True, autoincrement=False)
)
