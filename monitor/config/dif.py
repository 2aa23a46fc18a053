"""The settings of the DIF checks."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from monitor.config.section import Section, TimeZone

_DEFAULT_WINDOW = 30
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


class DifGroup(Section):
    """One column to compare by."""

    column: str = Field(min_length=1)
    """The column of the source that holds the group."""
    reference: str
    """The value of the reference group. Every other value is a focal group."""

    @field_validator("reference", mode="before")
    @classmethod
    def _is_a_label(cls, value: object) -> object:
        if isinstance(value, bool):
            raise ValueError('YAML reads this word as true or false; put it in quotes, as in "no"')
        if isinstance(value, str) and not value.strip():
            raise ValueError("expected the value of the reference group")
        return value


class DifMethod(Section):
    """How one check is done."""

    groups: tuple[DifGroup, ...] = Field(min_length=1)
    """The columns to compare by."""
    rule: Literal["ets", "concordance"] = "ets"
    """What a significant item needs for an alert: ETS class B or C, or a place past both concordance
    cutscores."""
    common_cutscore: bool = False
    """Whether the concordance rule holds all groups of a column to the lowest of their cutscores."""
    false_discoveries: float = Field(0.05, ge=1e-6, le=0.5)
    """The false discovery rate over all items and groups. Scheduled checks spend a tenth of it each."""
    min_group: int = Field(50, ge=10)
    """The fewest attempts in a group, and the fewest responses of a group to an item, that are tested."""
    matching: Literal["auto", "score", "ability"] = "auto"
    """What Mantel-Haenszel matches on. `auto` takes the total score of a fixed form, and otherwise
    ability."""
    score_groups: int | None = Field(None, ge=1)
    """Merge neighbouring strata until each holds this many attempts of both groups, and leave out the
    extremes, as Sykes and Fitzpatrick did with 50 and 22."""
    purify: bool | None = None
    """Whether items with DIF are taken out of the matching, round by round. By default they are taken
    out of ability, and stay in the total score."""
    subsample: bool = False
    """Whether the IRT method draws 500 reference and 1,000 focal attempts, as published. Otherwise it
    takes all, and the search for cutscores goes past the published t of 7.56."""
    seed: int = Field(0, ge=0)
    """The seed of that draw."""

    @field_validator("groups")
    @classmethod
    def _columns_differ(cls, groups: tuple[DifGroup, ...]) -> tuple[DifGroup, ...]:
        if len({group.column for group in groups}) < len(groups):
            raise ValueError("a column is listed twice; each column has one reference")
        return groups


class DifSettings(DifMethod):
    """Periodic checks for differential item functioning."""

    every_batches: int | None = Field(None, ge=1)
    """Check after each batch whose number is a multiple of this. 10 unless `cron` is set."""
    cron: str | None = None
    """Check at these times instead: the five fields of a crontab line, such as `0 3 * * sun`."""
    timezone: TimeZone = "UTC"
    """The time zone of `cron`."""
    window_batches: int | None = Field(None, ge=1)
    """How many of the latest batches a check reads. By default 30, or `every_batches` if that is more."""
    keep_checks: int = Field(100, ge=1)
    """How many checks' results are kept."""

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.cron is None:
            return self
        if self.every_batches is not None:
            raise ValueError("give every_batches or cron, not both")
        try:
            self.next_time(0.0)
        except ValueError as error:
            raise ValueError(f'cron: {error}; expected five fields such as "0 3 * * sun"') from None
        return self

    @property
    def interval(self) -> int:
        """The batches from one check to the next, where `cron` is not set."""
        return self.every_batches or 10

    @property
    def window(self) -> int:
        return self.window_batches or max(_DEFAULT_WINDOW, self.interval)

    def next_time(self, after: float) -> float:
        """The first time of `cron` that is later than `after`, both in Unix seconds."""
        start = datetime.fromtimestamp(int(after) + 1, UTC)
        times = [t.get_next_fire_time(None, start) for t in _triggers(self.cron or "", self.timezone)]
        if not any(times):
            raise ValueError("that date never comes")
        return min(time.timestamp() for time in times if time)


def _triggers(line: str, timezone: str) -> list[Any]:
    """APScheduler's own `from_crontab` counts weekdays from Monday, and wants both day fields to match."""
    from apscheduler.triggers.cron import CronTrigger

    fields = line.lower().split()
    if len(fields) != 5:
        raise ValueError(f"found {len(fields)} fields")
    minute, hour, day, month, weekday = fields
    days = [{"day": day}, {"day_of_week": _weekday_names(weekday)}]
    if day.startswith("*") or weekday.startswith("*"):
        days = [days[0] | days[1]]
    return [CronTrigger(minute=minute, hour=hour, month=month, timezone=timezone, **d) for d in days]


def _weekday_names(field: str) -> str:
    """Spell out a crontab's weekdays, in which 0 and 7 are Sunday."""
    numbers = {name: n for n, name in enumerate(_WEEKDAYS)} | {str(n): n for n in range(8)}
    names = []
    for part in field.replace("*", "0-6").split(","):
        span, _, step = part.partition("/")
        first, _, last = span.partition("-")
        start, stop = numbers.get(first), numbers.get(last or ("6" if step else first))
        stop = 7 if start and last == "sun" else stop
        if start is None or stop is None or start > stop or not (step or "1").isdecimal() or step == "0":
            raise ValueError(f'"{field}" names no weekdays')
        names += [_WEEKDAYS[n % 7] for n in range(start, stop + 1, int(step or 1))]
    return ",".join(names)
