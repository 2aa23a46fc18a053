from tests.notify.conftest import pagerduty, scene, slack, webhook

__all__ = ["pagerduty", "scene", "slack", "webhook"]
