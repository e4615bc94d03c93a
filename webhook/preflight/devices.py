"""The devices that pods claim through Dynamic Resource Allocation, as far as the claims can be seen."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from webhook.cluster.interface import Resource
from webhook.cluster.inventory import DEVICE_CLASSES, RESOURCE_CLAIM_TEMPLATES, RESOURCE_CLAIMS, Fields
from webhook.kube.resources import DEVICE_CLASS_PREFIX, UNIT, Amounts, is_gpu
from webhook.paths import Json, Path, list_at, lookup, map_at, text_at
from webhook.preflight.environment import Environment
from webhook.text import private, public

TEMPLATE_FIELDS: Fields = {
    RESOURCE_CLAIM_TEMPLATES: ("spec.spec.devices.requests",),
    DEVICE_CLASSES: ("spec.extendedResourceName", "spec.selectors"),
}
# A cluster has a ResourceClaim for each pod that claims a device, so they are watched only for a rule that counts GPUs.
GPU_FIELDS: Fields = {**TEMPLATE_FIELDS, RESOURCE_CLAIMS: ("spec.devices.requests",)}

# These tell from the name of a class or of its driver, as in gpu.nvidia.com, mig.nvidia.com and dra.net.
_GPU_NAME = re.compile(r"(^|[.-])(gpus?|mig)([.-]|$)")
_OTHER_NAME = re.compile(r"(^|[.-])(compute-domain|net|dranet|m?rdma|nic|sriov\w*|cpu|memory|tpu)([.-]|$)")
_DRIVER = re.compile(r"""device\.driver\s*==\s*['"]([^'"]+)['"]""")


class DeviceRequest(NamedTuple):
    device_class: str
    # None if it takes all the devices that match.
    devices: int | None


class Request(NamedTuple):
    """An item of a claim's `requests`."""

    # It gets the first of these that can be had.
    choices: tuple[DeviceRequest, ...]
    is_first_available: bool
    is_admin_access: bool


class PodClaim(NamedTuple):
    """An item of a pod's `resourceClaims`."""

    # Each pod gets a claim of its own from a template, and all pods share a ResourceClaim.
    resource: Resource
    name: str
    # The field of the pod spec that has the name.
    path: Path
    # None if the object is missing or cannot be seen.
    requests: tuple[Request, ...] | None

    @property
    def title(self) -> str:
        return f'{self.resource.kind} "{self.name}"'


_FIELDS = {"resourceClaimTemplateName": RESOURCE_CLAIM_TEMPLATES, "resourceClaimName": RESOURCE_CLAIMS}
_REQUESTS = {
    RESOURCE_CLAIM_TEMPLATES: ("spec", "spec", "devices", "requests"),
    RESOURCE_CLAIMS: ("spec", "devices", "requests"),
}


def named_claims(pod_spec: Json) -> Iterator[PodClaim]:
    """Nothing is looked up, so none of them has `requests`."""
    for index, entry in enumerate(pod_spec.get("resourceClaims") or ()):
        for field, resource in _FIELDS.items():
            if name := entry.get(field):
                yield PodClaim(resource, name, ("resourceClaims", index, field), None)


def looked_up(claim: PodClaim, environment: Environment) -> PodClaim:
    found = environment.reads.inventory.known(claim.resource, environment.namespace).get(claim.name)
    if found is None:
        return claim
    return claim._replace(requests=tuple(map(_request, list_at(found, *_REQUESTS[claim.resource]))))


def _request(entry: object) -> Request:
    # In v1beta1 the fields of `exactly` stand in the request itself.
    exactly, alternatives = map_at(entry, "exactly") or entry, list_at(entry, "firstAvailable")
    choices = tuple(map(_device_request, alternatives or [exactly]))
    return Request(choices, bool(alternatives), lookup(exactly, ("adminAccess",)) is True)


def _device_request(entry: object) -> DeviceRequest:
    count = lookup(entry, ("count",))
    is_exact = text_at(entry, "allocationMode") in ("", "ExactCount")
    devices = count if type(count) is int and count > 0 else 1
    return DeviceRequest(text_at(entry, "deviceClassName"), devices if is_exact else None)


class ClaimedGpus(NamedTuple):
    gpus: int
    # Why there may be more than that. Empty if there are not.
    doubt: str = ""


def gpus_in(claim: PodClaim, environment: Environment) -> ClaimedGpus:
    """Of several choices, the largest counts."""
    requests = looked_up(claim, environment).requests
    if requests is None:
        return ClaimedGpus(0, public("cannot be found"))
    total, doubt = 0, ""
    for request in requests:
        most = 0
        for device_class, devices in request.choices:
            are_gpus = _has_gpus(device_class, environment)
            if are_gpus is None:
                which = private(f'DeviceClass "{device_class}"', "a DeviceClass")
                doubt = public("asks for ") + which + public(", whose devices may be GPUs")
            elif are_gpus and devices is None:
                doubt = public("takes all the GPUs of a node")
            most = max(most, (devices or 1) if are_gpus else 0)
        total += most
    return ClaimedGpus(total, doubt)


def gpus_of_classes(requests: Amounts, environment: Environment) -> int:
    """Those that a container asks for by the name of their DeviceClass."""
    classes = {
        name: name.removeprefix(DEVICE_CLASS_PREFIX) for name in requests if name.startswith(DEVICE_CLASS_PREFIX)
    }
    return sum(requests[name] // UNIT for name, class_name in classes.items() if _has_gpus(class_name, environment))


def _has_gpus(class_name: str, environment: Environment) -> bool | None:
    """None if nothing tells."""
    device_class = environment.reads.inventory.known(DEVICE_CLASSES).get(class_name)
    mapping = environment.kueue.device_classes.get(class_name) if environment.kueue else None
    if is_gpu(text_at(device_class, "spec", "extendedResourceName")) or (mapping and is_gpu(mapping.resource)):
        return True
    selectors = (text_at(selector, "cel", "expression") for selector in list_at(device_class, "spec", "selectors"))
    drivers = [driver for selector in selectors for driver in _DRIVER.findall(selector)]
    if any(map(_GPU_NAME.search, drivers or [class_name])):
        return True
    return False if drivers or _OTHER_NAME.search(class_name) else None
