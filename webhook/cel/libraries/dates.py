"""Making timestamps and durations, and reading their parts."""

import datetime
import re
import zoneinfo
from collections.abc import Callable

from webhook.cel.errors import EvalError
from webhook.cel.functions import LITERAL_CHECKS, function, method
from webhook.cel.operators import truncated_quotient
from webhook.cel.times import SECOND, Duration, Timestamp
from webhook.cel.values import Meter

_CALENDAR: dict[str, Callable[[datetime.datetime], int]] = {
    "getFullYear": lambda clock: clock.year,
    "getMonth": lambda clock: clock.month - 1,
    "getDate": lambda clock: clock.day,
    "getDayOfMonth": lambda clock: clock.day - 1,
    "getDayOfWeek": lambda clock: clock.isoweekday() % 7,
    "getDayOfYear": lambda clock: clock.timetuple().tm_yday - 1,
    "getHours": lambda clock: clock.hour,
    "getMinutes": lambda clock: clock.minute,
    "getSeconds": lambda clock: clock.second,
    "getMilliseconds": lambda clock: clock.microsecond // 1000,
}
_SPANS = {"getHours": 3600 * SECOND, "getMinutes": 60 * SECOND, "getSeconds": SECOND}

LITERAL_CHECKS.update(timestamp=(0, Timestamp.parse), duration=(0, Duration.parse))


@function("timestamp", cost=80)
def timestamp(value: str | int | Timestamp) -> Timestamp:
    if isinstance(value, str):
        return Timestamp.parse(value)
    return Timestamp(value * SECOND) if isinstance(value, int) else value


@function("duration", cost=60)
def duration(meter: Meter, value: str | Duration) -> Duration:
    if isinstance(value, str):
        meter.charge(4 * len(value))
        return Duration.parse(value)
    return value


def _clock(meter: Meter, instant: Timestamp, zone: str) -> datetime.datetime:
    if zone in ("", "UTC"):
        return instant.clock(0)
    if match := re.fullmatch(r"([+-]?)([0-9]{1,2}):([0-9]{1,2})", zone):
        return instant.clock(int(f"{match[1]}1") * (int(match[2]) * 3600 + int(match[3]) * 60))
    # A zone's rules may have to be read from disk.
    meter.charge(1000)
    try:
        return instant.clock(0).replace(tzinfo=datetime.UTC).astimezone(zoneinfo.ZoneInfo(zone))
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError, OverflowError, TypeError):
        raise EvalError(f"unknown time zone '{zone[:50]}'") from None


def _register_calendar_part(name: str, read: Callable[[datetime.datetime], int]) -> None:
    @method(name, cost=40)
    def part(meter: Meter, instant: Timestamp, zone: str = "") -> int:
        return read(_clock(meter, instant, zone))


def _register_span(name: str, unit: int) -> None:
    @method(name)
    def span(length: Duration) -> int:
        return int(length.in_units(unit))


@method("getMilliseconds")
def milliseconds(length: Duration) -> int:
    """Go counts these in integers, and the larger units in doubles."""
    return truncated_quotient(length.nanos, 10**6)


for _name, _read in _CALENDAR.items():
    _register_calendar_part(_name, _read)
for _name, _unit in _SPANS.items():
    _register_span(_name, _unit)
