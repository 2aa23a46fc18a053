"""Crashes, rivals and takeovers end in the same state as a calm run."""

import itertools
import multiprocessing
import random
import signal
from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, NullPool, create_engine, event

from monitor.config.load import load
from monitor.service.core import Core, run_once
from monitor.service.signals import Requests
from monitor.store.database import open_for_writing
from monitor.store.locks import LockLostError, bank_locks
from tests.servers import wait_until
from tests.sites import HOUR, LEAKED, T0, Site, attempt, leaking

BATCHES, SIZE = 12, 200
STEPS = ("before_cursor_execute", "commit")


def make_site(folder, **options):
    return Site(folder, batch_size=SIZE, source={"poll": "0.1s"}, **options)


def all_rows():
    return [*leaking(BATCHES), *(attempt(f"bad{n}", T0 + n * HOUR, score=9) for n in (2, 5))]


@contextmanager
def at_each_step(call):
    """A step is a statement or a commit, on any database."""
    for name in STEPS:
        event.listen(Engine, name, call)
    try:
        yield
    finally:
        for name in STEPS:
            event.remove(Engine, name, call)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    site = make_site(tmp_path_factory.mktemp("calm"))
    site.add(*all_rows())
    steps = itertools.count()
    with at_each_step(lambda *_: next(steps)):
        site.once()
    site.steps = next(steps)
    assert (LEAKED, "disclosed") in [(row["item_id"], row["kind"]) for row in site.rows("alerts")]
    return site


def run_in_child(path, step, reached):
    steps = itertools.count()
    with at_each_step(lambda *_: next(steps) == step and reached.close()):
        assert run_once(Core(load(path), Requests(), replica=False)) == {}


def launch(site, step=0):
    """A run in a process of its own, once it has come to this step or to its end."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.service.test_crashes", "alembic.command"])
    ours, theirs = context.Pipe()
    process = context.Process(target=run_in_child, args=(site.path, step, theirs))
    process.start()
    theirs.close()
    ours.poll(60)
    return process


def test_fifty_kills_at_random_moments_change_nothing(tmp_path, calm):
    rng, kills, batches_at_kill = random.Random(0), 0, set()
    for number in itertools.count():
        site = make_site(tmp_path / str(number))
        site.add(*all_rows())
        for tries in itertools.count():
            # Steps spread the kills over the run however busy the machine is. The span grows until it ends.
            process = launch(site, rng.randrange(calm.steps * (8 + tries) // 20))
            process.join(rng.uniform(0, 0.005))
            process.kill()
            process.join()
            if process.exitcode == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            kills += 1
            batches_at_kill.add(site.status()["batches"])
        assert site.outcome() == calm.outcome()
        if kills >= 50:
            break
    assert len(batches_at_kill) >= 5


def test_runs_that_start_together_count_nothing_twice(tmp_path, state_url, calm):
    site = make_site(tmp_path, state=state_url)
    site.add(*all_rows())
    processes = [launch(site) for _ in range(3)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert site.outcome() == calm.outcome()


def serving(daemon):
    changes = [
        line for line in daemon.log().splitlines() if "serving the bank" in line or "standing by" in line
    ]
    return bool(changes) and "serving" in changes[-1]


def test_replicas_survive_a_freeze_a_database_restart_and_a_kill(tmp_path, postgresql, postgresql_url, calm):
    site = make_site(tmp_path, state=postgresql_url)
    site.config["state"]["timeout"] = "4s"
    rows = all_rows()

    def upset_during(batches, upset):
        before = site.status()["batches"]
        site.add(*batches)
        wait_until(lambda: site.status()["batches"] > before)
        upset()
        wait_until(lambda: site.status()["batches"] == before + 4)

    with site.daemon() as first, site.daemon() as second:
        assert (serving(first), serving(second)) == (True, False)
        upset_during([*rows[:4], rows[-2]], lambda: first.send_signal(signal.SIGSTOP))
        wait_until(lambda: serving(second))
        first.send_signal(signal.SIGCONT)
        wait_until(lambda: not serving(first))

        upset_during([*rows[4:8], rows[-1]], lambda: (postgresql.stop(), postgresql.start()))
        wait_until(lambda: "recovered" in second.log() and serving(first) != serving(second))

        active, standby = (first, second) if serving(first) else (second, first)
        upset_during(rows[8:12], active.kill)
        wait_until(lambda: serving(standby))
        assert "Traceback" not in first.log() + second.log()
    assert site.outcome() == calm.outcome()


def test_a_replica_frozen_within_a_statement_does_not_block_its_successor(tmp_path, postgresql_url, calm):
    site = make_site(tmp_path, state=postgresql_url)
    site.config["state"]["timeout"] = "4s"
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'item_history'::regclass"
    with site.daemon() as first, site.daemon():
        with create_engine(postgresql_url, poolclass=NullPool).begin() as connection:
            connection.exec_driver_sql("LOCK TABLE item_history")
            site.add(*all_rows())
            wait_until(lambda: connection.exec_driver_sql(waiting).all())
            first.send_signal(signal.SIGSTOP)
        wait_until(lambda: site.status()["batches"] == BATCHES)
    assert site.outcome() == calm.outcome()


def test_a_process_that_has_lost_its_lock_cannot_commit(tmp_path, postgresql, postgresql_url):
    site = make_site(tmp_path, state=postgresql_url)
    site.once()
    site.add(*leaking(BATCHES)[:1])
    with site.core() as core:
        postgresql.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
        assert core.health.banks["nursing"].active  # it does not know yet
        core.workers["nursing"].poll()
    assert site.status()["attempts"] == 0
    assert site.counted()[1] == SIZE


def test_replicas_share_the_banks(postgresql_url):
    engine, banks = open_for_writing(postgresql_url), ["a", "b", "c", "d"]
    one, two = bank_locks(engine, lease=60), bank_locks(engine, lease=60)
    assert one.renew(banks) == set(banks)
    assert two.renew(banks) == set()
    assert (one.renew(banks), two.renew(banks)) == ({"a", "b"}, {"c", "d"})
    with engine.connect() as connection:
        one.fence(connection, "a")
        with pytest.raises(LockLostError):
            one.fence(connection, "c")
    two.close()
    wait_until(lambda: one.renew(banks) == set(banks))
    one.close()
