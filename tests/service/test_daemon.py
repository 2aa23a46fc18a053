"""The daemon as an operator meets it: signals, reloads and secrets."""

import json
import signal

import httpx
from sqlalchemy import make_url

from tests.servers import PASSWORD, wait_until
from tests.sites import BANK, T0, Site, attempts

QUICK = {"poll": "0.1s", "settle": 0}


def reload(site, daemon, expected="configuration reloaded"):
    site.save()
    before = daemon.log().count(expected)
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.log().count(expected) > before)


def test_a_reload_takes_new_banks_and_items_and_a_bad_one_changes_nothing(tmp_path):
    site = Site(tmp_path, source=QUICK)
    site.add(attempts(range(10)))
    with site.daemon() as daemon:
        wait_until(lambda: site.status()["attempts"] == 10)
        items = (tmp_path / "items.csv").read_text()
        (tmp_path / "items.csv").write_text("item_id,b\ni01,hard\n")
        reload(site, daemon, "the previous one stays in force")
        assert "catmon_config_reload_ok 0" in httpx.get(f"{daemon.url}/metrics").text
        site.add(attempts(range(10, 20)))
        wait_until(lambda: site.status()["attempts"] == 20)

        (tmp_path / "items.csv").write_text(items + "new,0.25\n")
        site.config["banks"].append(site.bank | {"name": "second"})
        reload(site, daemon)
        wait_until(lambda: [row["attempts"] for row in site.rows("status")] == [20, 20])
        wait_until(lambda: len(site.rows("items", "--bank", "nursing")) == len(BANK) + 1)

        assert site.run("run", "--once").returncode == 0  # it leaves the banks to the daemon
        daemon.terminate()
        assert daemon.wait(30) == 0
        lines = [json.loads(line) for line in daemon.log().splitlines()]
    assert lines[-1]["event"] == "stopped"


def test_passwords_rotate_without_a_restart_and_appear_nowhere(tmp_path, postgresql, postgresql_url):
    role, old, new = f"role_{make_url(postgresql_url).database}", "old-password-1234", "new-password-5678"
    postgresql.execute(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{old}'")
    url = postgresql_url.replace(f"catmon:{PASSWORD}", role + ":${file:password}")
    site = Site(tmp_path, url=postgresql_url, state=url, source=QUICK | {"url": url})
    (tmp_path / "password").write_text(old)
    site.add(attempts(range(10)))
    with site.daemon() as daemon:
        wait_until(lambda: site.status()["attempts"] == 10)
        (tmp_path / "password").write_text("mistyped-password")
        reload(site, daemon, "the previous one stays in force")
        failed = site.run("status")
        assert failed.returncode == 1

        postgresql.execute(f"ALTER ROLE {role} PASSWORD '{new}'")
        postgresql.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
        wait_until(lambda: "state_down" in daemon.log())
        shown = [httpx.get(daemon.url + path).text for path in ("/", "/metrics", "/readyz")]
        site.add(attempts(range(10, 20), at=T0 + 10))
        (tmp_path / "password").write_text(new)
        reload(site, daemon)
        wait_until(lambda: site.status()["attempts"] == 20)
        everything = "".join([daemon.log(), failed.stderr, *shown])
    assert "password authentication failed" in everything
    assert not any(secret in everything for secret in (old, new, "mistyped-password"))
