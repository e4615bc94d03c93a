"""The ways an expression can fail."""

from webhook.text import printable

_CONTEXT = 60


class CompileError(Exception):
    """The expression is not valid CEL, or names something that does not exist."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset

    def caret(self, source: str) -> str:
        """The offending line of `source`, with a caret under the place."""
        before = source[: self.offset].rpartition("\n")[2][-_CONTEXT:]
        after = source[self.offset :].partition("\n")[0][:_CONTEXT]
        before, after = printable(before), printable(after)
        return f"  {before}{after}\n  {' ' * len(before)}^"


class EvalError(Exception):
    """An error value: `&&`, `||`, `all` and `exists` absorb it when the rest decides the result."""


class NoSuchKey(EvalError):
    """A map lacks a key that the expression reads."""

    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


class BudgetExceeded(Exception):
    """The expression did too much work. Not an EvalError, so that no operator can absorb it and carry on."""

    def __init__(self) -> None:
        super().__init__("cost budget exceeded; loop over less, or build smaller strings and lists")
