"""A TrainJob's preemption mode: our item of its runtimePatches, and what Trainer's JobSet needs besides."""

from webhook.kube.sizes import SizeBudget
from webhook.paths import Json, Path, lookup, starts_with, with_values
from webhook.scheduling import preemption
from webhook.scheduling.modes import SPOT_MODES, Mode, Preemption
from webhook.scheduling.preemption import Removal
from webhook.scheduling.terms import TERMS
from webhook.trainjob.model import TrainJob
from webhook.trainjob.runtime_patches import patches_path
from webhook.trainjob.sources import SetBy
from webhook.workload.model import PodSet, Workload
from webhook.workload.placement import Placed, with_placement

_TOLERATIONS: Path = ("tolerations",)


def mode_patch(trainjob: TrainJob, settings: Preemption) -> tuple[TrainJob, dict[str, Json], list[Placed]]:
    """Takes a TrainJob that has no such patch yet. Gives it, the patch's pod templates, and what those come to."""
    modes = trainjob.modes(settings.default_mode)
    # With no runtime, a patch would overwrite terms that it cannot see. Validation reports the missing runtime.
    if trainjob.runtime is None or all(mode == Mode.NONE for mode in modes.values()):
        return trainjob, {}, []
    trainjob, removed_keys = _without_selected_spot(trainjob, modes, settings)
    templates, placed, room = {}, [], SizeBudget(trainjob.deadline)
    for pod_set in trainjob.each_pod_set():
        patched = preemption.apply_mode(pod_set.spec, modes[pod_set.name], settings.markers, room)
        # A patch can replace a list, but it cannot clear one or delete a key.
        lists = {path: lookup(patched.pod, path) for path in (TERMS, _TOLERATIONS)}
        lists = {path: items for path, items in lists.items() if items and items != lookup(pod_set.spec, path)}
        if lists:
            templates[pod_set.name] = {"spec": with_values({}, lists.items())}
        changed_fields = {"affinity"} | ({"tolerations"} if _TOLERATIONS in lists else set())
        removed = [removal for removal in patched.removed if removal.field in changed_fields]
        patched = patched._replace(removed=(*removed_keys.get(pod_set.name, ()), *removed))
        placed.append(Placed(pod_set.name, ("spec",), patched))
    return trainjob, templates, placed


def _without_selected_spot(
    trainjob: TrainJob, modes: dict[str, str], settings: Preemption
) -> tuple[TrainJob, dict[str, dict[Removal, None]]]:
    """No patch can delete a selector key, so under `prevent` the author's own are removed where they stand."""
    removed: dict[str, dict[Removal, None]] = {}
    patches, paths = patches_path(trainjob.manifest), []
    for pod_set in trainjob.pod_sets:
        selector = pod_set.spec.get("nodeSelector") or {} if modes[pod_set.name] == Mode.PREVENT else {}
        for key in settings.markers.labels:
            if not settings.markers.is_spot(key, selector.get(key)):
                continue
            origin = trainjob.origin((*pod_set.spec_path, "nodeSelector", key))
            # An earlier patch may have asked for the same, and would come to light once the later one is gone.
            for path in (origin.path, *origin.overridden) if origin.set_by is SetBy.AUTHOR else ():
                value = lookup(trainjob.manifest, path)
                if not starts_with(path, patches) or not settings.markers.is_spot(key, value):
                    break
                paths.append(path)
                removed.setdefault(pod_set.name, {})[Removal("nodeSelector", f"{key}={value}")] = None
    return trainjob.edited(with_values(trainjob.manifest, [(path, None) for path in paths])), removed


def with_spot_tolerations(jobset: Workload, settings: Preemption) -> Json:
    """A JobSet needs its spot tolerations back whenever Kueue's patch has replaced the whole list."""

    def place(pod_set: PodSet, mode: str) -> Json:
        return preemption.with_spot_tolerations(pod_set.spec, settings.markers) if mode in SPOT_MODES else pod_set.spec

    return with_placement(jobset, settings, place) if settings.markers.tolerations else jobset.manifest


def with_spot_affinity(jobset: Workload, settings: Preemption) -> Json:
    """Nothing is taken out of a JobSet's selector or tolerations. They may be Kueue's, and validation judges them."""
    room = SizeBudget(jobset.deadline)

    def place(pod_set: PodSet, mode: str) -> Json:
        # An affinity that differs from Trainer's own would make its stop fail during an outage.
        if mode == Mode.CONSTRAIN and preemption.keeps_to_spot(pod_set.spec, settings.markers):
            return pod_set.spec
        patched = preemption.apply_mode(pod_set.spec, mode, settings.markers, room)
        placed: Json = with_values(pod_set.spec, [(TERMS, lookup(patched.pod, TERMS))])
        return placed

    return with_placement(jobset, settings, place)
