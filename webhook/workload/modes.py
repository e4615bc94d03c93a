"""Which preemption mode each pod set is held to."""

from collections.abc import Collection
from typing import NamedTuple

from webhook.kinds.renderer import Patcher
from webhook.paths import Path, lookup
from webhook.scheduling.markers import Mode
from webhook.workload import applied
from webhook.workload.model import Workload

MODE_ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/preemption")


class ModeRequest(NamedTuple):
    """A preemption annotation. Its value may be any text."""

    # None for an annotation on the object itself.
    pod_set: str | None
    mode: str
    path: Path
    # The mode that the object's template has chosen, which is final.
    templates_mode: str | None = None


def mode_requests(workload: Workload) -> list[ModeRequest]:
    """A child has none, because it takes its parent's modes."""
    if workload.parent is not None:
        return []
    requests = []
    template = workload.template
    # Users annotate a CronJob's Job template as they label it for Kueue, so that counts if the object itself has none.
    own_path = MODE_ANNOTATION
    if lookup(workload.checked, own_path) is None:
        own_path = (*workload.kind.queued_metadata, *MODE_ANNOTATION[1:])
    own = lookup(workload.checked, own_path)
    templates_mode = lookup(template.manifest, MODE_ANNOTATION) if template else None
    if own is not None:
        requests.append(ModeRequest(None, own, own_path, templates_mode))
    if templates_mode is not None and templates_mode != own:
        reference = workload.becomes.renderer.template_reference(workload.manifest)
        requests.append(ModeRequest(None, templates_mode, reference.path, templates_mode))
    annotated = [pod_set for pod_set in workload.pod_sets if lookup(pod_set.template, MODE_ANNOTATION) is not None]
    in_template = {pod_set.name: pod_set.template for pod_set in template.pod_sets} if annotated and template else {}
    for pod_set in annotated:
        final = lookup(in_template.get(pod_set.name), MODE_ANNOTATION) or templates_mode
        path = (*pod_set.path, *MODE_ANNOTATION)
        requests.append(ModeRequest(pod_set.name, lookup(pod_set.template, MODE_ANNOTATION), path, final))
    return requests


def chosen_modes(workload: Workload) -> dict[str | None, str]:
    """The modes that annotations choose, by pod set, and under None for the whole object."""
    if workload.parent is not None:
        return chosen_modes(workload.parent)
    return {request.pod_set: request.templates_mode or request.mode for request in mode_requests(workload)}


def modes_of(workload: Workload, default_mode: str) -> dict[str, str]:
    """The mode of each pod set. It is the one that the object was created under, since affinity cannot change later."""
    return _modes(workload, [pod_set.name for pod_set in workload.pod_sets], default_mode)


def modes_to_record(parent: Workload, default_mode: str) -> dict[str, str]:
    """A parent's pod sets are named by its template, and the record goes to whoever asks for a mutation.

    So one that our entry among the parent's patches does not name anyway is recorded under a hash of its name.
    """
    modes = modes_of(parent, default_mode)
    named = parent.becomes.renderer.entry_templates(parent.manifest, Patcher.PLACEMENT)
    return {name if name in named else _hashed(name): mode for name, mode in modes.items()}


def _hashed(name: str) -> str:
    return f"#{applied.fingerprint(name)}"


def _modes(workload: Workload, names: Collection[str], default_mode: str) -> dict[str, str]:
    if workload.kind.is_template:
        # A template runs nothing, so it may be given another mode at any time, and a namespace's default is not for it.
        return _chosen_or(Mode.NONE.value, workload, names)
    if workload.old is not None:
        return _modes(workload.old, names, default_mode)
    recorded = workload.record.modes if workload.is_stored else {}
    keys = {name: name if name in recorded else _hashed(name) for name in names} if recorded else {}
    modes = {name: recorded[key] for name, key in keys.items() if key in recorded}
    unrecorded = [name for name in names if name not in modes]
    if not unrecorded:
        return modes
    if workload.parent is not None:
        return modes | _modes(workload.parent, unrecorded, default_mode)
    return modes | _chosen_or(default_mode, workload, unrecorded)


def _chosen_or(default_mode: str, workload: Workload, names: Collection[str]) -> dict[str, str]:
    chosen = chosen_modes(workload)
    return {name: chosen.get(name, chosen.get(None, default_mode)) for name in names}
