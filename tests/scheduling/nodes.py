"""Whether a pod fits a node, written apart from traingate's own algebra so that it can judge that."""

from typing import NamedTuple


class Node(NamedTuple):
    name: str
    labels: dict
    taints: list


def _meets(expression, labels):
    value, values = labels.get(expression["key"]), expression.get("values", [])
    match expression["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    sign = 1 if expression["operator"] == "Gt" else -1
    return value is not None and value.isdigit() and sign * (int(value) - int(values[0])) > 0


def _tolerates(toleration, taint):
    return (
        toleration.get("key") in (None, taint["key"])
        and toleration.get("effect") in (None, taint["effect"])
        and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
    )


def _in_term(term, node):
    on_labels, on_fields = term.get("matchExpressions", []), term.get("matchFields", [])
    return (
        bool(on_labels or on_fields)
        and all(_meets(expression, node.labels) for expression in on_labels)
        and all(_meets(expression, {"metadata.name": node.name}) for expression in on_fields)
    )


def fits(pod, node):
    required = pod.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    return (
        pod.get("nodeSelector", {}).items() <= node.labels.items()
        and (required is None or any(_in_term(term, node) for term in required["nodeSelectorTerms"]))
        and all(any(_tolerates(own, taint) for own in pod.get("tolerations", [])) for taint in node.taints)
    )
