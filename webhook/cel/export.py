"""CEL values as JSON, for patches and for `traingate eval`."""

import binascii
import math
from typing import Any

from webhook.cel.errors import EvalError
from webhook.cel.libraries.standard import double_text
from webhook.cel.operators import as_map
from webhook.cel.values import Maybe, Meter, Opaque, UInt, from_key

# Variables can wrap each other to any depth, and what works on a document calls itself once for each level.
_MAX_DEPTH = 220


def to_json(value: Any, meter: Meter, depth: int = 0) -> Any:
    """A copy that shares nothing. Metered, because a small value can stand for a huge document."""
    if depth > _MAX_DEPTH:
        raise EvalError("a value is nested too deeply")
    kind = type(value)
    meter.charge(8 + (len(value) >> 3) if kind in (str, bytes) else 8)
    if kind is list:
        return [to_json(item, meter, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_key(from_key(key), meter): to_json(item, meter, depth + 1) for key, item in as_map(value).items()}
    if kind is Maybe:
        return to_json(value.value, meter, depth + 1)
    if kind is bytes:
        return binascii.b2a_base64(value, newline=False).decode()
    if kind is float and not math.isfinite(value):
        return double_text(value)
    if isinstance(value, Opaque):
        return str(value)
    return int(value) if kind is UInt else value


def _key(key: Any, meter: Meter) -> str:
    return str(key).lower() if type(key) is bool else str(to_json(key, meter))
