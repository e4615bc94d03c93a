"""The jobs and containers of a JobSet while Trainer fills them in. Each edit notes who made it."""

from collections.abc import Iterable
from typing import Any

from webhook.kube.go_json import round_trip
from webhook.paths import Json, Named, Path, lookup, with_value
from webhook.trainjob.constants import JOB_SPEC, POD_SPEC
from webhook.trainjob.sources import ValueSource, ValueSources, item_key

STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
TRAINER_STEP = "trainer"
# The name of the container that trains, and by convention of the job that holds it.
NODE = "node"


def step_of(job: Json) -> str | None:
    """What a replicated job is for, such as training or fetching the dataset."""
    step: str | None = lookup(job, ("template", "metadata", "labels", STEP_LABEL))
    return step


def _copied_variable(variable: Json) -> Json:
    """A variable of `trainer.env` or of an initializer. Trainer copies it field by field, and misses some."""
    name, source = variable.get("name") or "", variable.get("valueFrom")
    if source is None:
        return {"name": name, "value": variable.get("value") or ""}
    source = round_trip(source, "valueFrom")
    copied: Json = {kind: source[kind] for kind in ("configMapKeyRef", "secretKeyRef") if kind in source}
    if type(source.get("fieldRef")) is dict:
        copied["fieldRef"] = {"fieldPath": source["fieldRef"].get("fieldPath", "")}
    if type(source.get("resourceFieldRef")) is dict:
        copied["resourceFieldRef"] = {"containerName": ""} | source["resourceFieldRef"]
    return {"name": name, "valueFrom": copied}


class Builder:
    """One job or container. An edit replaces `value`; `original` stays as the runtime and the patches left it."""

    def __init__(self, value: Json, place: Path, sources: ValueSources) -> None:
        self.original = self.value = value
        self.name: str = value.get("name") or ""
        # The keyed path from the JobSet, and the sources of the whole JobSet.
        self.place = place
        self.sources = sources

    def sources_at(self, path: Path) -> ValueSources:
        return self.sources.at(*self.place, *path)

    def set(self, path: Path, value: Any, source: ValueSource | None = None) -> None:
        """None removes the field. Without a source, whoever answered for the field before still does."""
        self.value = with_value(self.value, path, value)
        if source is not None:
            self.sources_at(path[:-1]).replaced(path[-1], source)

    def upsert(self, path: Path, items: Iterable[tuple[Json, ValueSource]]) -> None:
        """Each item replaces the one with its key, whole and where that stands, or else is appended."""
        field, sources = path[-1], self.sources_at(path)
        merged = list(lookup(self.value, path) or ())
        positions: dict[tuple[str] | None, int] = {}
        for position, present in enumerate(merged):
            positions.setdefault(item_key(field, present), position)
        for item, source in items:
            key = item_key(field, item)
            position = positions.setdefault(key, len(merged))
            merged[position : position + 1] = [item]
            sources.replaced(key or position, source)
        self.set(path, merged or None)

    def add(self, path: Path, items: Iterable[Json], source: ValueSource) -> None:
        """`upsert` for items that all have one source."""
        self.upsert(path, ((item, source) for item in items))

    def copy_env(self, holder: Json, path: Path) -> None:
        """Gives a container the `env` of `holder`, which stands at `path` in the TrainJob."""
        if env := holder.get("env"):
            copies = [(_copied_variable(entry), ValueSource((*path, "env", index))) for index, entry in enumerate(env)]
            self.upsert(("env",), copies)


class JobBuilder(Builder):
    def __init__(self, job: Json, sources: ValueSources) -> None:
        super().__init__(job, ("spec", "replicatedJobs", Named(job.get("name") or "")), sources)
        self.step = step_of(job)
        pod = lookup(job, POD_SPEC) or {}
        self._lists = {
            field: [self._builder(field, container) for container in pod.get(field) or ()]
            for field in ("containers", "initContainers")
        }
        # These are built backwards so that the first of two containers with one name is found.
        self.containers = {builder.name: builder for builder in reversed(self._lists["containers"])}
        self.init_containers = {builder.name: builder for builder in reversed(self._lists["initContainers"])}

    def _builder(self, field: str, container: Json) -> Builder:
        return Builder(container, (*self.place, *POD_SPEC, field, Named(container.get("name") or "")), self.sources)

    @property
    def count(self) -> int:
        pods: int = lookup(self.value, (*JOB_SPEC, "parallelism"))
        return pods

    def set_count(self, pods: int, source: ValueSource | None = None) -> None:
        for field in ("parallelism", "completions"):
            self.set((*JOB_SPEC, field), pods, source)

    def add_init_container(self, container: Json, source: ValueSource) -> Builder:
        builder = self._builder("initContainers", container)
        self._lists["initContainers"].append(builder)
        self.sources_at((*POD_SPEC, "initContainers")).replaced(Named(builder.name), source)
        return builder

    def finished(self) -> Json:
        job = self.value
        for field, builders in self._lists.items():
            if builders:
                job = with_value(job, (*POD_SPEC, field), [builder.value for builder in builders])
        return job


class JobSetBuilder:
    """What plugins work on: the TrainJob's name and spec, and the jobs of its JobSet."""

    def __init__(self, name: str, spec: Json, jobs: list[JobBuilder]) -> None:
        self.name = name
        self.spec = spec
        self.trainer: Json = spec.get("trainer") or {}
        self.jobs = jobs
        self.jobs_by_name = {job.name: job for job in reversed(jobs)}
        trainer_jobs = [job for job in jobs if job.step == TRAINER_STEP]
        # The TrainJob's image, command and variables go to every job of the trainer step.
        self.trainer_containers = [job.containers[NODE] for job in trainer_jobs if NODE in job.containers]
        # Plugins look only at the first of those jobs.
        self.trainer_job = trainer_jobs[0] if trainer_jobs else None
        self.trainer_container = trainer_jobs[0].containers.get(NODE) if trainer_jobs else None

    @property
    def num_nodes(self) -> int:
        return self.trainer_job.count if self.trainer_job else 1

    @property
    def container_to_configure(self) -> Builder | None:
        """Torch, JAX and XGBoost leave the container alone unless the TrainJob has a `trainer`, even an empty one."""
        return self.trainer_container if self.spec.get("trainer") is not None else None
