"""Looks up each object that a pod set names, and counts the pods that share each claim."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.apiserver.references import (
    ALWAYS_THERE,
    Reference,
    Target,
    access_modes,
    keeps_to_one_node,
    key_maps,
    mounted_volumes,
    references_of,
)
from webhook.apiserver.refusals import map_at, text_at
from webhook.cluster import inventory
from webhook.paths import Json, Path
from webhook.preflight.causes import ReferenceCause as Cause
from webhook.preflight.gangs import needing_each_other, stages
from webhook.preflight.model import Obstacle
from webhook.preflight.running_pods import runs_elsewhere
from webhook.text import Message, Names, private, public, reworded
from webhook.trainjob.model import TrainJob
from webhook.trainjob.sources import SetBy
from webhook.workload.environment import Environment
from webhook.workload.made_objects import Claim, claims_of
from webhook.workload.model import PodSet, Workload

_RESOURCES = {
    Target.SERVICE_ACCOUNT: inventory.SERVICE_ACCOUNTS,
    Target.PRIORITY_CLASS: inventory.PRIORITY_CLASSES,
    Target.RUNTIME_CLASS: inventory.RUNTIME_CLASSES,
    Target.CLAIM: inventory.CLAIMS,
    Target.CONFIG_MAP: inventory.CONFIG_MAPS,
    Target.SECRET: inventory.SECRETS,
}
_CAUSES = {
    Target.SERVICE_ACCOUNT: Cause.SERVICE_ACCOUNT,
    Target.PRIORITY_CLASS: Cause.PRIORITY_CLASS,
    Target.RUNTIME_CLASS: Cause.RUNTIME_CLASS,
    Target.CLAIM: Cause.CLAIM,
    Target.CONFIG_MAP: Cause.CONFIG_MAP,
    Target.SECRET: Cause.SECRET,
}
# Only so many different names get a suggestion in one review. Nobody reads further.
_MAX_SUGGESTIONS = 20


class _Use(NamedTuple):
    pod_set: PodSet
    reference: Reference

    @property
    def path(self) -> Path:
        return (*self.pod_set.path, *self.reference.path)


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
    seen: dict[Target, Mapping[str, Json]] = {}
    for target, resource in _RESOURCES.items():
        if (objects := environment.reads.inventory.objects(resource, environment.namespace)) is not None:
            seen[target] = objects
    uses = [
        _Use(pod_set, reference)
        for pod_set in workload.each_pod_set()
        if pod_set.pod_count > 0
        for reference in references_of(pod_set.spec)
        if reference.target in seen
    ]
    made_claims = list(claims_of(workload)) if Target.CLAIM in seen else []
    made = {(Target.CLAIM, claim.name) for claim in made_claims} | _made_by_controller(uses, workload)
    obstacles: list[Obstacle] = []
    suggestions = _Suggestions()
    for use in workload.deadline.during(uses):
        if (use.reference.target, use.reference.name) not in made:
            obstacles += _lacking(use, seen[use.reference.target], environment.namespace, suggestions)
    claim_uses = [use for use in uses if use.reference.target is Target.CLAIM]
    if claim_uses or made_claims:
        obstacles += _shared_claims(claim_uses, made_claims, seen[Target.CLAIM], workload)
    return [] if not obstacles or runs_elsewhere(workload, environment) else obstacles


def _made_by_controller(uses: Iterable[_Use], workload: Workload) -> set[tuple[Target, str]]:
    """What Trainer mounts of its own accord it also makes, and names after the object. Others may mount it too."""
    if not isinstance(workload, TrainJob):
        return set()
    return {
        (use.reference.target, use.reference.name)
        for use in uses
        if use.reference.name.startswith(workload.name) and workload.origin(use.path).set_by is SetBy.PLUGIN
    }


def _lacking(use: _Use, objects: Mapping[str, Json], namespace: str, suggestions: _Suggestions) -> Iterator[Obstacle]:
    target, name, job = use.reference.target, use.reference.name, use.pod_set.name
    title, is_secret = f'{target} "{name}"', target is Target.SECRET
    found = objects.get(name)
    if found is None:
        built_in = ALWAYS_THERE.get(target, ())
        if name not in built_in:
            place = f' in namespace "{namespace}"' if _RESOURCES[target].namespaced else ""
            ending = suggestions.ending(name, target, (objects, built_in), is_secret)
            remedy = reworded(ending, lambda hint: hint or "; create it, or name another")
            yield Obstacle(_CAUSES[target], public(f"there is no {title}{place}") + remedy, use.path, job)
        return
    if target is Target.CLAIM:
        if text_at(found, "metadata", "deletionTimestamp"):
            message: str = public(f"{title} is being deleted, so no new pod can use it")
            yield Obstacle(Cause.CLAIM, message, use.path, job, True)
        elif text_at(found, "status", "phase") == "Lost":
            message = public(f"{title} has lost its volume, so no pod can use it")
            yield Obstacle(Cause.CLAIM, message, use.path, job, True)
    for key in use.reference.keys:
        maps = key_maps(target, found, key.is_for_variable)
        if maps is None or any(key.name in each for each in maps):
            continue
        if key.name in map_at(found, "binaryData"):
            place = "in binaryData, which a variable cannot read"
            message = public(f'{title} has the key "{key.name}" {place}; use a volume')
        else:
            message = public(f'{title} has no key "{key.name}"') + suggestions.ending(key.name, title, maps, is_secret)
        yield Obstacle(Cause.KEY, message, (*use.pod_set.path, *key.path), job)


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
        uses_by_pod_set.setdefault(use.pod_set.path, []).append(use)
    for stage in stages(workload):
        holders: dict[str, list[_Holder]] = {}
        for pod_set in stage:
            for name, holder in _held_by(pod_set, uses_by_pod_set.get(pod_set.path, ()), made_by_volume).items():
                holders.setdefault(name, []).append(holder)
        gangs = needing_each_other(workload, stage)
        gang_of = {member.path: number for number, gang in enumerate(gangs) for member in gang}
        for name, sharers in holders.items():
            modes = access_modes(claims.get(name) or templates.get(name) or {})
            yield from _sharing(f'{Target.CLAIM} "{name}"', modes, sharers, gang_of)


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
        yield Obstacle(Cause.SHARED_CLAIM, message, largest.path, largest.pod_set.name, is_certain)
