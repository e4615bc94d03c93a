"""What pods ask for in all, from their templates alone."""

import re

from webhook.cel.libraries.quantities import QuantityValue
from webhook.cel.values import MAX_INT
from webhook.kube.resources import UNIT, Amounts
from webhook.paths import Json
from webhook.preflight.nodes.pods import requests_of

# These are devices, or slices of one. A name that merely has "gpu" in it may count megabytes, as gpu-mem does.
_GPU = r".+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)"
_MEBI = 2**20 * UNIT


def requests_of_pod(spec: Json) -> Amounts:
    requests = requests_of(spec, (), None)
    del requests["pods"]
    return requests


def as_quantities(amounts: Amounts) -> dict[str, QuantityValue]:
    """CPU and memory are always there, so that a rule about them does not fail on a pod that asks for neither."""
    return {
        name: QuantityValue(amount, amount % UNIT == 0, "binary" if amount % _MEBI == 0 else "decimal")
        for name, amount in ({"cpu": 0, "memory": 0} | amounts).items()
    }


def count_gpus(requests: dict[str, QuantityValue]) -> int:
    total = sum(amount.nanos for name, amount in requests.items() if re.fullmatch(_GPU, name))
    return min(total // UNIT, MAX_INT)
