from contextlib import closing

import pytest

from tests.notify.scene import Scene
from tests.notify.standins import PagerDuty, Slack, Webhook


@pytest.fixture
def scene(tmp_path):
    scene = Scene(f"sqlite:///{tmp_path}/catmon.db")
    yield scene
    scene.engine.dispose()


@pytest.fixture
def webhook():
    with closing(Webhook()) as stand_in:
        yield stand_in


@pytest.fixture
def pagerduty():
    with closing(PagerDuty()) as stand_in:
        yield stand_in


@pytest.fixture
def slack():
    with closing(Slack()) as stand_in:
        yield stand_in
