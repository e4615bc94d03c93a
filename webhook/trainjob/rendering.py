"""The JobSet that Trainer 2.3 makes of a TrainJob and its runtime, and who set each value in it.

The order is Trainer's own: the patches, then counts and resources, then the plugins, then the TrainJob's variables.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from webhook.cluster.interface import JOBSETS, TRAINJOBS
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kube import sizes
from webhook.kube.go_json import round_trip
from webhook.kube.shape import without_keys
from webhook.paths import Json, Named, Path, Step, format_path, lookup, with_value
from webhook.text import private, public
from webhook.trainjob import plugins
from webhook.trainjob.builders import NODE, STEP_LABEL, TRAINER_STEP, Builder, JobBuilder, JobSetBuilder
from webhook.trainjob.constants import JOB_SPEC, POD_SPEC, RESERVED, PatchManager, jobs_of
from webhook.trainjob.merging import PatchTarget, apply_patches, copied_overrides
from webhook.trainjob.runtime_patches import has_patch, our_patch_at, with_overrides_emptied
from webhook.trainjob.runtimes import RUNTIME_REF, runtime_reference
from webhook.trainjob.sources import Origin, SetBy, ValueSource, ValueSources, item_key, keyed_path
from webhook.workload.model import name_from

_TRAINER: Path = ("spec", "trainer")
_MAX_NAMED_PARTS = 10
_MAX_RECENT = 6
_TITLE = "the JobSet made from it"
# Each initializer's step, which is also the name of its container, and its field in `spec.initializer`.
_INITIALIZERS = {"dataset-initializer": "dataset", "model-initializer": "model"}


class Rendering:
    def __init__(
        self, jobset: Json, targets: list[PatchTarget], trainjob: Json, runtime: Json | None, sources: ValueSources
    ) -> None:
        self.jobset = jobset
        self.size = sizes.check(jobset, sizes.TRAINJOBS_LIMIT, title=_TITLE)
        # What the patches name. The containers of a job that does not exist are left out.
        self.targets = targets
        self._trainjob = trainjob
        self._template = lookup(runtime, ("spec", "template")) or {}
        self._sources = sources
        # For each list in the template that has been asked about, the index of each key.
        self._indexes: dict[Path, dict[Step | None, int]] = {}
        self._merges: dict[Path, str] = {}

    def origin(self, path: Path, jobset: Json) -> Origin:
        """Who answers for the value at `path` of `jobset`, which is `self.jobset` after any later edits."""
        keyed = keyed_path(jobset, path)
        source = self._sources.find(keyed, path) or ValueSource(keyed, SetBy.RUNTIME)
        if source.set_by is SetBy.AUTHOR:
            return Origin(self._authors_field(source.path), overridden=source.overridden)
        runtime = runtime_reference(self._trainjob).title
        if source.set_by is SetBy.PLUGIN:
            words = _at(f"added by Trainer's {source.plugin} plugin for {runtime}", path)
        elif (place := self._place_in_template(source.path)) is None:
            words = _at(f"in the JobSet made from {runtime}", path)
        else:
            words = _at(f"from {runtime}", ("spec", "template", *place))
            words += public(self._merged_with(keyed) if path else "")
        return Origin(RUNTIME_REF, source.set_by, words)

    def _merged_with(self, keyed: Path) -> str:
        """Hundreds of findings may share a place, and all that lies below it is looked at only once."""
        if keyed not in self._merges:
            parts = list(dict.fromkeys(map(_part_of_trainjob, self._sources.authors_fields(keyed))))
            parts = [part for part in parts if our_patch_at(self._trainjob, part) is None]
            others = f" and {len(parts) - _MAX_NAMED_PARTS:,} more" if len(parts) > _MAX_NAMED_PARTS else ""
            named = ", ".join(map(format_path, parts[:_MAX_NAMED_PARTS]))
            self._merges[keyed] = f", merged with {named}{others}" if parts else ""
        return self._merges[keyed]

    def _authors_field(self, path: Path) -> Path:
        """A field such as `storageUri` becomes a whole variable, but nothing lies below it in the TrainJob."""
        value: Any = self._trainjob
        for length, step in enumerate(path):
            if type(value) is dict:
                value = value.get(step)
            elif type(value) in (str, int):
                return path[:length]
            else:
                value = lookup(value, (step,))
        return path

    def _place_in_template(self, keyed: Path) -> Path | None:
        """The path by index, or None if it leads through a list item that the template lacks."""
        place: Path = ()
        value: Any = self._template
        for step in keyed:
            if isinstance(step, str):
                if value is not None and type(value) is not dict:
                    return None
            elif type(value) is not list:
                return None
            else:
                step = self._index_of(step, place, value) if isinstance(step, Named) else step
                if not 0 <= step < len(value):
                    return None
            place, value = (*place, step), lookup(value, (step,))
        return place

    def _index_of(self, key: Step, place: Path, items: list[Any]) -> int:
        if place not in self._indexes:
            backwards = reversed(list(enumerate(items)))
            self._indexes[place] = {item_key(place[-1], item): index for index, item in backwards}
        return self._indexes[place].get(key, -1)


def _at(source: str, path: Path) -> str:
    """The key of a label or a selector is a value of the runtime."""
    return public(f"{source}, at ") + private(format_path(path), format_path(without_keys(path)))


def _part_of_trainjob(path: Path) -> Path:
    """The part that a message names: a field such as `spec.trainer`, or an entry such as `spec.runtimePatches[1]`."""
    is_in_list = len(path) > 2 and isinstance(path[2], int)
    return path[:3] if is_in_list else path[:2]


def render(
    trainjob: Json,
    runtime: Json | None,
    skip_managers: Collection[str] = (),
    with_plugins: bool = True,
    deadline: Deadline = NO_DEADLINE,
) -> Rendering:
    """Both objects must have passed the shape check.

    Without a runtime, the result is a skeleton that holds just what the TrainJob sets. Without plugins the counts are
    still right, but nothing is added.
    """
    spec, sources, is_skeleton = trainjob.get("spec") or {}, ValueSources(), runtime is None
    runtime_spec = _skeleton(spec) if runtime is None else runtime.get("spec") or {}
    template = {field: lookup(runtime_spec, ("template", field)) or {} for field in ("metadata", "spec")}
    sizes.check_copies(copied_overrides(spec), _TITLE)
    template, targets = apply_patches(template, spec, skip_managers, sources, is_skeleton, deadline)
    jobset_spec = template["spec"] if is_skeleton else round_trip(template["spec"], "spec")
    metadata = _metadata(trainjob.get("metadata") or {}, template["metadata"], sources)

    builder = JobSetBuilder(metadata.get("name", ""), spec, [JobBuilder(job, sources) for job in jobs_of(jobset_spec)])
    ml_policy = runtime_spec.get("mlPolicy")
    sizes.check_copies(_copied_fields(builder), _TITLE)
    deadline.check()
    _set_counts(builder, ml_policy)
    _set_command(builder)
    nodes = _node_containers(builder, ml_policy)
    # Trainer ignores resourcesPerNode when the runtime has no mlPolicy.
    if ml_policy is not None and builder.trainer.get("resourcesPerNode") is not None:
        for container in nodes:
            _set_resources(container, builder.trainer["resourcesPerNode"], keeps_claims=is_skeleton)
    if with_plugins:
        plugins.apply_plugins(builder, runtime_spec)
    for container in deadline.during(nodes):
        container.copy_env(builder.trainer, _TRAINER)
    for job in builder.jobs:
        if job.step in _INITIALIZERS and job.step in job.containers:
            _set_initializer(job.containers[job.step], spec, _INITIALIZERS[job.step])

    jobset_spec = jobset_spec | {"suspend": spec.get("suspend") is True}
    sources.at("spec").replaced("suspend", ValueSource(("spec", "suspend")))
    if builder.jobs:
        jobset_spec["replicatedJobs"] = [job.finished() for job in builder.jobs]
    jobset = {"apiVersion": JOBSETS.api_version, "kind": JOBSETS.kind, "metadata": metadata, "spec": jobset_spec}
    return Rendering(jobset, targets, trainjob, runtime, sources)


def _copied_fields(builder: JobSetBuilder) -> Iterator[sizes.Copies]:
    """`trainer` and each initializer land in every job of their step."""
    fields = {step: ("initializer", field) for step, field in _INITIALIZERS.items()} | {TRAINER_STEP: ("trainer",)}
    for step, field in fields.items():
        if (times := sum(job.step == step for job in builder.jobs)) > 1:
            yield sizes.Copies(("spec", *field), lookup(builder.spec, field), times)


def _skeleton(spec: Json) -> Json:
    """A runtime's spec with nothing but the jobs and containers that `trainer` and `initializer` would land in."""
    names = {TRAINER_STEP: NODE} if spec.get("trainer") else {}
    names |= {step: step for step, field in _INITIALIZERS.items() if lookup(spec, ("initializer", field))}
    jobs = []
    for step, name in names.items():
        job = {"name": name, "template": {"metadata": {"labels": {STEP_LABEL: step}}}}
        jobs.append(with_value(job, POD_SPEC, {"containers": [{"name": name}]}))
    return {"mlPolicy": {}, "template": {"spec": {"replicatedJobs": jobs}}}


def _metadata(own: Json, inherited: Json, sources: ValueSources) -> Json:
    """The JobSet takes the TrainJob's name and namespace, and its labels and annotations from the template alone."""
    metadata = {field: own[field] for field in ("name", "namespace") if own.get(field)}
    for field in metadata:
        sources.at("metadata").replaced(field, ValueSource(("metadata", field)))
    if "name" not in metadata and own.get("generateName"):
        metadata["name"] = name_from(own["generateName"])
        sources.at("metadata").replaced("name", ValueSource(("metadata", "generateName")))
    metadata |= {field: inherited[field] for field in ("labels", "annotations") if inherited.get(field)}
    owner = {
        "apiVersion": TRAINJOBS.api_version,
        "kind": TRAINJOBS.kind,
        "name": metadata.get("name", ""),
        "uid": own.get("uid") or "",
        "controller": True,
        "blockOwnerDeletion": True,
    }
    return metadata | {"ownerReferences": [owner]}


def _launcher_is_node(ml_policy: Json | None) -> bool:
    return lookup(ml_policy, ("mpi", "runLauncherAsNode")) is True


def _set_counts(builder: JobSetBuilder, ml_policy: Json | None) -> None:
    for job in builder.jobs:
        pods = lookup(job.value, (*JOB_SPEC, "parallelism"))
        if job.step == TRAINER_STEP and ml_policy is not None:
            pods = ml_policy.get("numNodes")
        job.set_count(max(pods or 1, 1))
        if job.step == TRAINER_STEP or job.step in _INITIALIZERS:
            job.set(("replicas",), 1)

    # Under MPI the trainer step is usually the launcher, and numNodes counts the pods of another job.
    is_mpi = lookup(ml_policy, ("mpi",)) is not None
    counted = builder.jobs_by_name.get(NODE) if is_mpi else builder.trainer_job
    nodes = builder.trainer.get("numNodes")
    if counted is not None and nodes is not None:
        pods = max(nodes - 1, 1) if _launcher_is_node(ml_policy) else nodes
        counted.set_count(pods, ValueSource((*_TRAINER, "numNodes")))


def _node_containers(builder: JobSetBuilder, ml_policy: Json | None) -> list[Builder]:
    """The containers that get the TrainJob's resources and variables."""
    worker = builder.jobs_by_name.get(NODE)
    if _launcher_is_node(ml_policy) and worker and worker.step != TRAINER_STEP and NODE in worker.containers:
        return [*builder.trainer_containers, worker.containers[NODE]]
    return builder.trainer_containers


def _set_command(builder: JobSetBuilder) -> None:
    for field in ("image", "command", "args"):
        if (value := builder.trainer.get(field)) is not None:
            for container in builder.trainer_containers:
                # An empty list clears the runtime's.
                container.set((field,), None if value == [] else value, ValueSource((*_TRAINER, field)))


def _set_resources(container: Builder, wanted: Json, keeps_claims: bool) -> None:
    """Limits and requests are merged name by name. Trainer then drops all claims, the runtime's too."""
    path = (*_TRAINER, "resourcesPerNode")
    present, wanted = container.value.get("resources") or {}, round_trip(wanted, "resources")
    merged = {}
    for field in ("limits", "requests"):
        if amounts := (present.get(field) or {}) | wanted.get(field, {}):
            merged[field] = amounts
        if field in wanted:
            sources = container.sources_at(("resources", field))
            sources.contributed(ValueSource((*path, field)))
            for name in wanted[field]:
                sources.replaced(name, ValueSource((*path, field, name)))
    container.set(("resources",), merged)
    container.sources_at(("resources",)).contributed(ValueSource(path))
    if keeps_claims and "claims" in wanted:
        container.set(("resources", "claims"), wanted["claims"], ValueSource((*path, "claims")))


def _set_initializer(container: Builder, spec: Json, field: str) -> None:
    path: Path = ("spec", "initializer", field)
    initializer = lookup(spec, ("initializer", field)) or {}
    if (uri := initializer.get("storageUri")) is not None:
        container.add(("env",), [{"name": "STORAGE_URI", "value": uri}], ValueSource((*path, "storageUri")))
    container.copy_env(initializer, path)
    if (secret := initializer.get("secretRef")) is not None:
        present = container.value.get("envFrom") or []
        container.set(("envFrom",), [*present, {}])
        reference = {"name": secret.get("name") or ""}
        container.set(("envFrom", len(present), "secretRef"), reference, ValueSource((*path, "secretRef")))


class Renderings:
    """One review's renderings. Most versions of a TrainJob that it meets give the same JobSet."""

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        # Each holds its runtime, so that the identity by which that is found is not used again.
        self._recent: dict[object, tuple[Rendering, Json | None]] = {}

    def of(
        self, trainjob: Json, runtime: Json | None, without: Collection[PatchManager] = (), with_plugins: bool = True
    ) -> Rendering:
        """As `render`, with the patches of those managers left out. Raises TooLarge."""
        present = tuple(manager for manager in RESERVED if manager in without and has_patch(trainjob, manager))
        trainjob = with_overrides_emptied(trainjob, without)
        identity = [lookup(trainjob, ("metadata", field)) for field in ("name", "generateName", "namespace", "uid")]
        key = json.dumps([identity, trainjob.get("spec")], default=str), id(runtime), present, with_plugins
        if (found := self._recent.pop(key, None)) is None:
            skipped = [manager.value for manager in present]
            found = render(trainjob, runtime, skipped, with_plugins, self._deadline), runtime
        self._recent[key] = found
        if len(self._recent) > _MAX_RECENT:
            del self._recent[next(iter(self._recent))]
        return found[0]
