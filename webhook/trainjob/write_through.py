"""Turning an edit of a TrainJob's JobSet into an edit of the TrainJob.

Kueue charges quota and picks a flavor by the TrainJob, and Trainer renders the JobSet from it again at every write. So
only what the TrainJob itself says is sure to hold.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.kube.diff import differing_fields, differing_paths
from webhook.kube.list_keys import merge_key
from webhook.paths import Json, Path, item_name, lookup, with_value, with_values
from webhook.trainjob.constants import JOB_SPEC, POD_SPEC, POD_TEMPLATE, PatchManager, jobs_of
from webhook.trainjob.rendering import Renderings
from webhook.trainjob.runtime_patches import NoFieldForPatch, SpecFields, with_patched_jobs

# The fields of a replicated job that an item of runtimePatches can set, apart from those of its containers.
_PATCHABLE: tuple[Path, ...] = (
    ("template", "metadata", "labels"),
    ("template", "metadata", "annotations"),
    (*POD_TEMPLATE, "metadata", "labels"),
    (*POD_TEMPLATE, "metadata", "annotations"),
    *((*POD_SPEC, field) for field in ("serviceAccountName", "securityContext", "nodeSelector", "affinity")),
    (*POD_SPEC, "tolerations"),
)
# The lists of a pod and of a container that a patch adds to.
_POD_LISTS = ("volumes", "imagePullSecrets", "schedulingGates")
_CONTAINER_LISTS = ("env", "volumeMounts")
# Trainer refuses a patch of these containers' variables, as the TrainJob has fields of its own for them.
_OWN_FIELDS: dict[str, Path] = {
    "node": ("spec", "trainer"),
    "dataset-initializer": ("spec", "initializer", "dataset"),
    "model-initializer": ("spec", "initializer", "model"),
}


class _Pair(NamedTuple):
    """A replicated job or a container, as it is rendered and as it is wanted."""

    name: str
    rendered: Json
    wanted: Json


class _Proposal(NamedTuple):
    """A value for a field of the TrainJob."""

    path: Path
    value: Any


def write_through(trainjob: Json, runtime: Json, wanted: Json, installed: SpecFields, renderings: Renderings) -> Json:
    """The TrainJob, edited so that its JobSet comes as near to `wanted` as its fields allow."""
    tried = set()
    for proposal in list(_proposals(trainjob, renderings.of(trainjob, runtime).jobset, wanted)):
        # Several jobs may have a container `node`, and one field of the TrainJob serves them all or none.
        if proposal.path not in tried:
            tried.add(proposal.path)
            edited = with_value(trainjob, proposal.path, proposal.value)
            if _brings_only_what_is_wanted(trainjob, edited, runtime, wanted, renderings):
                trainjob = edited
    unpatched = renderings.of(trainjob, runtime, without=[PatchManager.MUTATIONS]).jobset
    patches = [_job_patch(job) for job in _pairs(jobs_of(unpatched["spec"]), jobs_of(wanted["spec"]))]
    try:
        return with_patched_jobs(trainjob, PatchManager.MUTATIONS, list(filter(None, patches)), installed)
    except NoFieldForPatch:
        return trainjob


def _pairs(rendered: list[Json] | None, wanted: list[Json] | None) -> Iterator[_Pair]:
    by_name = {item_name(item): item for item in rendered or ()}
    for item in wanted or ():
        name = item_name(item)
        if name is not None and name in by_name and by_name[name] != item:
            yield _Pair(name, by_name[name], item)


def _containers(job: _Pair, field: str) -> Iterator[_Pair]:
    return _pairs(lookup(job.rendered, (*POD_SPEC, field)), lookup(job.wanted, (*POD_SPEC, field)))


def _proposals(trainjob: Json, rendered: Json, wanted: Json) -> Iterator[_Proposal]:
    trainer = _OWN_FIELDS["node"]
    for job in _pairs(jobs_of(rendered["spec"]), jobs_of(wanted["spec"])):
        count = lookup(job.wanted, (*JOB_SPEC, "parallelism"))
        if count is not None and count != lookup(job.rendered, (*JOB_SPEC, "parallelism")):
            yield _Proposal((*trainer, "numNodes"), count)
        for container in _containers(job, "containers"):
            holder = _OWN_FIELDS.get(container.name)
            if holder == trainer:
                yield from _trainer_proposals(trainjob, container)
            # Adding `initializer.dataset` to a TrainJob that has none would make Trainer ask more of its runtime.
            if holder == trainer or (holder and lookup(trainjob, holder) is not None):
                yield from _variable_proposals(trainjob, container, (*holder, "env"))


def _trainer_proposals(trainjob: Json, container: _Pair) -> Iterator[_Proposal]:
    trainer = _OWN_FIELDS["node"]
    for field in ("image", "command", "args"):
        if container.wanted.get(field) and container.wanted[field] != container.rendered.get(field):
            yield _Proposal((*trainer, field), container.wanted[field])
    wanted = container.wanted.get("resources") or {}
    if _changed(container.rendered.get("resources") or {}, wanted):
        # Before Trainer 2.3, whose code Kueue 0.19 still has, this field replaces the runtime's resources. If it held
        # only what has changed, Kueue would not charge the rest.
        path = (*trainer, "resourcesPerNode")
        bounds = {bound: wanted[bound] for bound in ("limits", "requests") if wanted.get(bound)}
        yield _Proposal(path, (lookup(trainjob, path) or {}) | bounds)


def _variable_proposals(trainjob: Json, container: _Pair, path: Path) -> Iterator[_Proposal]:
    rendered = {item_name(variable): variable for variable in container.rendered.get("env") or ()}
    wanted = {item_name(variable): variable for variable in container.wanted.get("env") or ()}
    changed = {name: variable for name, variable in wanted.items() if rendered.get(name) != variable}
    own = {item_name(variable): variable for variable in lookup(trainjob, path) or ()}
    kept = {name: variable for name, variable in own.items() if name in wanted}
    if changed or kept != own:
        yield _Proposal(path, list((kept | changed).values()) or None)


def _brings_only_what_is_wanted(
    trainjob: Json, edited: Json, runtime: Json, wanted: Json, renderings: Renderings
) -> bool:
    """A field of the TrainJob may reach more containers than the one that it was meant for, or a plugin may undo it."""

    def jobsets(with_plugins: bool) -> list[Json]:
        return [renderings.of(side, runtime, with_plugins=with_plugins).jobset for side in (trainjob, edited)]

    before, after = jobsets(with_plugins=True)
    gained = differing_paths(before, wanted) - differing_paths(after, wanted)

    def is_all_wanted(effects: set[Path]) -> bool:
        # Trainer sets `completions` to `parallelism` whatever is wanted.
        return all(path in gained or path[-1] == "completions" for path in effects)

    # What plugins work out from a field, such as the processes per node from the GPUs, is meant to follow it.
    return bool(gained) and (
        is_all_wanted(differing_paths(before, after)) or is_all_wanted(differing_paths(*jobsets(with_plugins=False)))
    )


def _job_patch(job: _Pair) -> Json | None:
    values = [(path, _changed(lookup(job.rendered, path), lookup(job.wanted, path))) for path in _PATCHABLE]
    for field in _POD_LISTS:
        path = (*POD_SPEC, field)
        values.append((path, _changed_items(lookup(job.rendered, path), lookup(job.wanted, path), merge_key(field))))
    for field in ("containers", "initContainers"):
        patches = [_container_patch(container) for container in _containers(job, field)]
        values.append(((*POD_SPEC, field), list(filter(None, patches)) or None))
    patch = with_values(None, values)
    return {"name": job.name} | patch if patch else None


def _container_patch(container: _Pair) -> Json | None:
    patch = {
        "securityContext": _changed(container.rendered.get("securityContext"), container.wanted.get("securityContext"))
    }
    for field in _CONTAINER_LISTS:
        if field != "env" or container.name not in _OWN_FIELDS:
            patch[field] = _changed_items(container.rendered.get(field), container.wanted.get(field), merge_key(field))
    patch = {field: value for field, value in patch.items() if value is not None}
    return {"name": container.name} | patch if patch else None


def _changed(rendered: Any, wanted: Any) -> Any:
    """What a strategic merge needs to set. It merges maps and replaces lists, and it cannot remove anything."""
    values = [(path, value) for path, value, _ in differing_fields(wanted, rendered) if value not in (None, [], {})]
    return with_values(None, values)


def _changed_items(rendered: list[Json] | None, wanted: list[Json] | None, key: str) -> list[Json] | None:
    by_key = {item.get(key): item for item in rendered or ()}
    changed = []
    for item in wanted or ():
        before = by_key.get(item.get(key), {})
        # A merge would keep a field that the item has lost, and a volume could end up with two sources.
        if item != before and before.keys() <= item.keys():
            changed.append(item)
    return changed or None
