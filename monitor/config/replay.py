"""The settings of a replay: those of a bank, without its source."""

from typing import Any

from monitor.config.root import BankSettings, BatchSettings
from monitor.config.section import from_options


def replay_settings(bank: BankSettings | None, **options: Any) -> BatchSettings:
    """A configured bank's settings or the defaults, under the command's options that are not None."""
    base = bank.model_dump(include=set(BatchSettings.model_fields)) if bank else {}
    return from_options(BatchSettings, _merged(base, options))


def _merged(base: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in options.items():
        given = (_merged(base.get(name) or {}, value) or None) if isinstance(value, dict) else value
        if given is not None:
            merged[name] = given
    return merged
