"""Cron expressions: checking them, and finding the next time that one names."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field

from fairrec.spec import Settings

SHORT_FORMS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_FORM = "give minute, hour, day of month, month and day of week, as in '30 3 * * mon'"


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """The first time after `after` that the expression names on the clocks of `timezone`."""
    times = CronSim(SHORT_FORMS.get(cron, cron), after.astimezone(ZoneInfo(timezone)))
    return next(times).astimezone(UTC)


def _check_cron(cron: str) -> str:
    cron = " ".join(cron.split())
    # Programs disagree on whether a sixth field means seconds or years.
    if cron not in SHORT_FORMS and len(cron.split()) != 5:
        raise ValueError(f"{_FORM}, or one of {', '.join(SHORT_FORMS)}")
    try:
        next_time(cron, "UTC", datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}: {_FORM}") from None
    except StopIteration:
        raise ValueError("no date matches this cron expression") from None
    return cron


def _check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("name a time zone such as UTC or Europe/Berlin") from None
    return name


Cron = Annotated[str, Field(max_length=200, pattern=r"^[ -~\t]*$"), AfterValidator(_check_cron)]
TimeZone = Annotated[
    str, Field(max_length=64, pattern=r"^[A-Za-z0-9_+/-]+$"), AfterValidator(_check_timezone)
]


class Timing(Settings):
    cron: Cron
    """Minute, hour, day of month, month and day of week, as in `30 3 * * mon`. Or `@hourly`,
    `@daily`, `@weekly` or `@monthly`."""
    timezone: TimeZone = "UTC"
    """Whose clocks `cron` follows, as in `Europe/Berlin`."""
