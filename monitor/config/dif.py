"""The settings of the DIF checks."""

from monitor.config.section import Section


class DifGroup(Section):
    """One column to compare by."""

    column: str
    """The column of the source that holds the group."""
    reference: str
    """The value of the reference group."""


class DifSettings(Section):
    """Periodic checks for differential item functioning."""

    groups: tuple[DifGroup, ...]
    """The columns to compare by."""
