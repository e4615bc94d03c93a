"""Takes an object apart into what its author means and what mutations have added.

No author here writes anything that a mutation adds, so the two can be told apart without traingate's record.
"""

import copy
from typing import NamedTuple

from tests.stateful.kinds import GPU, kind_of
from tests.stateful.pack import DEFAULT_TTL
from tests.stateful.upstream import get, without_empty

APPLIED, OWNER, MODE = "traingate.dev/applied", "traingate.dev/owner", "traingate.dev/preemption"
QUEUE = "kueue.x-k8s.io/queue-name"
_SPOT = "cloud.google.com/gke-spot"
_SPOT_NODE = {_SPOT: "true", "cloud.google.com/gke-provisioning": "spot"}
# Whether a pod can run on a tainted spot node, on a spot node without the taint, and on any other node.
_MODES = {
    (False, True, True): None,
    (True, True, True): "allow",
    (True, True, False): "constrain",
    (False, False, True): "prevent",
}


class Pod(NamedTuple):
    image: str
    gpus: int
    volumes: list
    tolerations: list
    # Only Kueue sets this.
    selector: dict | None
    rest: dict


class Job(NamedTuple):
    pods: dict[str, Pod]
    # Each count and each other number of workers, by its path. A Ray group's `suspend` is 0 if it is set, or else 1.
    sizes: dict[str, int]
    is_suspended: bool
    ttl: int | None
    mode: str | None
    labels: dict[str, str]
    # Its finalizers, and the names of its owners.
    holders: frozenset[str]
    # What mutations have added, by the name of the pod, or "" for the object, and a word for the addition.
    added: dict[tuple[str, str], object]

    @property
    def gpus(self):
        sizes = {path.rpartition(".")[2]: size for path, size in self.sizes.items() if not _is_leaders(path)}
        workers = max(next(iter(sizes.values())), sizes.get("minReplicas", 0))
        return self.pods["workers"].gpus * min(workers, sizes.get("maxReplicas", workers)) * sizes.get("suspend", 1)

    def fields(self):
        """The same as one flat map, in which a difference is easy to name."""
        fields = {name: getattr(self, name) for name in ("is_suspended", "ttl", "mode", "labels", "holders")}
        fields |= {
            f"{field} of {name}": value for name, pod in self.pods.items() for field, value in pod._asdict().items()
        }
        fields |= {f"added {what} of {name or 'the object'}": value for (name, what), value in self.added.items()}
        return fields | self.sizes


def _is_leaders(path):
    return "ReplicaSpecs." in path and ".Worker." not in path


def record_of(manifest):
    return manifest["metadata"].get("annotations", {}).get(APPLIED)


def read(manifest, as_sent=False):
    kind, metadata = kind_of(manifest), manifest["metadata"]
    annotations, ttl = metadata.get("annotations", {}), kind.ttl and get(manifest, kind.ttl)
    added = {
        ("", "owner"): annotations.get(OWNER),
        ("", "queue"): (get(manifest, f"{kind.queued_at or 'metadata'}.labels") or {}).get(QUEUE),
        ("", "ttl"): ttl if ttl == DEFAULT_TTL else None,
        ("", "restarts"): get(manifest, "spec.failurePolicy.maxRestarts"),
        ("", "deadline"): get(manifest, "spec.activeDeadlineSeconds")
        or get(manifest, "spec.replicatedJobs.0.template.spec.activeDeadlineSeconds"),
    }
    pods = {}
    for name, spec in kind.pods(manifest, as_sent).items():
        if spec is None:
            continue
        pods[name], in_pod = _read_pod(copy.deepcopy(spec))
        added |= {(name, what): value for what, value in in_pod.items()}
    sizes = {path: get(manifest, path) for path in (*kind.workers, *kind.counts)}
    return Job(
        pods,
        {path: int(not size) if path.endswith(".suspend") else size for path, size in sizes.items()},
        bool(kind.suspend and get(manifest, kind.suspend)),
        None if ttl == DEFAULT_TTL else ttl,
        (get(manifest, f"{kind.mode_at}.annotations") or {}).get(MODE),
        {key: value for key, value in metadata.get("labels", {}).items() if key != QUEUE},
        frozenset([*metadata.get("finalizers", ()), *(owner["name"] for owner in metadata.get("ownerReferences", ()))]),
        {key: value for key, value in added.items() if value},
    )


def _read_pod(spec):
    (container,) = spec.pop("containers")
    registry, _, image = container.pop("image").partition("/")
    volumes, tolerations = spec.pop("volumes", []), spec.pop("tolerations", [])
    variables = [item for item in container.pop("env", ()) if not item["name"].startswith("PET_")]
    added = {
        "mirror": registry != "docker.io" and registry,
        "volumes": [volume for volume in volumes if "secret" not in volume],
        "mounts": container.pop("volumeMounts", None),
        "mode": _mode_of([item for item in tolerations if item["key"] == _SPOT], spec.pop("affinity", None)),
    }
    added |= {item["name"]: [same for same in variables if same["name"] == item["name"]] for item in variables}
    pod = Pod(
        image,
        int(container.pop("resources", {}).get("limits", {}).get(GPU, 0)),
        [volume for volume in volumes if "secret" in volume],
        [item for item in tolerations if item["key"] != _SPOT],
        spec.pop("nodeSelector", None) or None,
        without_empty(spec | {"container": container}),
    )
    return pod, added


def _mode_of(spot_tolerations, affinity):
    terms = get(affinity, "nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms") or [{}]
    terms = [term.get("matchExpressions", []) for term in terms]
    if any(items.count(item) > 1 for items in (spot_tolerations, terms, *terms) for item in items):
        return "applied twice"

    def fits(labels):
        return any(all(_holds(expression, labels) for expression in term) for term in terms)

    reach = bool(spot_tolerations) and fits(_SPOT_NODE), fits(_SPOT_NODE), fits({})
    return _MODES.get(reach, f"no mode: {reach}")


def _holds(expression, labels):
    operator, value = expression["operator"], labels.get(expression["key"])
    matches = value in expression["values"] if operator in ("In", "NotIn") else value is not None
    return matches == (operator in ("In", "Exists"))
