"""A TrainJob with its runtime, and the JobSet that Trainer makes from the two."""

import dataclasses
from collections.abc import Collection
from typing import Self

from webhook.caching import lazy
from webhook.cel import EvalError
from webhook.cluster.interface import JOBSETS, TRAINJOBS, ReadFailed, Unknown
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.kinds.defaults import with_defaults
from webhook.kinds.model import Kind, Kinds
from webhook.kube import shape
from webhook.paths import Json, Path, lookup, starts_with, with_value
from webhook.scheduling.modes import MODE_ANNOTATION, ModeRequest
from webhook.text import private, public
from webhook.trainjob.constants import RESERVED, PatchManager
from webhook.trainjob.rendering import Rendering, Renderings
from webhook.trainjob.runtime_patches import our_patch_at, with_patches_of, without_patches
from webhook.trainjob.runtimes import RUNTIME_REF, runtime_as_queued, runtime_reference
from webhook.trainjob.sources import Origin
from webhook.workload import relations
from webhook.workload.model import Workload

# Trainer's key in Config's `controllers`.
TRAINER = "trainer"
DEADLINE: Path = ("spec", "activeDeadlineSeconds")


@dataclasses.dataclass(eq=False)
class TrainJob(Workload):
    """Its `document` has its JobSet at `inner_path`, and its pod sets are that JobSet's."""

    # JobSet and the runtimes are always among them.
    kinds: Kinds = dataclasses.field(kw_only=True, repr=False)
    # It has either its runtime, or the reason why that is missing.
    runtime: Workload | None = None
    runtime_problem: EvalError | None = None
    # The JobSet is rendered without the patches of these managers, and with or without what Trainer's plugins add.
    ignored_patches: Collection[PatchManager] = ()
    with_plugins: bool = True
    # The JobSet as it will be once traingate has mutated it too, if that has been worked out.
    mutated_jobset: Json | None = None
    # All the versions of a TrainJob in one review share these.
    renderings: Renderings = dataclasses.field(default_factory=lambda: Renderings(NO_DEADLINE), repr=False)

    def _with_manifest(self, manifest: Json) -> Self:
        return dataclasses.replace(self, manifest=manifest, mutated_jobset=None)

    def with_runtime(self, runtime: Workload | None, problem: EvalError | None = None) -> Self:
        return dataclasses.replace(self, runtime=runtime, runtime_problem=problem, mutated_jobset=None)

    def with_jobset(self, jobset: Json) -> Self:
        return self if jobset is self.jobset else dataclasses.replace(self, mutated_jobset=jobset)

    def ignoring(self, *managers: PatchManager) -> Self:
        return dataclasses.replace(self, ignored_patches=managers, mutated_jobset=None)

    def without_plugins(self) -> Self:
        old = self.old and self.old.without_plugins()
        return dataclasses.replace(self, old=old, with_plugins=False, mutated_jobset=None)

    def as_kueue_sees_it(self) -> Self:
        """The pod sets keep their names and paths."""
        if self.runtime is None:
            return self
        queued = self.runtime.edited(runtime_as_queued(self.checked, self.runtime.checked))
        return self if queued is self.runtime else self.with_runtime(queued)

    def with_named_runtime(self, reads: Reads, namespace: str) -> Self:
        """With the runtime that it names, or with why there is none. Raises Malformed."""
        reference = runtime_reference(self.checked)
        kind = self.kinds.find(reference.resource) if reference.resource and reference.name else None
        try:
            found = reads.get(kind.resource, namespace, reference.name) if kind else None
        except (Unknown, ReadFailed) as error:
            return self.with_runtime(None, error)
        if kind is None or found is None:
            return self.with_runtime(None, EvalError(public(f"{reference.title} does not exist")))
        runtime = Workload(kind, found, is_stored=True, deadline=self.deadline)
        try:
            _ = runtime.checked
        except shape.Malformed as error:
            problem = private(f"whose {error.describe()}", "with a field of the wrong type")
            raise shape.Malformed(public(f"names a {kind.name} ") + problem, RUNTIME_REF) from None
        return self.with_runtime(runtime)

    @lazy
    def rendering(self) -> Rendering:
        runtime = self.runtime.checked if self.runtime else None
        return self.renderings.of(self.checked, runtime, self.ignored_patches, self.with_plugins)

    @property
    def jobset(self) -> Json:
        return self.mutated_jobset or self.rendering.jobset

    @property
    def jobset_kind(self) -> Kind:
        kind = self.kinds.find(JOBSETS)
        assert kind is not None
        return kind

    def as_jobset(self) -> "OwnedJobSet":
        """The JobSet, as Trainer would write it."""
        old = self.old.as_jobset() if self.old else None
        return OwnedJobSet(self.jobset_kind, self.jobset, old, deadline=self.deadline, owner=self)

    def is_in_jobset(self, path: Path) -> bool:
        return starts_with(path, self.inner_path)

    def origin(self, path: Path) -> Origin:
        """Who set the value at `path` of `document`."""
        if not self.is_in_jobset(path):
            return Origin(path)
        return self.rendering.origin(path[len(self.inner_path) :], self.jobset)

    def origin_as_shown(self, path: Path) -> Origin:
        """For a message. Its author did not write our patches, and would look for them in vain."""
        origin = self.origin(path)
        manager = our_patch_at(self.manifest, origin.path)
        if manager is None:
            return origin
        if manager is PatchManager.PREEMPTION:
            place = MODE_ANNOTATION if lookup(self.manifest, MODE_ANNOTATION) else ("spec",)
            return Origin(place, explanation=public("set by traingate, for the preemption mode"))
        names = ", ".join(mutation.by for mutation in self.record.mutations if mutation.is_in_patch)
        return Origin(("spec",), explanation=public(f"set by traingate, for {names or 'a mutation'}"))

    # The rest is where a TrainJob differs from any other Workload.

    @lazy
    def document(self) -> Json:
        document: Json = with_value(self.checked, self.inner_path, self.jobset)
        return document

    def with_document(self, document: Json) -> Self:
        return self.with_jobset(lookup(document, self.inner_path))

    @lazy
    def authors_part(self) -> Json:
        return without_patches(self.checked, RESERVED)

    def with_authors_part(self, manifest: Json) -> Self:
        return (
            self if manifest is self.authors_part else self.edited(with_patches_of(manifest, self.manifest, RESERVED))
        )

    def authors_field(self, path: Path) -> Path:
        return self.origin(path).path

    def quoting(self, text: str, instead: str = "") -> str:
        """What it quotes may be the runtime's."""
        return private(text, instead)

    @lazy
    def comparable(self) -> Json:
        """The JobSet lies outside its spec, and so need not be rendered for this."""
        return self._comparable(with_defaults(self.checked, self.kind.defaults).get("spec"))

    @lazy
    def mode_requests(self) -> list[ModeRequest]:
        """A mode that the runtime has chosen is final."""
        runtime = self.runtime
        own = lookup(self.checked, MODE_ANNOTATION)
        runtimes = lookup(runtime.manifest, MODE_ANNOTATION) if runtime else None
        requests = [ModeRequest(None, own, MODE_ANNOTATION, runtimes)] if own is not None else []
        if runtimes is not None and runtimes != own:
            requests.append(ModeRequest(None, runtimes, RUNTIME_REF, runtimes))
        annotated = [pod_set for pod_set in self.pod_sets if lookup(pod_set.template, MODE_ANNOTATION) is not None]
        in_runtime = {pod_set.name: pod_set.template for pod_set in runtime.pod_sets} if annotated and runtime else {}
        for pod_set in annotated:
            final = lookup(in_runtime.get(pod_set.name), MODE_ANNOTATION) or runtimes
            path = (*pod_set.path, *MODE_ANNOTATION)
            requests.append(ModeRequest(pod_set.name, lookup(pod_set.template, MODE_ANNOTATION), path, final))
        return requests


@dataclasses.dataclass(eq=False)
class OwnedJobSet(Workload):
    """A JobSet that Trainer writes, or will write, for a TrainJob."""

    owner: TrainJob = dataclasses.field(kw_only=True)
    # Whether it is shown to a policy that covers TrainJobs too, and so has its TrainJob's metadata and deadline.
    shows_owner: bool = False

    @lazy
    def mode_requests(self) -> list[ModeRequest]:
        """It has none, because it takes its TrainJob's modes."""
        return []

    def _unrecorded_modes(self, names: Collection[str], default_mode: str) -> dict[str, str]:
        return self.owner.modes_of(names, default_mode)

    def showing_owner(self) -> Self:
        old = self.old and self.old.showing_owner()
        return dataclasses.replace(self, old=old, shows_owner=True)

    @lazy
    def over_owner(self) -> Json:
        """The manifest, with its TrainJob's labels, annotations and deadline laid under its own."""
        manifest = relations.with_owners_metadata(self.manifest, self.owner.manifest)
        result: Json = with_value(manifest, DEADLINE, lookup(self.owner.manifest, DEADLINE))
        return result


def workload_of(
    kind: Kind, manifest: Json, kinds: Kinds, is_stored: bool = False, deadline: Deadline = NO_DEADLINE
) -> Workload:
    """A TrainJob has yet to be given its runtime."""
    if kind.resource == TRAINJOBS:
        return TrainJob(
            kind, manifest, is_stored=is_stored, deadline=deadline, kinds=kinds, renderings=Renderings(deadline)
        )
    return Workload(kind, manifest, is_stored=is_stored, deadline=deadline)


def runtime_problem(workload: Workload) -> EvalError | None:
    """Why its pods cannot be worked out in full. Only a TrainJob can have such a problem."""
    return workload.runtime_problem if isinstance(workload, TrainJob) else None
