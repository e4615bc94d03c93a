"""What can be wrong with an object: a field that would be refused, or one that keeps the object from being judged."""

import enum
from typing import NamedTuple

from webhook.paths import Path, format_path


class Cause(enum.StrEnum):
    """Like `field.ErrorType`. For an error of a schema, reports show the value as the name of the rule."""

    WRONG_TYPE = "type"
    MISSING_FIELD = "required"
    UNKNOWN_FIELD = "unknown-field"
    INVALID_VALUE = "value"
    DUPLICATE_ITEM = "duplicate"
    INVALID_METADATA = "metadata"
    # One of the CRD's `x-kubernetes-validations` failed.
    CEL_RULE = "rule"
    # A number does not fit its `format`. This is the only error that the API server lets through.
    OVERFLOW = "overflow"

    @property
    def blocks_cel_rules(self) -> bool:
        """Whether rules can no longer rely on the object having the structure that its schema promises."""
        return self in (Cause.WRONG_TYPE, Cause.MISSING_FIELD)

    @property
    def is_ratcheted(self) -> bool:
        """Whether an update may keep such an error, provided that it leaves the value alone."""
        return self in (Cause.WRONG_TYPE, Cause.MISSING_FIELD, Cause.INVALID_VALUE)


class FieldError(NamedTuple):
    """Why a value would be refused, like Kubernetes' `field.Error`. It is returned, and never raised."""

    # The field to change, which need not be set. The path starts at the value that was checked.
    path: Path
    message: str
    cause: Cause = Cause.INVALID_VALUE
    # Whether only recent releases of Kubernetes refuse this, while older ones let it through.
    is_recent: bool = False

    def below(self, path: Path) -> "FieldError":
        """The same error, seen from an object in which the checked value stands at `path`."""
        return FieldError((*path, *self.path), self.message, self.cause, self.is_recent)


class CannotJudge(Exception):
    """No rule can be run on the object. This is not an EvalError, because no rule may absorb it.

    Its text goes on from the name of the field, as in "must be a map".
    """

    def __init__(self, problem: str, path: Path = ()) -> None:
        super().__init__(problem)
        self.path = path

    def describe(self) -> str:
        return f"{format_path(self.path) or 'the object'} {self}"
