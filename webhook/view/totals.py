"""What pods ask for in all, from their templates and the devices that they claim."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.cel.libraries.quantities import QuantityValue
from webhook.cel.values import MAX_INT
from webhook.cluster.inventory import RESOURCE_CLAIMS
from webhook.kube.resources import UNIT, Amounts, is_gpu
from webhook.paths import Json
from webhook.preflight import devices
from webhook.preflight.environment import Environment
from webhook.preflight.nodes.pods import requests_of
from webhook.text import private, public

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


class Gpus(NamedTuple):
    """Those of one pod."""

    own: int
    # By the name of a ResourceClaim, which other pods may have too.
    shared: dict[str, int]

    @property
    def in_all(self) -> int:
        return min(self.own + sum(self.shared.values()), MAX_INT)


def gpus_of_pod(spec: Json, environment: Environment) -> Gpus:
    """A claim that cannot be counted in full leaves the review unchecked, so that it never passes for a small one."""
    requests = requests_of_pod(spec)
    own = sum(amount for name, amount in requests.items() if is_gpu(name)) // UNIT
    own += devices.gpus_of_classes(requests, environment)
    shared = {}
    for claim in devices.named_claims(spec):
        gpus = _claimed(claim, environment)
        if claim.resource == RESOURCE_CLAIMS:
            shared[claim.name] = gpus
        else:
            own += gpus
    return Gpus(own, shared)


def _claimed(claim: devices.PodClaim, environment: Environment) -> int:
    # A template and its job often come in one apply.
    environment.reads.inventory.confirmed(lambda: [claim] * (devices.looked_up(claim, environment).requests is None))
    gpus, doubt = devices.gpus_in(claim, environment)
    if doubt:
        title = private(claim.title, f"a {claim.resource.kind} of the pods")
        environment.reads.assume(
            title + public(" ") + doubt + public(", so the job may have more GPUs than were counted")
        )
    return gpus


def gpus_of_job(pod_sets: Iterable[tuple[int, Gpus]]) -> int:
    """Takes the number of pods of each pod set, and the GPUs of one."""
    own = 0
    shared: dict[str, int] = {}
    for count, gpus in pod_sets:
        own += count * gpus.own
        shared |= gpus.shared
    return Gpus(own, shared).in_all
