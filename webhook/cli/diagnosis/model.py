"""The result of one check."""

import enum
from typing import NamedTuple


class Status(enum.StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    # The check could not be made.
    UNKNOWN = "unknown"


class Check(NamedTuple):
    subject: str
    status: Status
    # What was seen.
    message: str
    # What that most likely means, and what to do.
    advice: str = ""
