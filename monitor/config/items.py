"""The settings that say where a bank's items are."""

from pathlib import Path

from monitor.config.section import Section
from monitor.model.kinds import Model


class ItemSettings(Section):
    """All that the item loader reads from a bank's configuration."""

    items: Path
    """The item file, relative to the configuration file."""
    model: Model | None = None
    """By default what the item file's columns imply."""
    scaling: float | None = None
    """D: 1.0 or 1.7."""
