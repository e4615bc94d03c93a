"""CEL values as JSON, for patches and for `traingate eval`."""

import binascii
import math
from typing import Any

from webhook.cel.libraries.standard import double_text
from webhook.cel.operators import as_map
from webhook.cel.values import Maybe, Meter, Opaque, UInt, from_key


def to_json(value: Any, meter: Meter) -> Any:
    """A copy that shares nothing. Metered, because a small value can stand for a huge document."""
    kind = type(value)
    meter.charge(8 + (len(value) >> 3) if kind in (str, bytes) else 8)
    if kind is list:
        return [to_json(item, meter) for item in value]
    if isinstance(value, dict):
        return {_key(from_key(key), meter): to_json(item, meter) for key, item in as_map(value).items()}
    if kind is Maybe:
        return to_json(value.value, meter)
    if kind is bytes:
        return binascii.b2a_base64(value, newline=False).decode()
    if kind is float and not math.isfinite(value):
        return double_text(value)
    if isinstance(value, Opaque):
        return str(value)
    return int(value) if kind is UInt else value


def _key(key: Any, meter: Meter) -> str:
    return str(key).lower() if type(key) is bool else str(to_json(key, meter))
