"""What the API server would have against an object."""

import enum
from typing import NamedTuple

from webhook.paths import Path


class Cause(enum.StrEnum):
    """Reports show the value as the name of the rule, under the policy `schema`."""

    WRONG_TYPE = "type"
    MISSING_FIELD = "required"
    UNKNOWN_FIELD = "unknown-field"
    INVALID_VALUE = "value"
    DUPLICATE_ITEM = "duplicate"
    INVALID_METADATA = "metadata"
    # One of the CRD's `x-kubernetes-validations` failed.
    CEL_RULE = "rule"
    # A number does not fit its `format`. This is the only problem that the API server lets through.
    OVERFLOW = "overflow"

    @property
    def blocks_cel_rules(self) -> bool:
        """Whether rules can no longer rely on the object having the structure that its schema promises."""
        return self in (Cause.WRONG_TYPE, Cause.MISSING_FIELD)

    @property
    def is_ratcheted(self) -> bool:
        """Whether an update may keep such a problem, provided that it leaves the value alone."""
        return self in (Cause.WRONG_TYPE, Cause.MISSING_FIELD, Cause.INVALID_VALUE)


class Problem(NamedTuple):
    cause: Cause
    path: Path
    message: str
