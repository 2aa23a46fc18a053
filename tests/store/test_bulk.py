import math

import sqlalchemy as sa
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from monitor.store.bulk import insert_columns

TABLE = sa.Table(
    "t",
    sa.MetaData(),
    sa.Column("text", sa.Text),
    sa.Column("whole", sa.BigInteger),
    sa.Column("real", sa.Double),
    sa.Column("flag", sa.Boolean),
    sa.Column("data", sa.LargeBinary),
    sa.Column("bank", sa.Text),
)
TEXT = st.text(st.sampled_from('a é,"\r\n\t\\.N$漢'), max_size=4)
VALUES = (TEXT, st.integers(-(2**63), 2**63 - 1), st.floats(), st.booleans(), st.binary(max_size=4))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(*(st.none() | values for values in VALUES)), min_size=1, max_size=20), bank=TEXT
)
@example(rows=[("", 2**63 - 1, 0.1 + 0.2, False, b""), ("\n\\.\n", None, math.inf, None, None)], bank="")
def test_what_is_written_is_read_back(state_url, rows, bank):
    with sa.create_engine(state_url, poolclass=sa.NullPool).begin() as connection:
        TABLE.create(connection)
        columns = {name: [row[n] for row in rows] for n, name in enumerate(TABLE.c.keys()[:-1])}
        insert_columns(connection, TABLE, columns, bank=bank)
        stored = [tuple(row) for row in connection.execute(TABLE.select())]
        TABLE.drop(connection)
    finite = [
        tuple(None if isinstance(v, float) and not math.isfinite(v) else v for v in row) for row in rows
    ]
    assert stored == [(*row, bank) for row in finite]
