from contextlib import ExitStack, closing

import pytest
from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import OperationalError

from monitor.store.database import open_for_writing
from monitor.store.locks import bank_locks
from tests.servers import PASSWORD, wait_until


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def process(stack, url, *, replica):
    """Its locks, if it is a replica, and a connection on which it has begun to write."""
    engine, locks = open_for_writing(url), None
    stack.callback(engine.dispose)
    if replica:
        locks = stack.enter_context(closing(bank_locks(engine, lease=60)))
        locks.renew(["a"])
    connection = stack.enter_context(engine.connect())
    connection.exec_driver_sql("CREATE TEMPORARY TABLE work (n int)")
    return locks, connection


def is_alive(connection):
    try:
        connection.exec_driver_sql("SELECT 1")
    except OperationalError:
        return False
    return True


def test_only_the_writes_of_a_replica_without_a_lease_are_ended(stack, postgresql_url):
    (holder, own), (_, standby), (lapsed, orphan), (_, command) = (
        process(stack, postgresql_url, replica=replica) for replica in (True, True, True, False)
    )
    reader = stack.enter_context(orphan.engine.connect())
    assert is_alive(reader)
    lapsed.close()
    wait_until(lambda: holder.renew(["a"]) and not is_alive(orphan))
    assert [is_alive(each) for each in (own, standby, command, reader)] == [True] * 4


@pytest.mark.parametrize("same_role", [True, False])
def test_an_ordinary_role_ends_its_own_orphans_and_is_not_upset_by_others(
    stack, postgresql, postgresql_url, same_role
):
    role = f"plain_{make_url(postgresql_url).database}"
    postgresql.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    with create_engine(postgresql_url, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql(f"GRANT ALL ON SCHEMA public TO {role}")
    plain = postgresql_url.replace("catmon:", f"{role}:")
    holder, watcher = process(stack, plain, replica=True)
    lapsed, orphan = process(stack, plain if same_role else postgresql_url, replica=True)
    replicas = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1"
    before = watcher.exec_driver_sql(replicas).scalar()
    lapsed.close()
    wait_until(lambda: watcher.exec_driver_sql(replicas).scalar() < before)
    wait_until(lambda: holder.renew(["a"]) == {"a"} and is_alive(orphan) != same_role)
