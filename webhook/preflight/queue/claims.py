"""What Kueue charges a pod for devices that DRA serves, and the claims with which it admits nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.cluster.inventory import DEVICE_CLASSES, RESOURCE_CLAIMS
from webhook.kube.errors import FieldError
from webhook.kube.resources import UNIT, Amounts, added, is_extended_resource
from webhook.paths import Json, text_at
from webhook.preflight.devices import PodClaim, Request, looked_up, named_claims
from webhook.preflight.environment import Environment
from webhook.text import private, public


class DeviceCharges(NamedTuple):
    # Kueue adds these after its exclusions and transformations.
    amounts: Amounts
    # The extended resources that the amounts stand in for.
    replaced: frozenset[str]
    # Whether Kueue charges something more, or under another name, that cannot be worked out here.
    is_partial: bool


def device_charges(pod_spec: Json, requests: Amounts, environment: Environment) -> DeviceCharges:
    mappings = environment.kueue.device_classes if environment.kueue else {}
    amounts, is_partial = [], False
    for claim in _templates_of(pod_spec, environment):
        is_partial |= claim.requests is None
        for device_class, devices in (request.choices[0] for request in claim.requests or ()):
            if devices and (mapping := mappings.get(device_class)) and mapping.counts_devices:
                amounts.append({mapping.resource: devices * UNIT})
            else:
                is_partial = True
    replaced = set()
    extended = [name for name, amount in requests.items() if amount and is_extended_resource(name)]
    if extended and (mappings or environment.kueue is None):
        inventory = environment.reads.inventory
        served = {
            text_at(each, "spec", "extendedResourceName"): name
            for name, each in inventory.known(DEVICE_CLASSES).items()
        }
        if environment.kueue is None:
            is_partial |= not served.keys().isdisjoint(extended)
        else:
            is_partial |= inventory.objects(DEVICE_CLASSES) is None
        for name in extended:
            if mapping := mappings.get(served.get(name, "")):
                replaced.add(name)
                amounts.append({mapping.resource: requests[name]})
    return DeviceCharges(added(amounts), frozenset(replaced), is_partial)


def _templates_of(pod_spec: Json, environment: Environment) -> Iterator[PodClaim]:
    return (looked_up(claim, environment) for claim in named_claims(pod_spec) if claim.resource != RESOURCE_CLAIMS)


def claim_errors(pod_spec: Json, environment: Environment) -> Iterator[FieldError]:
    """Each message follows the name of the pod set. A template that is missing is for `references` to report."""
    for claim in named_claims(pod_spec):
        if claim.resource == RESOURCE_CLAIMS:
            yield FieldError(claim.path, public(f"it names {claim.title}; use a ResourceClaimTemplate"))
    for claim in _templates_of(pod_spec, environment):
        problems = (_problem(request, environment) for request in claim.requests or ())
        if problem := next(filter(None, problems), None):
            yield FieldError(claim.path, public(f"{claim.title} ") + problem)


def _problem(request: Request, environment: Environment) -> str:
    device_class, devices = request.choices[0]
    if request.is_first_available:
        return public("uses firstAvailable, which Kueue cannot count; ask for one class with `exactly`")
    if request.is_admin_access:
        return public("asks for adminAccess, which Kueue does not take; remove that")
    if devices is None:
        return public("has allocationMode All, which Kueue cannot count; give a count")
    if environment.kueue is not None and device_class not in environment.kueue.device_classes:
        which = private(f'DeviceClass "{device_class}"', "a DeviceClass")
        return (
            public("asks for ") + which + public(", which is not in Kueue's deviceClassMappings; have it added there")
        )
    return ""
