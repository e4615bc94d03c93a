"""Which nodes a pod's selector, affinity and tolerations let it use."""

from collections.abc import Iterator, Mapping, Sequence

from webhook.paths import Json
from webhook.preflight.nodes.fleet import Fleet, NodeSet, Taint, positions, union
from webhook.scheduling import terms, tolerations

HOSTNAME = "kubernetes.io/hostname"
# The kubelet or the cloud gives these to every node.
UNIVERSAL_LABELS = frozenset(
    {HOSTNAME, "kubernetes.io/arch", "kubernetes.io/os", "node.kubernetes.io/instance-type"}
    | {"topology.kubernetes.io/zone", "topology.kubernetes.io/region"}
    | {"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type"}
    | {"failure-domain.beta.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region"}
)
# Clouds and device operators set labels in these domains by themselves, so nobody thinks of listing them in a shape.
_AUTOMATIC_DOMAINS = (
    *("kubernetes.io", "k8s.io", "google.com", "gke.io", "amazonaws.com", "aws.com", "k8s.aws", "azure.com"),
    *("karpenter.sh", "nvidia.com", "amd.com"),
)
# What a user wrote goes into the key of a remembered answer only up to this length. No valid label is as long.
_MAX_KEY = 1000


def shapes_open_to(fleet: Fleet, key: str) -> NodeSet:
    """The shapes that do not list the label, but whose nodes may have it all the same, with any value."""
    if not fleet.planned:
        return 0
    labelled = fleet.labelled(key)
    silent = fleet.planned & ~labelled
    is_on_every_node = bool(fleet.live) and not fleet.live & ~labelled
    # Once a shape lists such a label, the administrator has thought of it.
    is_overlooked = key.partition("/")[0].endswith(_AUTOMATIC_DOMAINS) and not fleet.planned & labelled
    if key in UNIVERSAL_LABELS or is_on_every_node or is_overlooked:
        return silent
    return union(1 << position for position in positions(silent) if fleet.instances[position] & labelled)


def meeting(fleet: Fleet, expression: Json) -> NodeSet:
    key, operator, values = expression["key"], expression["operator"], expression.get("values") or []
    by_value = fleet.by_label(key)
    if operator in ("In", "NotIn"):
        nodes = union(by_value.get(value, 0) for value in values)
    elif operator in ("Exists", "DoesNotExist"):
        nodes = fleet.labelled(key)
    else:
        accepted = (nodes for value, nodes in by_value.items() if terms.accepts(expression, value))
        nodes = fleet.answers.get((key[:_MAX_KEY], operator, values[0][:_MAX_KEY]), lambda: union(accepted))
    if operator in ("NotIn", "DoesNotExist"):
        nodes = ~nodes
    return (nodes & fleet.all) | shapes_open_to(fleet, key)


def meeting_field(fleet: Fleet, expression: Json) -> NodeSet:
    """The only field is a node's name, which for a node still to come may be anything."""
    named = union(map(fleet.named, expression["values"]))
    return fleet.planned | (named if expression["operator"] == "In" else fleet.live & ~named)


def label_requirements(labels: Mapping[str, str]) -> list[Json]:
    return [terms.requirement(key, "In", (value or "",)) for key, value in labels.items()]


def is_well_formed(pod: Json) -> bool:
    """Whether the API server would take the pod's required node affinity. If not, another policy says so."""
    required = terms.required_terms(pod)
    if required is None:
        return True
    for term in required:
        for field in term.get("matchFields") or ():
            is_by_name = field.get("key") == "metadata.name" and field.get("operator") in ("In", "NotIn")
            if not is_by_name or len(field.get("values") or ()) != 1:
                return False
        if not all(map(_is_well_formed, terms.expressions_of(term))):
            return False
    return bool(required)


def _is_well_formed(expression: Json) -> bool:
    count = len(expression.get("values") or ())
    is_right = {"In": count > 0, "NotIn": count > 0, "Gt": count == 1, "Lt": count == 1}
    is_right |= dict.fromkeys(("Exists", "DoesNotExist"), count == 0)
    return bool(expression.get("key")) and is_right.get(expression.get("operator", ""), False)


def clash_in(term: Json, selector: Mapping[str, str], node_name: str | None) -> list[Json] | None:
    """Requirements on one key that no node can meet together, or None if there are none. An empty term gives []."""
    if terms.is_empty(term):
        return []
    by_key: dict[str, list[Json]] = {}
    for expression in terms.expressions_of(term):
        by_key.setdefault(expression["key"], []).append(expression)
    groups = [label_requirements({key: selector[key]}) + own if key in selector else own for key, own in by_key.items()]
    if fields := term.get("matchFields"):
        groups.append(label_requirements({"metadata.name": node_name} if node_name else {}) + fields)
    return next((group for group in groups if not terms.satisfiable(group)), None)


def possible_terms(pod: Json, selector: Mapping[str, str]) -> list[Json]:
    """The terms that some node could meet. A pod without required affinity has one, which asks for nothing."""
    required = terms.required_terms(pod)
    if required is None:
        return [{}]
    return [term for term in required if clash_in(term, selector, pod.get("nodeName")) is None]


def steps_of(fleet: Fleet, term: Json) -> Iterator[tuple[Json, NodeSet]]:
    """Each requirement of the term, with the nodes that meet it."""
    for expression in terms.expressions_of(term):
        yield expression, meeting(fleet, expression)
    for expression in term.get("matchFields") or ():
        yield expression, meeting_field(fleet, expression)


def matching(fleet: Fleet, term: Json) -> NodeSet:
    nodes = fleet.all
    for _, meeting_it in steps_of(fleet, term):
        nodes &= meeting_it
    return nodes


def untolerated(fleet: Fleet, own: Sequence[Json], is_scheduled: bool) -> tuple[list[Taint], NodeSet]:
    """The taints that keep the pod off a node, and the nodes that have one. The kubelet minds only NoExecute."""

    def compute() -> tuple[list[Taint], NodeSet]:
        by_key: dict[str, list[Json]] = {}
        for toleration in own:
            by_key.setdefault(toleration.get("key") or "", []).append(toleration)
        taints = []
        for taint in sorted(fleet.tainted):
            candidates = by_key.get(taint.key, []) + by_key.get("", [])
            is_tolerated = any(tolerations.tolerates(toleration, taint._asdict()) for toleration in candidates)
            if not is_tolerated and (is_scheduled or taint.effect == "NoExecute"):
                taints.append(taint)
        return taints, union(fleet.tainted[taint] for taint in taints)

    written = repr(own)
    return compute() if len(written) > 4 * _MAX_KEY else fleet.answers.get((written, is_scheduled), compute)
