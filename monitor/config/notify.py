"""The settings of the receivers."""

from monitor.config.section import Section


class MetricsSettings(Section):
    """What `/metrics` exports."""


class Receiver(Section):
    """Where alerts are sent."""
