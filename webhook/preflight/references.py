"""The policy `references`: the objects that a pod cannot start without, and the claims that pods cannot share."""

import enum
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from webhook.cluster.interface import Resource
from webhook.cluster.inventory import (
    CLAIMS,
    CONFIG_MAPS,
    DEVICE_CLASSES,
    PRIORITY_CLASSES,
    RESOURCE_CLAIM_TEMPLATES,
    RUNTIME_CLASSES,
    SECRETS,
    SERVICE_ACCOUNTS,
    STORAGE_CLASSES,
    Fields,
)
from webhook.kube.pods import containers_of
from webhook.kube.references import VOLUMES_WITH_SECRET_REF, ObjectReference, object_references
from webhook.paths import Json, Path, list_at, lookup, map_at, text_at
from webhook.preflight import devices
from webhook.preflight.classes import BUILT_IN_PRIORITIES
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import needing_each_other, stages
from webhook.preflight.model import Finder, Obstacle
from webhook.preflight.queue.routing import MULTIKUEUE_FIELDS, runs_elsewhere
from webhook.text import Message, Names, private, public, reworded, suggestion
from webhook.trainjob.model import TrainJob
from webhook.trainjob.sources import SetBy
from webhook.workload.dependents import Claim, claims_of
from webhook.workload.model import PodSet, Workload


class ReferenceCause(enum.StrEnum):
    SERVICE_ACCOUNT = "serviceAccount"
    PRIORITY_CLASS = "priorityClass"
    RUNTIME_CLASS = "runtimeClass"
    STORAGE_CLASS = "storageClass"
    DEVICE_CLASS = "deviceClass"
    CLAIM_TEMPLATE = "resourceClaimTemplate"
    CLAIM = "claim"
    SHARED_CLAIM = "sharedClaim"
    CONFIG_MAP = "configMap"
    SECRET = "secret"
    KEY = "key"


_SUMMARIES: dict[enum.StrEnum, str] = {
    ReferenceCause.SERVICE_ACCOUNT: "the pods' ServiceAccount does not exist",
    ReferenceCause.PRIORITY_CLASS: "the pods' PriorityClass does not exist",
    ReferenceCause.RUNTIME_CLASS: "the pods' RuntimeClass does not exist",
    ReferenceCause.STORAGE_CLASS: "the StorageClass of a claim that is made for the pods does not exist",
    ReferenceCause.DEVICE_CLASS: "a DeviceClass that the pods claim does not exist",
    ReferenceCause.CLAIM_TEMPLATE: "a ResourceClaimTemplate of the pods does not exist",
    ReferenceCause.CLAIM: "a PersistentVolumeClaim of the pods does not exist, or cannot be used",
    ReferenceCause.SHARED_CLAIM: "the pods share a claim whose access mode does not allow that",
    ReferenceCause.CONFIG_MAP: "a ConfigMap that the pods need does not exist",
    ReferenceCause.SECRET: "a Secret that the pods need does not exist",
    ReferenceCause.KEY: "a ConfigMap or Secret lacks a key that the pods need",
}
# Each kind that a pod can name, with the cause under which a missing one is reported.
REFERENCED_KINDS = {
    SERVICE_ACCOUNTS: ReferenceCause.SERVICE_ACCOUNT,
    PRIORITY_CLASSES: ReferenceCause.PRIORITY_CLASS,
    RUNTIME_CLASSES: ReferenceCause.RUNTIME_CLASS,
    STORAGE_CLASSES: ReferenceCause.STORAGE_CLASS,
    DEVICE_CLASSES: ReferenceCause.DEVICE_CLASS,
    RESOURCE_CLAIM_TEMPLATES: ReferenceCause.CLAIM_TEMPLATE,
    CLAIMS: ReferenceCause.CLAIM,
    CONFIG_MAPS: ReferenceCause.CONFIG_MAP,
    SECRETS: ReferenceCause.SECRET,
}
_BY_KIND = {resource.kind: resource for resource in REFERENCED_KINDS}
_READS: Fields = {
    # An object's name is always kept, and of most kinds nothing else is needed.
    **dict.fromkeys(REFERENCED_KINDS, ()),
    CLAIMS: ("metadata.deletionTimestamp", "spec.accessModes", "status.accessModes", "status.phase"),
    CONFIG_MAPS: ("data.*", "binaryData.*"),
    **devices.TEMPLATE_FIELDS,
    **MULTIKUEUE_FIELDS,
}
# The cluster makes these itself, in a new namespace a moment after that is created.
ALWAYS_THERE = {
    SERVICE_ACCOUNTS: ("default",),
    PRIORITY_CLASSES: tuple(BUILT_IN_PRIORITIES),
    CONFIG_MAPS: ("kube-root-ca.crt", "openshift-service-ca.crt"),
}
# Only so many different names get a suggestion in one review. Nobody reads further.
_MAX_SUGGESTIONS = 20


class Key(NamedTuple):
    name: str
    path: Path
    # A variable cannot read a ConfigMap's binaryData, as a volume can.
    is_for_variable: bool


class Reference(NamedTuple):
    resource: Resource
    name: str
    # Paths lead into the pod template.
    path: Path
    keys: tuple[Key, ...] = ()


def mounted_volumes(pod_spec: Json) -> set[str]:
    return {
        text_at(mount, "name")
        for container in containers_of(pod_spec)
        for field in ("volumeMounts", "volumeDevices")
        for mount in list_at(container.fields, field)
    }


def references_of(pod_spec: Json) -> Iterator[Reference]:
    """The objects that the pod cannot start without."""
    account_field = "serviceAccountName" if pod_spec.get("serviceAccountName") else "serviceAccount"
    for resource, field in (
        (SERVICE_ACCOUNTS, account_field),
        (PRIORITY_CLASSES, "priorityClassName"),
        (RUNTIME_CLASSES, "runtimeClassName"),
    ):
        if name := text_at(pod_spec, field):
            yield Reference(resource, name, ("spec", field))
    mounted = mounted_volumes(pod_spec) if pod_spec.get("volumes") else set()
    for found in object_references(pod_spec):
        if _is_needed(found, pod_spec, mounted):
            yield Reference(_BY_KIND[found.kind], found.name, ("spec", *found.path), _keys_of(found))
    for index, volume in enumerate(pod_spec.get("volumes") or ()):
        if "ephemeral" in volume:
            path = ("spec", "volumes", index, "ephemeral", "volumeClaimTemplate")
            yield from storage_class_of(map_at(volume, "ephemeral", "volumeClaimTemplate"), path)
    for claim in devices.named_claims(pod_spec):
        if claim.resource == RESOURCE_CLAIM_TEMPLATES:
            yield Reference(claim.resource, claim.name, ("spec", *claim.path))


def storage_class_of(claim_template: Json, path: Path) -> Iterator[Reference]:
    """A claim that picks a volume which exists may name a class that does not."""
    spec = map_at(claim_template, "spec")
    if (name := text_at(spec, "storageClassName")) and not spec.get("volumeName") and not spec.get("selector"):
        yield Reference(STORAGE_CLASSES, name, (*path, "spec", "storageClassName"))


def _is_needed(reference: ObjectReference, pod_spec: Json, mounted: set[str]) -> bool:
    if reference.selector.get("optional") is True:
        return False
    match reference.path:
        case ("volumes", _, "persistentVolumeClaim", *_):
            # The scheduler looks for every claim, but the kubelet sets up only the volumes that a container uses.
            return True
        case ("volumes", _, "csi", "volumeAttributes", *_):
            # The driver may look for it in another namespace, or do without.
            return False
        case ("volumes", index, source, *_):
            # Whether the Secret of an in-tree storage driver is read depends on the driver, so nothing is said of it.
            return source not in VOLUMES_WITH_SECRET_REF and pod_spec["volumes"][index].get("name") in mounted
        case ("imagePullSecrets", *_):
            # The kubelet tries without one that is missing.
            return False
    return reference.path[0] != "ephemeralContainers"


def _keys_of(reference: ObjectReference) -> tuple[Key, ...]:
    path = ("spec", *reference.path[:-1])
    keys = [Key(text_at(reference.selector, "key"), (*path, "key"), is_for_variable=True)]
    for index, item in enumerate(list_at(reference.selector, "items")):
        keys.append(Key(text_at(item, "key"), (*path, "items", index, "key"), is_for_variable=False))
    return tuple(key for key in keys if key.name)


def key_maps(resource: Resource, found: Json, is_for_variable: bool) -> list[Json] | None:
    """The maps of a ConfigMap or Secret in which a key is looked for, or None if its keys are not known."""
    if resource == CONFIG_MAPS:
        return [map_at(found, "data")] if is_for_variable else [map_at(found, "data"), map_at(found, "binaryData")]
    maps = [map_at(found, "data"), map_at(found, "stringData")]
    # In a cluster only a Secret's metadata is seen. A controller fills in the keys of a token.
    is_known = any(maps) and found.get("type") != "kubernetes.io/service-account-token"
    return maps if is_known else None


def access_modes(claim: Json) -> list[Any]:
    """A claim that is bound has all the modes of its volume, which may be more than it asked for."""
    return list_at(claim, "spec", "accessModes") + list_at(claim, "status", "accessModes")


def keeps_to_one_node(pod_spec: Json) -> bool:
    """Whether the author has seen to it that the pods land on the same node."""
    hostname = "kubernetes.io/hostname"
    if pod_spec.get("nodeName") or lookup(pod_spec, ("nodeSelector", hostname)):
        return True
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    if any(text_at(term, "topologyKey") == hostname for term in list_at(pod_spec, "affinity", "podAffinity", required)):
        return True
    for term in list_at(pod_spec, "affinity", "nodeAffinity", required, "nodeSelectorTerms"):
        for requirement in list_at(term, "matchExpressions") + list_at(term, "matchFields"):
            is_by_name = requirement.get("key") in (hostname, "metadata.name") and requirement.get("operator") == "In"
            if is_by_name and len(list_at(requirement, "values")) == 1:
                return True
    return False


class _Use(NamedTuple):
    # None for a reference in a template of claims, whose path leads into the workload's document.
    pod_set: PodSet | None
    reference: Reference

    @property
    def root(self) -> Path:
        return self.pod_set.path if self.pod_set else ()

    @property
    def path(self) -> Path:
        return (*self.root, *self.reference.path)


class _Suggestions:
    def __init__(self) -> None:
        self._names: dict[str, Names] = {}
        self._given: dict[tuple[str, str], Message] = {}

    def ending(self, name: str, group: str, known: Iterable[Iterable[str]], is_secret: bool) -> Message:
        """The end of a sentence about `name`. `known` is read only the first time that a `group` is asked about."""
        if (group, name) not in self._given and len(self._given) < _MAX_SUGGESTIONS:
            if group not in self._names:
                self._names[group] = Names(str(each) for part in known for each in part)
            # The author may have no right to list Secrets, so only a name that they all but typed is shown.
            near = self._names[group].one_slip_from(name) if is_secret else self._names[group].nearest(name)
            self._given[group, name] = self._names[group].hint(name, f"; did you mean '{near}'?" if near else "")
        return self._given.get((group, name), private(""))


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    seen: dict[Resource, Mapping[str, Json]] = {}
    for resource in REFERENCED_KINDS:
        if (objects := environment.reads.inventory.objects(resource, environment.namespace)) is not None:
            seen[resource] = objects
    if not seen:
        return []
    uses = [
        _Use(pod_set, reference)
        for pod_set in workload.each_pod_set()
        if pod_set.pod_count > 0
        for reference in references_of(pod_set.spec)
        if reference.resource in seen
    ]
    made_claims = list(claims_of(workload))
    if STORAGE_CLASSES in seen:
        uses += [_Use(None, each) for claim in made_claims for each in storage_class_of(claim.template, claim.path)]
    made = {(CLAIMS, claim.name) for claim in made_claims} | _made_by_controller(uses, workload)
    obstacles: list[Obstacle] = []
    suggestions = _Suggestions()
    for use in workload.deadline.during(uses):
        if (use.reference.resource, use.reference.name) not in made:
            obstacles += _lacking(use, seen[use.reference.resource], environment.namespace, suggestions)
    claim_uses = [use for use in uses if use.reference.resource == CLAIMS]
    if DEVICE_CLASSES in seen:
        obstacles += _missing_device_classes(workload, environment, seen[DEVICE_CLASSES])
    if claim_uses or (made_claims and CLAIMS in seen):
        obstacles += _shared_claims(claim_uses, made_claims, seen[CLAIMS], workload)
    return [] if not obstacles or runs_elsewhere(workload, environment) else obstacles


def _made_by_controller(uses: Iterable[_Use], workload: Workload) -> set[tuple[Resource, str]]:
    """What Trainer mounts of its own accord it also makes, and names after the object. Others may mount it too."""
    if not isinstance(workload, TrainJob):
        return set()
    return {
        (use.reference.resource, use.reference.name)
        for use in uses
        if use.reference.name.startswith(workload.name) and workload.origin(use.path).set_by is SetBy.PLUGIN
    }


def _lacking(use: _Use, objects: Mapping[str, Json], namespace: str, suggestions: _Suggestions) -> Iterator[Obstacle]:
    resource, name, job = use.reference.resource, use.reference.name, use.pod_set.name if use.pod_set else ""
    title, is_secret = f'{resource.kind} "{name}"', resource == SECRETS
    found = objects.get(name)
    if found is None:
        built_in = ALWAYS_THERE.get(resource, ())
        if name not in built_in:
            place = f' in namespace "{namespace}"' if resource.namespaced else ""
            ending = suggestions.ending(name, resource.kind, (objects, built_in), is_secret)
            remedy = reworded(ending, lambda hint: hint or "; create it, or name another")
            yield Obstacle(REFERENCED_KINDS[resource], public(f"there is no {title}{place}") + remedy, use.path, job)
        return
    if resource == CLAIMS:
        if text_at(found, "metadata", "deletionTimestamp"):
            message: str = public(f"{title} is being deleted, so no new pod can use it; use another claim")
            yield Obstacle(ReferenceCause.CLAIM, message, use.path, job, True)
        elif text_at(found, "status", "phase") == "Lost":
            message = public(f"{title} has lost its volume, so no pod can use it; use another claim")
            yield Obstacle(ReferenceCause.CLAIM, message, use.path, job, True)
    for key in use.reference.keys:
        maps = key_maps(resource, found, key.is_for_variable)
        if maps is None or any(key.name in each for each in maps):
            continue
        if key.name in map_at(found, "binaryData"):
            place = "in binaryData, which a variable cannot read"
            message = public(f'{title} has the key "{key.name}" {place}; use a volume')
        else:
            message = public(f'{title} has no key "{key.name}"') + suggestions.ending(key.name, title, maps, is_secret)
        yield Obstacle(ReferenceCause.KEY, message, (*use.root, *key.path), job)


def _missing_device_classes(
    workload: Workload, environment: Environment, classes: Mapping[str, Json]
) -> Iterator[Obstacle]:
    """The scheduler looks up the class of every choice, even one that it would not need."""
    for pod_set in workload.each_pod_set():
        for claim in devices.named_claims(pod_set.spec) if pod_set.pod_count > 0 else ():
            requests = (
                devices.looked_up(claim, environment).requests if claim.resource == RESOURCE_CLAIM_TEMPLATES else ()
            )
            wanted = (choice.device_class for request in requests or () for choice in request.choices)
            if name := next((name for name in wanted if name and name not in classes), None):
                ending = suggestion(name, classes) or "; install its driver, or name another"
                missing = private(
                    f'DeviceClass "{name}", which does not exist{ending}', "a DeviceClass that does not exist"
                )
                message = public(f"{claim.title} asks for ") + missing
                yield Obstacle(ReferenceCause.DEVICE_CLASS, message, (*pod_set.spec_path, *claim.path), pod_set.name)


class _Holder(NamedTuple):
    """A pod set that has a volume for a claim."""

    pod_set: PodSet
    # The field to change.
    path: Path
    is_mounted: bool


def _shared_claims(
    uses: Sequence[_Use], made: Sequence[Claim], claims: Mapping[str, Json], workload: Workload
) -> Iterator[Obstacle]:
    templates = {claim.name: claim.template for claim in made}
    made_by_volume = {claim.volume_name: claim for claim in made if not claim.is_per_pod}
    uses_by_pod_set: dict[Path, list[_Use]] = {}
    for use in uses:
        uses_by_pod_set.setdefault(use.root, []).append(use)
    for stage in stages(workload):
        holders: dict[str, list[_Holder]] = {}
        for pod_set in stage:
            for name, holder in _held_by(pod_set, uses_by_pod_set.get(pod_set.path, ()), made_by_volume).items():
                holders.setdefault(name, []).append(holder)
        gangs = needing_each_other(workload, stage)
        gang_of = {member.path: number for number, gang in enumerate(gangs) for member in gang}
        for name, sharers in holders.items():
            modes = access_modes(claims.get(name) or templates.get(name) or {})
            yield from _sharing(f'{CLAIMS.kind} "{name}"', modes, sharers, gang_of)


def _held_by(pod_set: PodSet, uses: Iterable[_Use], made_by_volume: Mapping[str, Claim]) -> dict[str, _Holder]:
    mounted = mounted_volumes(pod_set.spec)
    mounted_claims = {
        text_at(volume, "persistentVolumeClaim", "claimName")
        for volume in pod_set.spec.get("volumes") or ()
        if volume.get("name") in mounted
    }
    held = {use.reference.name: _Holder(pod_set, use.path, use.reference.name in mounted_claims) for use in uses}
    for volume_name in sorted(mounted):
        if claim := made_by_volume.get(volume_name):
            held[claim.name] = _Holder(pod_set, (*claim.path, "spec", "accessModes"), is_mounted=True)
    return held


def _sharing(title: str, modes: list[str], holders: list[_Holder], gang_of: Mapping[Path, int]) -> Iterator[Obstacle]:
    if "ReadWriteOncePod" in modes:
        pods_by_gang: dict[int, int] = {}
        for holder in holders:
            if (gang := gang_of.get(holder.pod_set.path)) is not None:
                pods_by_gang[gang] = pods_by_gang.get(gang, 0) + holder.pod_set.pod_count
        is_certain = any(count > 1 for count in pods_by_gang.values())
        problem = "is ReadWriteOncePod, so only one of them can run at a time"
    elif "ReadWriteOnce" in modes and "ReadWriteMany" not in modes and "ReadOnlyMany" not in modes:
        # The pods may happen to share a node, and some drivers do not enforce this mode.
        is_certain = False
        holders = [holder for holder in holders if holder.is_mounted and not keeps_to_one_node(holder.pod_set.spec)]
        problem = "is ReadWriteOnce, so only those on one node can mount it"
    else:
        return
    if (count := sum(holder.pod_set.pod_count for holder in holders)) > 1:
        largest = max(holders, key=lambda holder: holder.pod_set.pod_count)
        message = public(f"{count} pods share {title}, which {problem}; use a ReadWriteMany claim")
        yield Obstacle(ReferenceCause.SHARED_CLAIM, message, largest.path, largest.pod_set.name, is_certain)


FINDER = Finder(_SUMMARIES, find_obstacles, _READS)
