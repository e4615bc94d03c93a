"""The words of a command and the values of variables.

A pod template is read once for all of its pods. So a text has a placeholder for each part that differs between pods,
or that cannot be known. The placeholders are characters that Unicode reserves for a program's internal use.
"""

import re
from typing import NamedTuple

from webhook.paths import Path
from webhook.text import shorten

UNKNOWN = "\ufdd0"
POD_INDEX = "\ufdd1"
# A PyTorchJob's workers count from 1, after its master.
POD_INDEX_PLUS_ONE = "\ufdd2"
JOB_INDEX = "\ufdd3"
# It counts on through all the replicated jobs of a JobSet.
GLOBAL_JOB_INDEX = "\ufdd4"
# The pod's own name or IP address.
OWN_ADDRESS = "\ufdd5"
# Anything else that no two pods share, such as a UID.
OWN_ID = "\ufdd6"

_TITLES = {
    UNKNOWN: "...",
    POD_INDEX: "<pod index>",
    POD_INDEX_PLUS_ONE: "<pod index + 1>",
    JOB_INDEX: "<job index>",
    GLOBAL_JOB_INDEX: "<global job index>",
    OWN_ADDRESS: "<the pod's own name or address>",
    OWN_ID: "<a value of the pod's own>",
}
_TO_TITLES = str.maketrans(_TITLES)
_PLACEHOLDER = re.compile(f"[{''.join(_TITLES)}]")
_OF_POD = re.compile(f"[{POD_INDEX}{POD_INDEX_PLUS_ONE}{OWN_ADDRESS}{OWN_ID}]")
_OF_JOB = re.compile(f"[{JOB_INDEX}{GLOBAL_JOB_INDEX}]")
_NUMBER = re.compile(r"\s*[0-9]{1,9}\s*", re.ASCII)


class Value(NamedTuple):
    text: str
    # The field that has it, in the workload's document. It is empty for a default, and for what a controller adds.
    path: Path = ()
    # If that field is a script of several lines, the line in it, counted from 1.
    line: int = 0
    # The option or the variable that gives it, as written. It is empty for a default.
    name: str = ""

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def number(self) -> int | None:
        return number_in(self.text)

    @property
    def shown(self) -> str:
        return shown(self.text)


NOT_KNOWN = Value(UNKNOWN)


def number_in(text: str) -> int | None:
    return int(text) if _NUMBER.fullmatch(text) else None


def is_literal(text: str) -> bool:
    """Whether it is known, and the same in all pods."""
    return text.isascii() or _PLACEHOLDER.search(text) is None


def differs_by_pod(text: str) -> bool:
    """Between the pods of one Job."""
    return _OF_POD.search(text) is not None


def differs_by_job(text: str) -> bool:
    return _OF_JOB.search(text) is not None


def shown(text: str) -> str:
    """For a message."""
    return shorten(text, 100).translate(_TO_TITLES)


class Allowance:
    """A number of characters that one workload may use up. Variables that repeat each other can grow without end."""

    def __init__(self, characters: int) -> None:
        self._left = characters

    def take(self, text: str) -> str:
        """The text, or UNKNOWN if it is more than is left."""
        if len(text) > self._left:
            return UNKNOWN
        self._left -= len(text)
        return text
