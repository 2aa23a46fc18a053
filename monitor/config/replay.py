"""The settings of a replay: those of a bank, without its source."""

from typing import Any

from pydantic import Field, ValidationError

from monitor.config.analysis import AnalysisSettings
from monitor.config.dif import DifSettings
from monitor.config.root import BankSettings
from monitor.model.errors import InputError


class ReplaySettings(AnalysisSettings):
    name: str
    batch_size: int = Field(BankSettings.model_fields["batch_size"].default, ge=1)
    dif: DifSettings | None = None

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(group.column for group in self.dif.groups) if self.dif else ()


def replay_settings(bank: BankSettings | None, **options: Any) -> ReplaySettings:
    """A configured bank's settings or the defaults, under the command's options that are not None."""
    base = bank.model_dump(include=set(ReplaySettings.model_fields)) if bank else {}
    try:
        return ReplaySettings.model_validate(_merged(base, options))
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][-1])
        option = "group" if key in ("groups", "column") else key.replace("_", "-")
        raise InputError(f"--{option}: {first['msg'].removeprefix('Value error, ')}") from None


def _merged(base: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in options.items():
        given = (_merged(base.get(name) or {}, value) or None) if isinstance(value, dict) else value
        if given is not None:
            merged[name] = given
    return merged
