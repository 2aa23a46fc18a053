"""Real database servers on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import OperationalError

PASSWORD = "s3cret-of-the-database"

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(20_000 + _WORKER, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))


def program(name):
    """The path of a program. Without it the test is skipped, except in CI, where it fails."""
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    ]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    """A port that stays free until its server starts, and while that restarts.

    It lies below those that the system hands out, and each pytest worker has its own.
    """
    for port in _PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is left")


def wait_until(condition, seconds=90):
    """The first true result of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Server:
    """A server with a folder and a port of its own."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder):
        self.folder, self.port, self.numbers = folder, free_port(), itertools.count()
        # PostgreSQL refuses to run as root, which CI may be.
        self.identity = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}
        if self.identity:
            shutil.chown(folder, "nobody")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, **self.identity)
        wait_until(self._answers)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def execute(self, sql):
        engine = create_engine(self.admin_url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
        with engine.connect() as connection:
            connection.exec_driver_sql(sql)

    def fresh_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self.numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.execute("SELECT 1")
        except OperationalError:
            return False
        return True

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, **self.identity)
        assert done.returncode == 0, done.stdout + done.stderr


class PostgreSQL(Server):
    stop_signal = signal.SIGINT  # does not wait for clients to leave

    def create(self):
        self.url = f"postgresql+psycopg://catmon:{PASSWORD}@127.0.0.1:{self.port}"
        self.admin_url = f"{self.url}/postgres"
        (self.folder / "password").write_text(PASSWORD)
        options = f"-U catmon -A md5 -E UTF8 --no-locale --no-sync --pwfile={self.folder}/password"
        self._run(program("initdb"), "-D", self.folder / "data", *options.split())

    def command(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off"
        return [program("postgres"), "-D", self.folder / "data", *options.split()]


class MariaDB(Server):
    def create(self):
        self.url = self.admin_url = f"mysql+pymysql://catmon:{PASSWORD}@127.0.0.1:{self.port}"
        self.options = f"--no-defaults --datadir={self.folder}/data --innodb-log-file-size=16M".split()
        self._run(program("mariadb-install-db"), *self.options, "--skip-test-db")
        grant = f"GRANT ALL ON *.* TO catmon@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        (self.folder / "start.sql").write_text(grant)

    def command(self):
        options = (
            f"--port={self.port} --bind-address=127.0.0.1 --socket={self.folder}/socket --skip-name-resolve "
            f"--init-file={self.folder}/start.sql --innodb-flush-log-at-trx-commit=0 "
            "--character-set-server=utf8mb4"
        )
        return [program("mariadbd"), *self.options, *options.split()]


@contextmanager
def running(kind):
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="catmon-") as folder:
        server = kind(Path(folder))
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgresql():
    with running(PostgreSQL) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with running(MariaDB) as server:
        yield server


@pytest.fixture
def postgresql_url(postgresql):
    return postgresql.fresh_database()


@pytest.fixture
def mariadb_url(mariadb):
    return mariadb.fresh_database()


def _fresh_url(request, path):
    return (
        f"sqlite:///{path}" if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")
    )


@pytest.fixture(params=["sqlite", "postgresql"])
def state_url(request, tmp_path):
    """An empty database of each kind that can hold the state."""
    return _fresh_url(request, tmp_path / "catmon.db")


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def source_url(request, tmp_path):
    """An empty database of each kind that is tested as a source."""
    return _fresh_url(request, tmp_path / "delivery.db")
