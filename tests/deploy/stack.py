"""The daemon on a simulated exam, and Prometheus and Alertmanager with the shipped files, on loopback."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import yaml

from monitor.simulation.banks import calibrated, rasch_bank
from monitor.simulation.programme import Group, Leak, Programme
from monitor.simulation.rows import item_frame, response_frame
from tests.notify.standins import ROUTING_KEY
from tests.servers import free_port, program, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
LEAKED = "<!channel>"
TOKEN = "the-token-of-the-pages"
CLEAN_BATCHES = 4
CLIENT = httpx.Client(timeout=60, trust_env=False)


class Process:
    """A server that is started on entering and killed on leaving. Its output is appended to `log`."""

    ready_path = "/-/ready"

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / "log"
        self.address = self.url.removeprefix("http://")
        folder.mkdir(exist_ok=True)

    def __enter__(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command(), cwd=self.folder, stdout=log, stderr=log)
        try:
            wait_until(self._ready)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.__enter__()

    def get(self, path, **params):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        return CLIENT.get(self.url + path, params=params or None, headers=headers)

    def _ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.get(self.ready_path).is_success
        except httpx.TransportError:
            return False


class Daemon(Process):
    """Its exam has clean batches at first. After `leak()`, 40% of the candidates know one item."""

    ready_path = "/readyz"

    def __init__(self, folder, *receivers, **more):
        super().__init__(folder)
        self._rng, self._batches = np.random.default_rng(5), 0
        truth = rasch_bank(self._rng, 80)
        middle = np.argmin(np.abs(truth.b - 0.3))
        truth = replace(truth, item_id=tuple(LEAKED if n == middle else f"Q{n}" for n in range(80)))
        bank = calibrated(truth, self._rng, responses_per_item=1000)
        leaks, groups = [Leak(LEAKED, CLEAN_BATCHES + 1, 0.4)], {"M": Group(0.5), "F": Group(0.5)}
        self._exam = Programme(truth, bank, 15, 500, leaks, timed=True, groups=groups)
        item_frame(bank).write_csv(folder / "items.csv")
        self._deliver(CLEAN_BATCHES)
        self.bank = {
            "name": "nursing",
            "items": "items.csv",
            "batch_size": 500,
            "source": {"url": "sqlite:///delivery.db", "poll": "0.2s"},
            "dif": {"every_batches": CLEAN_BATCHES, "groups": [{"column": "group", "reference": "M"}]},
        }
        self.configure(*receivers, **more)

    def configure(self, *receivers, **more):
        settings = {"http": {"listen": self.address, "token": TOKEN}, "banks": [self.bank], **more}
        (self.folder / "config.yaml").write_text(yaml.safe_dump(settings | {"notify": list(receivers)}))

    def command(self):
        return [sys.executable, "-m", "monitor", "run"]

    def catmon(self, *arguments, status=0):
        command = [sys.executable, "-m", "monitor", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    def alerts(self):
        return json.loads(self.catmon("alerts", "--format", "json").stdout)

    def leak(self):
        self._deliver(3)

    def _deliver(self, batches):
        with closing(sqlite3.connect(self.folder / "delivery.db")) as database, database:
            columns = 'attempt_id, item_id, score, seconds, "group"'
            database.execute(f"CREATE TABLE IF NOT EXISTS responses ({columns}, finished_at REAL)")
            for _ in range(batches):
                self._batches += 1
                frame = response_frame(self._exam.batch(self._batches, self._rng).batch)
                finished = time.time() - 3600 + 60 * self._batches
                database.executemany(
                    f"INSERT INTO responses VALUES (?, ?, ?, ?, ?, {finished})", frame.rows()
                )


class Alertmanager(Process):
    """The shipped routes, with short waits, and the stand-ins in place of the hosted services."""

    def __init__(self, folder, pagerduty, slack):
        super().__init__(folder)
        config = yaml.safe_load((DEPLOY / "alertmanager" / "alertmanager.yml").read_text())
        config["route"] |= {"group_wait": "200ms", "group_interval": "1s"}
        _, pager, chat = config["receivers"]
        [to_pagerduty], [to_slack] = pager["pagerduty_configs"], chat["slack_configs"]
        (folder / "key").write_text(ROUTING_KEY)
        (folder / "slack").write_text(slack.url)
        to_pagerduty |= {"url": pagerduty.url, "routing_key_file": str(folder / "key")}
        to_slack["api_url_file"] = str(folder / "slack")
        (folder / "config.yml").write_text(yaml.safe_dump(config))

    def command(self):
        options = f"--config.file=config.yml --storage.path=data --web.listen-address={self.address}"
        return [program("prometheus-alertmanager"), *options.split(), "--cluster.listen-address="]

    def alerts(self):
        return self.get("/api/v2/alerts").json()


class Prometheus(Process):
    """The shipped files, with short intervals. It scrapes the daemon twice, as if it were two replicas."""

    def __init__(self, folder, daemon, alertmanager):
        super().__init__(folder)
        config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        config["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [alertmanager.address]}]}]
        [job] = config["scrape_configs"]
        (folder / "token").write_text(TOKEN + "\n")
        job["authorization"]["credentials_file"] = str(folder / "token")
        job["static_configs"] = [{"targets": [daemon.address], "labels": {"instance": each}} for each in "ab"]
        (folder / "config.yml").write_text(yaml.safe_dump(config))

    def command(self):
        options = f"--config.file=config.yml --storage.tsdb.path=data --web.listen-address={self.address}"
        return [program("prometheus"), *options.split()]

    def query(self, expression):
        answer = self.get("/api/v1/query", query=expression).json()
        assert answer["status"] == "success", (expression, answer)
        return [each for each in answer["data"]["result"] if each["value"][1] != "NaN"]
