"""What the scheduler will see of a pod set's pods, and so what they need of a node."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.kube import resources
from webhook.kube.resources import UNIT, Amounts, is_extended_resource, rounded_up
from webhook.paths import Json, Path, lookup
from webhook.preflight.limit_ranges import Range, with_range_defaults
from webhook.scheduling import terms

ANY_TOLERATION: Json = {"operator": "Exists"}
_ANY_ADDRESS = "0.0.0.0"
ANTI_AFFINITY = ("affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
AFFINITY = ("affinity", "podAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
# Controllers add labels like these, which may differ from pod to pod.
_CONTROLLERS_LABELS = ("kubernetes.io/", "k8s.io/", "kubeflow.org/", "job-name", "controller-uid")


class Placement(NamedTuple):
    """What something other than the pod's author adds to it: Kueue for a choice of flavors, or a RuntimeClass."""

    flavors: tuple[str, ...] = ()
    node_labels: Mapping[str, str] = {}
    tolerations: Sequence[Json] = ()


class HostPort(NamedTuple):
    number: int
    protocol: str
    address: str


class OwnTerm(NamedTuple):
    """A term of a required pod affinity or anti-affinity that selects the pod itself."""

    topology_key: str
    selector: str


class Demand(NamedTuple):
    """The pods of one pod set."""

    name: str
    pod_count: int
    # Only its nodeName, nodeSelector, node affinity and tolerations are read.
    spec: Json
    # Of one pod. Each is above zero, and `pods` is among them.
    requests: Amounts
    # All of the pods get the same one of these.
    placements: Sequence[Placement] = (Placement(),)
    host_ports: frozenset[HostPort] = frozenset()
    # Pods that have an equal one of these never share a topology domain.
    repulsions: frozenset[OwnTerm] = frozenset()
    # The pods fall into `replicas` equal groups. With a node label here, each needs one value of it to itself.
    exclusive_topology: str = ""
    replicas: int = 1
    # The topology keys of which all of the pods must share one domain.
    attractions: frozenset[str] = frozenset()


def requests_of(spec: Json, ranges: Sequence[Range], overhead: Json | None) -> Amounts:
    """The API server first copies limits to missing requests, and only then fills in a LimitRange's defaults."""
    spec = resources.with_pod_level_requests(resources.with_container_requests(spec))
    spec = with_range_defaults(spec, _smallest_defaults(ranges)) | {"overhead": overhead or spec.get("overhead")}
    total = resources.pod_requests(spec)
    return {name: rounded_up(name, amount) for name, amount in total.items() if amount > 0} | {"pods": UNIT}


def _smallest_defaults(ranges: Sequence[Range]) -> list[Range]:
    """Of several defaults the API server may take any, so only the smallest is sure to be asked for."""
    givers = [each for each in ranges if each.type == "Container"]
    smallest: Amounts = {}
    for giver in givers:
        for name, amount in resources.amounts_of(giver.default_requests).items():
            smallest[name] = min(amount, smallest.get(name, amount))
    requests = {name: f"{amount}n" for name, amount in smallest.items()}
    return [giver._replace(default_requests=requests) for giver in givers[:1]]


def device_tolerations(requests: Amounts) -> list[Json]:
    """The admission plugin ExtendedResourceToleration adds these, and there is no telling whether it is on."""
    return [
        {"key": name, "operator": "Exists", "effect": "NoSchedule"} for name in requests if is_extended_resource(name)
    ]


def host_ports(spec: Json) -> frozenset[HostPort]:
    """An init container that is no sidecar has ended by the time that the pod runs, so its ports do not count."""
    sidecars = [c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always"]
    found = set()
    for container in (*(spec.get("containers") or ()), *sidecars):
        for port in container.get("ports") or ():
            number = port.get("hostPort") or (spec.get("hostNetwork") is True and port.get("containerPort"))
            if type(number) is int and number > 0:
                found.add(HostPort(number, str(port.get("protocol") or "TCP"), str(port.get("hostIP") or _ANY_ADDRESS)))
    return frozenset(found)


def own_terms(spec: Json, field: Path, labels: Mapping[str, str], namespace: str) -> Iterator[OwnTerm]:
    """`field` is AFFINITY or ANTI_AFFINITY, and `labels` are those that all of the pods are known to have."""
    for term in lookup(spec, field) or ():
        selector, own_keys = term.get("labelSelector"), term.get("matchLabelKeys") or []
        if selector is None or not term.get("topologyKey") or term.get("mismatchLabelKeys"):
            continue
        if not _covers_namespace(term, namespace) or any(_is_unknown(key, labels) for key in own_keys):
            continue
        pairs = [*(selector.get("matchLabels") or {}).items(), *((k, labels[k]) for k in own_keys if k in labels)]
        wanted = [terms.requirement(key, "In", (value,)) for key, value in pairs] + terms.expressions_of(selector)
        if all(not _is_unknown(e.get("key") or "", labels) and terms.accepts(e, labels.get(e["key"])) for e in wanted):
            text = "; ".join(sorted(f"{e['key']} {e['operator']} {e.get('values')}" for e in wanted))
            yield OwnTerm(term["topologyKey"], text)


def _is_unknown(key: str, labels: Mapping[str, str]) -> bool:
    return key not in labels and (not key or any(part in key for part in _CONTROLLERS_LABELS))


def _covers_namespace(term: Json, namespace: str) -> bool:
    listed, selector = term.get("namespaces") or [], term.get("namespaceSelector")
    if selector is None:
        return not listed or namespace in listed
    return namespace in listed or not any(selector.values())
