"""Semantic versions."""

import re
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method, succeeds
from webhook.cel.values import Opaque, checked_int

_NUMBER = r"0|[1-9][0-9]{0,18}"
_WORDS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_SYNTAX = rf"({_NUMBER})\.({_NUMBER})\.({_NUMBER})(?:-({_WORDS}))?(?:\+{_WORDS})?"
_MAX_LENGTH = 256


class Semver(Opaque):
    __slots__ = ("rank", "text")
    type_name = "kubernetes.Semver"

    def __init__(self, text: str) -> None:
        match = re.fullmatch(_SYNTAX, text) if len(text) <= _MAX_LENGTH else None
        words = match[4].split(".") if match and match[4] else []
        if not match or any(word.isdigit() and not re.fullmatch(_NUMBER, word) for word in words):
            raise EvalError(f"'{text[:50]}' is not a version such as 1.4.2")
        self.text = text
        # A release sorts after its pre-releases, and numbers in a pre-release before words.
        pre_release = [(0, int(word)) if word.isdigit() else (1, word) for word in words]
        self.rank: tuple[Any, ...] = int(match[1]), int(match[2]), int(match[3]), not words, pre_release

    def identity(self) -> object:
        return self.rank

    def __str__(self) -> str:
        return self.text


@function("semver", cost=80)
def semver(text: str, normalise: bool = False) -> Semver:
    if normalise:
        parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
        if not re.search("[+-]", parts[-1]):
            parts += ["0"] * (3 - len(parts))
        text = ".".join(parts)
    return Semver(text)


@function("isSemver", cost=80)
def is_semver(text: str, normalise: bool = False) -> bool:
    return succeeds(semver, text, normalise)


@method("major")
def major(version: Semver) -> int:
    return checked_int(version.rank[0])


@method("minor")
def minor(version: Semver) -> int:
    return checked_int(version.rank[1])


@method("patch")
def patch(version: Semver) -> int:
    return checked_int(version.rank[2])


@method("compareTo")
def compare_to(left: Semver, right: Semver) -> int:
    return (left.rank > right.rank) - (left.rank < right.rank)


@method("isGreaterThan")
def is_greater(left: Semver, right: Semver) -> bool:
    return left.rank > right.rank


@method("isLessThan")
def is_less(left: Semver, right: Semver) -> bool:
    return left.rank < right.rank
