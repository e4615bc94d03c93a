"""Timestamps and durations, in whole nanoseconds, with Go's syntax for both."""

import datetime
import math
import re

from webhook.cel.errors import EvalError
from webhook.cel.values import MAX_INT, MIN_INT, Opaque

SECOND = 10**9
EPOCH = datetime.datetime(1970, 1, 1)
_FIRST, _LAST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1
_UNITS = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "μs": 10**3,
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_DURATION_PART = r"(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?(ns|us|µs|μs|ms|s|m|h)"
# Go allows an offset of 24 hours, and one of 60 minutes.
_RFC3339 = r"(\d{4})-(\d\d)-(\d\d)T(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))"


def _fraction(nanos: int) -> str:
    return f".{nanos:09d}".rstrip("0") if nanos else ""


class Duration(Opaque):
    __slots__ = ("nanos",)
    type_name = "google.protobuf.Duration"
    strict_equality = False

    def __init__(self, nanos: int) -> None:
        if not MIN_INT <= nanos <= MAX_INT:
            raise EvalError("duration overflow")
        self.nanos = nanos

    @classmethod
    def parse(cls, text: str) -> "Duration":
        body = text[1:] if text[:1] in ("+", "-") else text
        if body != "0" and not re.fullmatch(f"(?:{_DURATION_PART})++", body):
            raise EvalError(f"'{text[:50]}' is not a duration such as 90s or 1h30m")
        nanos = sum(
            int(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
            for whole, fraction, unit in re.findall(_DURATION_PART, body)
        )
        return cls(-nanos if text[0] == "-" else nanos)

    def in_units(self, unit: int) -> float:
        """As Go's Hours, Minutes and Seconds give it. Their rounding shows in what Kubernetes computes from them."""
        whole, rest = divmod(abs(self.nanos), unit)
        return math.copysign(whole + rest / unit, self.nanos)

    def identity(self) -> int:
        return self.nanos

    def __str__(self) -> str:
        seconds, nanos = divmod(abs(self.nanos), SECOND)
        return f"{'-' if self.nanos < 0 else ''}{seconds}{_fraction(nanos)}s"


class Timestamp(Opaque):
    """An instant. `offset` is the zone it was written in, in seconds east of UTC, and affects only how it prints."""

    __slots__ = ("nanos", "offset")
    type_name = "google.protobuf.Timestamp"
    strict_equality = False

    def __init__(self, nanos: int, offset: int = 0) -> None:
        if not _FIRST <= nanos <= _LAST:
            raise EvalError("timestamp overflow")
        self.nanos = nanos
        self.offset = offset

    @classmethod
    def parse(cls, text: str) -> "Timestamp":
        problem = EvalError(f"'{text[:50]}' is not a timestamp such as 2025-03-09T12:30:00Z")
        if not (match := re.fullmatch(_RFC3339, text, re.ASCII)):
            raise problem
        year, month, day, hour, minute, second = map(int, match.groups()[:6])
        fraction, sign, zone_hours, zone_minutes = match.groups()[6:]
        try:
            local = datetime.datetime(year, month, day, hour, minute, second)
        except ValueError:
            raise problem from None
        offset = int(f"{sign}1") * (int(zone_hours) * 3600 + int(zone_minutes) * 60) if sign else 0
        seconds = (local - EPOCH) // datetime.timedelta(seconds=1) - offset
        return cls(seconds * SECOND + int((fraction or "")[:9].ljust(9, "0")), offset)

    def clock(self, offset: int) -> datetime.datetime:
        """What a wall clock shows `offset` seconds east of UTC."""
        try:
            return EPOCH + datetime.timedelta(seconds=offset, microseconds=self.nanos // 1000)
        except OverflowError:
            raise EvalError("timestamp overflow") from None

    def identity(self) -> int:
        return self.nanos

    def __str__(self) -> str:
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        zone = f"{'-' if self.offset < 0 else '+'}{hours:02d}:{minutes:02d}" if self.offset else "Z"
        return self.clock(self.offset).isoformat(timespec="seconds") + _fraction(self.nanos % SECOND) + zone
