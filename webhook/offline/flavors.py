"""The ResourceFlavors that a rehearsal admits a job to."""

from typing import NamedTuple

from webhook.paths import Json
from webhook.scheduling import terms, tolerations
from webhook.scheduling.markers import Markers, Mode, Preemption
from webhook.workload.model import Workload, name_of

# A flavor for each pod set, by the pod set's name. A job that is waiting has an empty one.
Assignment = dict[str, Json]

# A second admission, to another flavor, shows whether anything of the first was left behind.
_FEWEST_ADMISSIONS = 2


class Plan(NamedTuple):
    assignments: list[Assignment]
    notes: list[str]


def plan_admissions(workload: Workload, given: list[Json], preemption: Preemption) -> Plan:
    """Enough assignments for each pod set to get each of the given flavors that Kueue could pick for it."""
    modes = workload.modes(preemption.default_mode)
    choices: dict[str, list[Json]] = {}
    notes = []
    makes_some_up = not workload.pod_sets
    for pod_set in workload.pod_sets:
        fitting = [flavor for flavor in given if _could_assign(flavor, pod_set.spec)]
        if unfit := [name_of(flavor) for flavor in given if not _could_assign(flavor, pod_set.spec)]:
            notes.append(f'Kueue would not give job "{pod_set.name}" flavor {", ".join(unfit)}')
        if len(fitting) < _FEWEST_ADMISSIONS:
            made_up = _made_up_flavors(pod_set.spec, modes[pod_set.name], preemption.markers)
            fitting = (fitting + made_up)[:_FEWEST_ADMISSIONS]
            makes_some_up = True
        choices[pod_set.name] = fitting
    if makes_some_up:
        notes.append("flavors named made-up-* are made up; give two ResourceFlavors that fit with --context")
    count = max(map(len, choices.values()), default=_FEWEST_ADMISSIONS)
    assignments = [{name: flavors[turn % len(flavors)] for name, flavors in choices.items()} for turn in range(count)]
    return Plan(assignments, notes)


def describe(assignment: Assignment) -> str:
    return ", ".join(dict.fromkeys(map(name_of, assignment.values()))) or "a flavor"


def _could_assign(flavor: Json, pod: Json) -> bool:
    spec = flavor.get("spec") or {}
    return _tolerates_taints(pod, spec) and _accepts_labels(pod, spec.get("nodeLabels") or {})


def _tolerates_taints(pod: Json, flavor_spec: Json) -> bool:
    """Kueue counts the flavor's own tolerations as the pod's."""
    known = [*(pod.get("tolerations") or ()), *(flavor_spec.get("tolerations") or ())]
    taints = [taint for taint in flavor_spec.get("nodeTaints") or () if taint.get("effect") != "PreferNoSchedule"]
    return all(any(tolerations.tolerates(toleration, taint) for toleration in known) for taint in taints)


def _accepts_labels(pod: Json, labels: Json) -> bool:
    """Kueue looks only at the keys that the flavor labels."""
    for alternative in terms.alternatives(pod, labels):
        relevant = [expression for expression in alternative if expression.get("key") in labels]
        if all(terms.accepts(expression, labels[expression["key"]]) for expression in relevant):
            return True
    return False


def _made_up_flavors(pod: Json, mode: str, markers: Markers) -> list[Json]:
    """Two that suit the pod. Under `constrain` that means spot, or the rehearsal would warn of its own invention."""
    if mode == Mode.CONSTRAIN:
        spot_labels = [{key: value} for key, values in markers.labels.items() for value in values]
        for number, labels in enumerate(spot_labels, 1):
            if _accepts_labels(pod, labels):
                return [_made_up_flavor(f"made-up-spot{number}-{letter}", labels) for letter in "ab"]
    return [_made_up_flavor(f"made-up-{letter}", {}) for letter in "ab"]


def _made_up_flavor(name: str, labels: Json) -> Json:
    spec = {
        "nodeLabels": labels | {"example.com/flavor": name},
        "tolerations": [{"key": f"example.com/{name}", "operator": "Exists"}],
    }
    return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": name}, "spec": spec}
