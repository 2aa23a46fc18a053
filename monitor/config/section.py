"""What every section of the configuration shares."""

import re
from datetime import timedelta
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from monitor.model.errors import InputError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Section(BaseModel):
    """Frozen, with no unknown keys. A field's docstring is its entry on the reference page."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


_S = TypeVar("_S", bound=Section)


def from_options(section: type[_S], options: dict[str, Any]) -> _S:
    """Settings from a command's options, in whose terms a mistake is told. None leaves the default."""
    try:
        return section.model_validate({name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][-1])
        option = "group" if key in ("groups", "column") else key.replace("_", "-")
        raise InputError(f"--{option}: {first['msg'].removeprefix('Value error, ')}") from None


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) *([smhdw])", str(value).strip().lower())
    if match:
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])
    if value == 0:
        return timedelta(0)
    raise ValueError("expected a duration with its unit, such as 30s, 15m, 24h or 7d")


def _zone_exists(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a time zone such as UTC or Europe/Oslo") from None
    return name


Duration = Annotated[timedelta, BeforeValidator(_duration)]
TimeZone = Annotated[str, AfterValidator(_zone_exists)]
