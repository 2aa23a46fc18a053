"""What every section of the configuration shares."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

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


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,8}(?:\.\d+)?) *([smhdw])", str(value).strip().lower())
    if match:
        return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])
    if value == 0:
        return timedelta(0)
    raise ValueError("expected a duration with its unit, such as 30s, 15m, 24h or 7d")


Duration = Annotated[timedelta, BeforeValidator(_duration)]
