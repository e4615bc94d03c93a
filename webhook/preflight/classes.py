"""What a pod takes from its PriorityClass and its RuntimeClass, and may therefore not contradict."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.resources import describe_amount, stored_amounts
from webhook.paths import Json, map_at, text_at
from webhook.text import private, public

_PREEMPTS = "PreemptLowerPriority"


class Priority(NamedTuple):
    # Empty for a pod that has no class.
    class_name: str
    value: int
    preemption_policy: str = _PREEMPTS


# The API server makes these itself, so they are in every cluster.
BUILT_IN_PRIORITIES = {
    "system-cluster-critical": Priority("system-cluster-critical", 2_000_000_000),
    "system-node-critical": Priority("system-node-critical", 2_000_001_000),
}


def priority_of(priority_class: Json) -> Priority:
    value = priority_class.get("value")
    return Priority(
        text_at(priority_class, "metadata", "name"),
        value if type(value) is int else 0,
        text_at(priority_class, "preemptionPolicy") or _PREEMPTS,
    )


def default_priority(priority_classes: Iterable[Json]) -> Priority:
    """What a pod gets if it names no class. Of several global defaults, the lowest counts."""
    defaults = [priority_of(each) for each in priority_classes if each.get("globalDefault") is True]
    return min(defaults, key=lambda priority: priority.value, default=Priority("", 0))


def priority_errors(pod_spec: Json, priority: Priority) -> Iterator[FieldError]:
    source = (
        f'PriorityClass "{priority.class_name}" gives' if priority.class_name else "a pod with no PriorityClass gets"
    )
    for field, value in (("priority", priority.value), ("preemptionPolicy", priority.preemption_policy)):
        if pod_spec.get(field) not in (None, value):
            given = private(f"{source} {value}", "its PriorityClass, or the default, gives another")
            remedy = public("; remove it, and set priorityClassName alone")
            yield FieldError(("spec", field), public(f"{field} is {pod_spec[field]}, but ") + given + remedy)


def runtime_class_of(pod_spec: Json, runtime_classes: Mapping[str, Json] | None) -> Json | None:
    """None if the pod names none, or one that is missing or cannot be seen."""
    name = text_at(pod_spec, "runtimeClassName")
    return runtime_classes.get(name) if name and runtime_classes is not None else None


def overhead_of(runtime_class: Json | None) -> Json:
    return map_at(runtime_class, "overhead", "podFixed")


def runtime_class_errors(pod_spec: Json, runtime_class: Json) -> Iterator[FieldError]:
    title = f'RuntimeClass "{text_at(runtime_class, "metadata", "name")}"'
    own, fixed = stored_amounts(pod_spec.get("overhead")), stored_amounts(overhead_of(runtime_class))
    if own and own != fixed:
        amounts = ", ".join(f"{resource}: {describe_amount(resource, amount)}" for resource, amount in fixed.items())
        rule = public(f"overhead must be that of the RuntimeClass, and {title} has ")
        yield FieldError(("spec", "overhead"), rule + private(amounts or "none", "another") + public("; remove it"))
    selector = pod_spec.get("nodeSelector") or {}
    for key, value in map_at(runtime_class, "scheduling", "nodeSelector").items():
        if selector.get(key) not in (None, value):
            start = public(f"the pod selects {key}={selector[key]}, but {title} selects ")
            message = start + private(f"{key}={value}", "another value") + public("; remove the key")
            yield FieldError(("spec", "nodeSelector", key), message)
