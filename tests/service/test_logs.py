import subprocess
import sys

import pytest

from tests.sites import Site

SCRIPT = """
import logging, sys, structlog
from monitor.config.load import load
from monitor.service.logs import configure_logs
configure_logs(load(sys.argv[1]))
logging.getLogger("library").warning("could not reach http://127.0.0.1/hooks/the-secret-path")
try:
    raise ValueError("refused " + "the-database-password")
except ValueError:
    structlog.get_logger("monitor.test").exception("failed", item_id="\\x1b[2J")
"""


@pytest.mark.parametrize("form", ["json", "text"])
def test_the_log_blanks_secrets_and_spells_out_control_characters(tmp_path, form):
    site = Site(tmp_path, source={"url": "postgresql://me:the-database-password@127.0.0.1/x"})
    site.config |= {
        "log": {"format": form},
        "notify": [{"type": "slack", "url": "http://127.0.0.1/hooks/the-secret-path"}],
    }
    site.save()
    log = subprocess.run(
        [sys.executable, "-c", SCRIPT, site.path], capture_output=True, text=True, check=True
    ).stderr
    assert "could not reach ***" in log
    assert "refused ***" in log
    assert "\x1b" not in log
