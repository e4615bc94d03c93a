"""Wording helpers for messages that quote what users wrote, and for what a message may tell to whom."""

import bisect
import difflib
from collections.abc import Callable, Iterable

# How many names on each side of the missing one, in each order, are compared with it.
_NEIGHBOURS = 8
# Among many names, one is always somewhat alike by chance. This is higher than the usual cutoff for that reason.
_CUTOFF = 0.7
# Nearly every shorter name is one slip from a handful of guesses, so suggesting those would list them.
_SHORTEST_PUBLIC_SUGGESTION = 4
_GAP = " ... "


class Message(str):
    """A text, with the form of it that a caller who is not authenticated may be told.

    It is the full text wherever a string is used. A plain string has no public form and is never put in such an
    answer. Formatting a Message gives a plain string, so join the parts of a sentence with `+`.
    """

    public: str
    # Whether the public form leaves out something of use. This must not depend on what that is, or it gives it away.
    is_partial: bool

    def __new__(cls, full: str, public: str = "", is_partial: bool = True) -> "Message":
        message = super().__new__(cls, full)
        message.public, message.is_partial = str(public), is_partial
        return message

    def __add__(self, other: str) -> str:
        full = super().__add__(other)
        if isinstance(other, Message):
            return Message(full, self.public + other.public, self.is_partial or other.is_partial)
        return full


def public(text: str) -> Message:
    """For a text that holds only what any caller may be told. docs/reference/answers.md says what that is."""
    return Message(text, text, is_partial=False)


def private(text: str, instead: str = "") -> Message:
    """For a text that may hold more. A caller who is not authenticated is told `instead`."""
    return Message(text, instead)


def public_form(text: str) -> str:
    """It is empty if the text has none."""
    return text.public if isinstance(text, Message) else ""


def reworded(text: str, change: Callable[[str], str]) -> str:
    """The text after a change that is made to both of its forms."""
    if isinstance(text, Message):
        return Message(change(text), change(text.public), text.is_partial)
    return change(text)


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name: the nearest known one, else the choices if they are few."""
    choices = sorted(known)
    if close := nearest(name, choices):
        return f"; did you mean '{close}'?"
    return f"; use one of: {', '.join(choices)}" if 0 < len(choices) <= 24 else ""


class Names:
    """Suggestions at a cost that hardly grows with the number of names that exist.

    A slip leaves the start or the end of a name as it was, so the right one sorts nearby, forwards or backwards.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._forwards = sorted(names)
        self._backwards = sorted(name[::-1] for name in self._forwards)
        self._by_lower = {name.lower(): name for name in self._forwards}

    def nearest(self, name: str) -> str | None:
        return nearest(name, self._candidates(name), _CUTOFF)

    def one_slip_from(self, name: str) -> str | None:
        """For names that are not to be given away: one that was typed in full, but for one character or case."""
        slips = (candidate for candidate in self._candidates(name) if is_one_slip(name, candidate))
        return self._by_lower.get(name.lower()) or next(slips, None)

    def hint(self, name: str, full: str, otherwise: str = "") -> Message:
        """The end of a sentence about an unknown name: `full`, or in public only a name that was all but typed."""
        near = self.one_slip_from(name)
        if near and min(len(name), len(near)) >= _SHORTEST_PUBLIC_SUGGESTION:
            return private(full, f"; did you mean '{near}'?")
        return private(full, otherwise)

    def _candidates(self, name: str) -> list[str]:
        backwards = [reverse[::-1] for reverse in _around(name[::-1], self._backwards)]
        return sorted({*_around(name, self._forwards), *backwards})


def _around(name: str, ordered: list[str]) -> list[str]:
    position = bisect.bisect(ordered, name)
    start = max(min(position - _NEIGHBOURS, len(ordered) - 2 * _NEIGHBOURS), 0)
    return ordered[start : start + 2 * _NEIGHBOURS]


def is_one_slip(typed: str, real: str) -> bool:
    """Whether at most one character is wrong, extra or missing, or two neighbours are swapped."""
    same = 0
    while same < min(len(typed), len(real)) and typed[same] == real[same]:
        same += 1
    typed, real = typed[same:], real[same:]
    is_swapped = typed[:2] == real[:2][::-1] and typed[2:] == real[2:]
    return typed[1:] == real[1:] or typed[1:] == real or typed == real[1:] or is_swapped


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out so that they cannot steer a terminal or split a log."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def shorten(text: str, limit: int) -> str:
    """`text` within `limit` characters. The middle goes, because both a path's leaf and a remedy come last."""
    if len(text) <= limit:
        return text
    head = (limit - 3) // 2
    tail = limit - 3 - head
    return f"{text[:head]}...{text[len(text) - tail :]}"


def shorten_sentence(text: str, limit: int) -> str:
    """As `shorten`, but it cuts between words, and keeps the last clause whole if that takes at most half the room."""
    if len(text) <= limit:
        return text
    room = limit - len(_GAP)
    end = text[len(text) - room // 2 - 1 :]
    _, semicolon, clause = end.rpartition("; ")
    tail = clause if semicolon else end.partition(" ")[2]
    head = text[: room - len(tail) + 1].rpartition(" ")[0]
    # A very long word leaves no place to cut.
    return f"{head}{_GAP}{tail}" if tail and len(head) >= room // 4 else shorten(text, limit)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
