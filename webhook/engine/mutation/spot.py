"""Patches pod sets to their preemption modes: in their templates, or through our entry among a parent's patches."""

from collections.abc import Callable

from webhook.apiserver.sizes import Room
from webhook.cluster.interface import ReadFailed
from webhook.engine.report import Report, failed_read, finding_of
from webhook.engine.request import Facts
from webhook.engine.verdict import ENGINE, Finding
from webhook.kinds.origins import SetBy
from webhook.kinds.renderer import NoFieldForEntry, Patcher
from webhook.paths import Json, Path, lookup, starts_with, with_values
from webhook.policy.model import DENY, WARN
from webhook.policy.ruleset import BoundPolicy, Settings
from webhook.scheduling import preemption
from webhook.scheduling.markers import SPOT_MODES, Mode, Preemption
from webhook.scheduling.preemption import Patched, Removal
from webhook.scheduling.terms import TERMS
from webhook.text import private, public
from webhook.workload.changes import same
from webhook.workload.model import PodSet, Workload
from webhook.workload.modes import MODE_ANNOTATION, modes_of

# The fields of a pod spec that a mode may change.
PLACEMENT_FIELDS = ("nodeSelector", "tolerations", "affinity")
_TOLERATIONS: Path = ("tolerations",)


def placing_policy(settings: Settings) -> BoundPolicy | None:
    """The policy in whose name pods are patched. With none in force, they are not."""
    return next((bound for bound in settings.policies if bound.policy.applies_preemption_mode), None)


def placement_values(pod_set: PodSet, pod_spec: Json) -> list[tuple[Path, object]]:
    """The edits of an object that give one of its pod sets the placement of `pod_spec`."""
    fields = [field for field in PLACEMENT_FIELDS if pod_spec.get(field) != pod_set.spec.get(field)]
    return [((*pod_set.spec_path, field), pod_spec.get(field)) for field in fields]


def _with_placement(workload: Workload, settings: Preemption, place: Callable[[PodSet, str], Json]) -> Json:
    modes = modes_of(workload, settings.default_mode)
    values = []
    for pod_set in workload.each_pod_set():
        values += placement_values(pod_set, place(pod_set, modes[pod_set.name]))
    return workload.less_implied(with_values(workload.spelt_out, values))


def place_in_templates(workload: Workload, settings: Preemption, policy: BoundPolicy, report: Report) -> Json:
    room = Room(workload.deadline)

    def place(pod_set: PodSet, mode: str) -> Json:
        patched = preemption.apply_mode(pod_set.spec, mode, settings.markers, room)
        warn_of_patch(patched, pod_set.name, pod_set.spec_path, policy, report)
        return patched.pod

    return _with_placement(workload, settings, place)


def place_in_edited_templates(
    workload: Workload, old: Workload, settings: Preemption, policy: BoundPolicy, report: Report
) -> Json:
    """A pod set that an update adds, or edits so that it no longer meets its mode, is patched as on creation."""
    room, stored = Room(workload.deadline), {pod_set.name: pod_set.spec for pod_set in old.pod_sets}

    def place(pod_set: PodSet, mode: str) -> Json:
        if same(stored.get(pod_set.name), pod_set.spec) or not preemption.shortfall(
            pod_set.spec, mode, settings.markers
        ):
            return pod_set.spec
        patched = preemption.apply_mode(pod_set.spec, mode, settings.markers, room)
        warn_of_patch(patched, pod_set.name, pod_set.spec_path, policy, report)
        return patched.pod

    return _with_placement(workload, settings, place)


def with_spot_tolerations(child: Workload, settings: Preemption) -> Json:
    """A child needs its spot tolerations back whenever Kueue's entry has replaced the whole list."""

    def place(pod_set: PodSet, mode: str) -> Json:
        return preemption.with_spot_tolerations(pod_set.spec, settings.markers) if mode in SPOT_MODES else pod_set.spec

    return _with_placement(child, settings, place)


def with_spot_affinity(child: Workload, settings: Preemption) -> Json:
    """Nothing is taken out of a child's selector or tolerations. They may be Kueue's, and validation judges them."""
    room = Room(child.deadline)

    def place(pod_set: PodSet, mode: str) -> Json:
        # An affinity that differs from the controller's own would make its stop fail during an outage.
        if mode == Mode.CONSTRAIN and preemption.keeps_to_spot(pod_set.spec, settings.markers):
            return pod_set.spec
        patched = preemption.apply_mode(pod_set.spec, mode, settings.markers, room)
        placed: Json = with_values(pod_set.spec, [(TERMS, lookup(patched.pod, TERMS))])
        return placed

    return _with_placement(child, settings, place)


def warn_of_patch(
    patched: Patched, pod_set: str, path: Path, policy: BoundPolicy, report: Report, is_sent: bool = True
) -> None:
    """`is_sent` is False for pods that may have their placement from a template."""

    def quoted(text: str, instead: str) -> str:
        return public(text) if is_sent else private(text, instead)

    if patched.removed:
        listed = quoted(f'from job "{pod_set}": {", ".join(map(str, patched.removed))}', "what lets the pods use spot")
        message = public("mode prevent removed ") + listed + public("; to use spot, choose another mode")
        report.findings.append(finding_of(policy, "removed", WARN, message).at(path))
    if patched.kept:
        listed = quoted(f'job "{pod_set}" keeps toleration {", ".join(patched.kept)}', "a job keeps a toleration")
        message = listed + public(", which also covers spot; affinity keeps it off")
        report.findings.append(finding_of(policy, "kept", WARN, message).at(path))


def place_in_entry(parent: Workload, facts: Facts, policy: BoundPolicy, report: Report) -> Json:
    """Takes a parent that has no such entry yet."""
    settings = facts.settings.preemption
    modes = modes_of(parent, settings.default_mode)
    # With no template, an entry would overwrite terms that it cannot see. Validation reports the missing template.
    if parent.template is None or all(mode == Mode.NONE for mode in modes.values()):
        return parent.manifest
    parent, removed_keys = _without_selected_spot(parent, modes, settings)
    templates, room = {}, Room(parent.deadline)
    for pod_set in parent.each_pod_set():
        patched = preemption.apply_mode(pod_set.spec, modes[pod_set.name], settings.markers, room)
        # An entry can replace a list, but it cannot clear one or delete a key.
        lists = {path: lookup(patched.pod, path) for path in (TERMS, _TOLERATIONS)}
        lists = {path: items for path, items in lists.items() if items and items != lookup(pod_set.spec, path)}
        if lists:
            templates[pod_set.name] = {"spec": with_values({}, lists.items())}
        changed_fields = {"affinity"} | ({"tolerations"} if _TOLERATIONS in lists else set())
        removed = [removal for removal in patched.removed if removal.field in changed_fields]
        patched = patched._replace(removed=(*removed_keys.get(pod_set.name, ()), *removed))
        warn_of_patch(patched, pod_set.name, ("spec",), policy, report, is_sent=False)
    # These findings are not the policy's. No action or exception may admit an object that records a mode and lacks it.
    try:
        return parent.becomes.renderer.with_entry(parent.manifest, Patcher.PLACEMENT, templates, facts.installed_fields)
    except ReadFailed as error:
        report.findings.append(failed_read(error))
    except NoFieldForEntry as error:
        # Pods that meet their mode already would only have gained a hint for Kueue.
        unmet = {
            modes[own.name]
            for own in parent.pod_sets
            if preemption.shortfall(own.spec, modes[own.name], settings.markers)
        }
        report.findings += [_unsupported(mode, str(error), parent) for mode in sorted(unmet)]
    return parent.manifest


def _unsupported(mode: str, reason: str, parent: Workload) -> Finding:
    reference = parent.becomes.renderer.template_reference(parent.manifest)
    message = (
        f"preemption mode {mode} cannot be applied: {reason}; "
        f"set the mode on {reference.kind} '{reference.name}', or upgrade {parent.becomes.controller_title}"
    )
    return Finding(ENGINE, "mode-unsupported", DENY, public(message)).at(MODE_ANNOTATION)


def _without_selected_spot(
    parent: Workload, modes: dict[str, str], settings: Preemption
) -> tuple[Workload, dict[str, dict[Removal, None]]]:
    """No entry can delete a selector key, so under `prevent` the author's own are removed where they stand."""
    removed: dict[str, dict[Removal, None]] = {}
    entries_path = parent.becomes.renderer.entries_path(parent.manifest)
    paths = []
    for pod_set in parent.pod_sets:
        selector = pod_set.spec.get("nodeSelector") or {} if modes[pod_set.name] == Mode.PREVENT else {}
        for key in settings.markers.labels:
            if not settings.markers.is_spot(key, selector.get(key)):
                continue
            origin = parent.origin((*pod_set.spec_path, "nodeSelector", key))
            # An earlier entry may have asked for the same, and would come to light once the later one is gone.
            for path in (origin.path, *origin.overridden) if origin.set_by is SetBy.AUTHOR else ():
                value = lookup(parent.manifest, path)
                if not starts_with(path, entries_path) or not settings.markers.is_spot(key, value):
                    break
                paths.append(path)
                removed.setdefault(pod_set.name, {})[Removal("nodeSelector", f"{key}={value}")] = None
    return parent.edited(with_values(parent.manifest, [(path, None) for path in paths])), removed
