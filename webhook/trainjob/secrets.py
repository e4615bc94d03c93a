"""The Secrets that a TrainJob and its JobSet name, and who brought each."""

from collections.abc import Iterator

import orjson

from webhook.paths import Json, Named, Path, PathNamer, item_name
from webhook.trainjob.constants import PatchManager
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.plugins import is_plugins_secret
from webhook.trainjob.runtime_patches import patch_paths
from webhook.trainjob.sources import SetBy
from webhook.workload import applied
from webhook.workload.model import PodSet
from webhook.workload.secrets import SecretReference, in_pod_spec, outside_pod_templates


def in_pods(workload: TrainJob | OwnedJobSet) -> Iterator[SecretReference]:
    """Of a TrainJob, those that its author wrote are left out, since they are found in the author's own fields."""
    for pod_set in workload.each_pod_set():
        for reference in in_pod_spec(_without_plugins_secrets(pod_set, workload), pod_set.spec_path):
            workload.deadline.check()
            if isinstance(workload, OwnedJobSet) or workload.origin(reference.path).set_by is not SetBy.AUTHOR:
                yield reference


def _without_plugins_secrets(pod_set: PodSet, workload: TrainJob | OwnedJobSet) -> Json:
    """A Secret that Trainer makes for this very job, such as an MPI job's SSH keys, does not count."""

    def is_plugins(index: int, volume: Json) -> bool:
        if isinstance(workload, OwnedJobSet):
            return is_plugins_secret(workload.owner.name, volume)
        path = (*pod_set.spec_path, "volumes", index)
        return is_plugins_secret(workload.name, volume) and workload.origin(path).set_by is SetBy.PLUGIN

    # The volume is emptied and not removed, so that the paths of the others stay right.
    volumes: list[Json] = [
        {} if is_plugins(*each) else each[1] for each in enumerate(pod_set.spec.get("volumes") or ())
    ]
    return pod_set.spec | {"volumes": volumes}


def hashes_of_uses(trainjob: TrainJob) -> set[str]:
    """One for each use of a Secret in the TrainJob's own fields."""
    namer = PathNamer(trainjob.manifest)
    return {_hash(reference, namer) for reference in outside_pod_templates(trainjob)}


def _hash(reference: SecretReference, namer: PathNamer) -> str:
    return applied.long_hash(orjson.dumps([reference.name, namer.without_indexes(reference.path)], default=list))


class Supplied:
    """What the runtime and the platform's mutations bring. What a tenant's mutation adds is the submitter's."""

    def __init__(self, trainjob: TrainJob) -> None:
        self._trainjob = trainjob
        self._namer = PathNamer(trainjob.manifest)
        self._paths: set[Path] = set()
        mutations = trainjob.record.mutations
        for mutation in (mutation for mutation in mutations if not mutation.is_tenants):
            if mutation.is_in_patch:
                self._paths.update(patch_paths(trainjob.manifest, PatchManager.MUTATIONS))
            for edit in mutation.written_through:
                added = edit.new if edit.start is not None else None
                self._paths |= {(*edit.path, Named(item_name(item) or "")) for item in added} if added else {edit.path}
        # Tenants' mutations share those places with the platform's.
        self._is_shared = any(mutation.is_tenants for mutation in mutations)
        self._platforms = {use for mutation in mutations if not mutation.is_tenants for use in mutation.secrets}

    def __contains__(self, reference: SecretReference) -> bool:
        if self._trainjob.is_in_jobset(reference.path):
            return True
        named = self._namer.by_name(reference.path)
        is_in_our_place = any(named[:length] in self._paths for length in range(len(named) + 1))
        return is_in_our_place and (not self._is_shared or _hash(reference, self._namer) in self._platforms)
