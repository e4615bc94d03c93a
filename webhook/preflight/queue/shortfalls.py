"""What a ClusterQueue cannot give to a job's pod sets, in words. Each message follows the names of its pod sets."""

import enum
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from webhook.kube.resources import UNIT, Amounts, describe_amount
from webhook.preflight.queue.assessment import FlavorAssessment, PodSetAssessment
from webhook.preflight.queue.assignment import FlavorDemand, FlavorFilter, claims_by_group, joined, unmet_claims
from webhook.preflight.queue.objects import ClusterQueue
from webhook.preflight.queue.requests import PODS
from webhook.preflight.settings import ResourceSettings
from webhook.text import nearest, plural

# The API server cuts a long warning, so a message describes only the flavors that come closest.
_FLAVORS_DESCRIBED = 3


class Lack(enum.Enum):
    COVERAGE = enum.auto()
    FLAVOR = enum.auto()
    QUOTA = enum.auto()
    SPOT_MODE = enum.auto()


class Shortfall(NamedTuple):
    lack: Lack
    pod_sets: tuple[str, ...]
    message: str
    is_certain: bool


def describe_request(resource: str, amount: int) -> str:
    """Such as "32 GPUs" or "64Gi of memory"."""
    noun = "GPU" if resource.endswith("/gpu") else {"cpu": "CPU", PODS: "pod"}.get(resource)
    if noun is None or amount % UNIT:
        return f"{describe_amount(resource, amount)} of {noun or resource}"
    return plural(amount // UNIT, noun)


def uncovered(pod_set: PodSetAssessment, queue: ClusterQueue, settings: ResourceSettings | None) -> Iterator[Shortfall]:
    covered = [resource for group in queue.groups for resource in group.resources]
    for name in pod_set.uncovered:
        if pod_set.has_unknown_charges and name in pod_set.node_requests and "/" in name:
            continue
        close = nearest(name, (other for other in covered if other not in pod_set.requests), cutoff=0.8)
        hint = f"did you mean {close}?" if close else f"it covers {', '.join(covered) or 'nothing'}"
        unless = "" if settings is not None else " unless Kueue is set to ignore that"
        lacks = f"ClusterQueue '{queue.name}' has no quota for it, so the job stays suspended{unless}; {hint}"
        message = f"asks for {describe_request(name, pod_set.requests[name])}, but {lacks}"
        yield Shortfall(Lack.COVERAGE, (pod_set.name,), message, is_certain=settings is not None)


def topology_shortfall(pod_set: PodSetAssessment, are_settings_known: bool) -> Shortfall | None:
    """Kueue places a pod set by the topology of exactly one of its flavors."""
    usable = [group.usable_flavors for group in pod_set.groups]
    if not pod_set.needs_topology or not pod_set.pod_count or not all(usable):
        return None
    bound = [flavors[0].name for flavors in usable if all(flavor.topology for flavor in flavors)]
    if len(bound) > 1:
        message = (
            f"needs flavors from {len(bound)} resource groups ({', '.join(bound)}), but only one may have a topology"
        )
        return Shortfall(Lack.FLAVOR, (pod_set.name,), message, is_certain=True)
    may_get_one = any(flavor.topology or not flavor.is_seen for flavors in usable for flavor in flavors)
    # A member of a group that requests nothing takes the flavor of the other member.
    if (
        may_get_one
        or pod_set.uncovered
        or pod_set.has_unknown_charges
        or (pod_set.pod_set_group and not pod_set.requests)
    ):
        return None
    message = "must be placed by topology, but requests nothing that a flavor with a topology gives; add a request"
    return Shortfall(Lack.FLAVOR, (pod_set.name,), message, is_certain=are_settings_known)


def _is_usable(flavor: FlavorAssessment) -> bool:
    return flavor.is_usable


def _meets_mode(flavor: FlavorAssessment) -> bool:
    return flavor.is_usable and flavor.mode_conflict is None


def _may_meet_mode(flavor: FlavorAssessment) -> bool:
    return flavor.is_usable and not (flavor.mode_conflict and flavor.mode_conflict.is_certain)


def flavor_shortfalls(pod_sets: Sequence[PodSetAssessment]) -> Iterator[Shortfall]:
    """These hold whatever Kueue's settings are: those can add to a charge, and nobody drops what has a quota."""
    for claims in claims_by_group(pod_sets):
        unmet = list(unmet_claims(claims, _is_usable))
        yield from (_shortfall(rivals, _is_usable) for rivals in unmet)
        if unmet or not any(flavor.mode_conflict for claim in claims for flavor in claim.flavors):
            continue
        for rivals in unmet_claims(claims, _meets_mode):
            shortfall = _shortfall(rivals, _meets_mode)
            is_certain = shortfall.is_certain and any(unmet_claims(rivals, _may_meet_mode))
            yield shortfall._replace(lack=Lack.SPOT_MODE, is_certain=is_certain)


def _shortfall(rivals: Sequence[FlavorDemand], may_use: FlavorFilter) -> Shortfall:
    claim = joined(rivals)
    names = tuple(pod_set.name for pod_set in claim.pod_sets)
    usable = [flavor for flavor in claim.flavors if may_use(flavor)]
    objections = _objections([flavor for flavor in claim.flavors if not may_use(flavor)])
    if not usable:
        is_for_mode = bool(claim.flavors) and all(flavor.mode_conflict for flavor in claim.flavors)
        message = f"can use no flavor for {', '.join(claim.requests)}: {_listed(objections)}"
        return Shortfall(Lack.SPOT_MODE if is_for_mode else Lack.FLAVOR, names, message, is_certain=True)

    usable.sort(key=lambda flavor: _share(flavor, _scarcest(flavor, claim.requests), claim.requests), reverse=True)
    scarce = dict.fromkeys(_scarcest(flavor, claim.requests) for flavor in usable[:_FLAVORS_DESCRIBED])
    asked = " and ".join(describe_request(name, claim.requests[name]) for name in scarce)
    offers = [_offer(flavor, _scarcest(flavor, claim.requests), names_resource=len(scarce) > 1) for flavor in usable]
    flavors = _listed(offers + objections)
    if len(names) == 1:
        message = f"asks for {asked}; {flavors}; {_pods_that_fit(claim.pod_sets[0], may_use)}"
    elif len(rivals) == 1:
        message = f"are one group, and ask for {asked} from one flavor; {flavors}"
    else:
        split = ", and none can be split between flavors" if len(usable) > 1 else ""
        message = f"together ask for {asked}{split}; {flavors}"
    is_known = all(flavor.ceilings[name].is_known for flavor in usable for name in claim.requests)
    return Shortfall(Lack.QUOTA, names, message if is_known else f"{message}, unless a Cohort adds quota", is_known)


def _share(flavor: FlavorAssessment, resource: str, requests: Amounts) -> Fraction:
    """How much of the request the flavor can give."""
    return Fraction(flavor.ceilings[resource].total, requests[resource] or 1)


def _scarcest(flavor: FlavorAssessment, requests: Amounts) -> str:
    return min(requests, key=lambda resource: (not requests[resource], _share(flavor, resource, requests)))


def _objections(flavors: Sequence[FlavorAssessment]) -> list[str]:
    """One clause for each reason, however many flavors share it."""
    names_by_reason: dict[str, list[str]] = {}
    for flavor in flavors:
        # The affinity or the missing toleration that Kueue objects to is the mode's doing, so the mode explains more.
        reason = flavor.mode_conflict.objection if flavor.mode_conflict else flavor.objection
        names_by_reason.setdefault(reason, []).append(flavor.name)
    clauses = []
    for reason, (first, *others) in names_by_reason.items():
        alike = " and ".join(others) if len(others) < _FLAVORS_DESCRIBED else f"{len(others)} others"
        clauses.append(f"flavor {first}, like {alike}, {reason}" if others else f"flavor {first} {reason}")
    return clauses


def _offer(flavor: FlavorAssessment, resource: str, names_resource: bool) -> str:
    ceiling = flavor.ceilings[resource]
    most = describe_request(resource, ceiling.total) if names_resource else describe_amount(resource, ceiling.total)
    own, borrowed = describe_amount(resource, ceiling.own), describe_amount(resource, ceiling.borrowed)
    parts = f" ({own} of its own, {borrowed} borrowed)" if ceiling.borrowed else ""
    return f"flavor {flavor.name} can give at most {most}{parts}"


def _listed(clauses: Sequence[str]) -> str:
    more = ["the other flavors would do no better"] if len(clauses) > _FLAVORS_DESCRIBED else []
    return "; ".join([*clauses[:_FLAVORS_DESCRIBED], *more]) or "the queue lists none"


def _pods_that_fit(pod_set: PodSetAssessment, may_use: FlavorFilter) -> str:
    most = pod_set.pod_count
    for group in pod_set.groups:
        each = {name: pod_set.pod_requests[name] for name, amount in group.requests.items() if amount}
        if each:
            flavors = filter(may_use, group.flavors)
            counts = [min(flavor.ceilings[name].total // each[name] for name in each) for flavor in flavors]
            most = min(most, max(counts, default=most))
    return f"at most {most} of its {pod_set.pod_count} pods would fit" if most else "not even one pod would fit"
