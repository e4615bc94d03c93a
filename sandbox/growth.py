"""Objects in which one list, map or string has grown, or two that multiply. The tests and a benchmark share them."""

import functools
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from webhook.cluster.interface import TRAINING_KINDS
from webhook.crds.catalog import builtin_definitions
from webhook.crds.validation import METADATA
from webhook.paths import Json, Path, format_path, lookup, with_value, with_values
from webhook.scheduling.modes import MODE_ANNOTATION
from webhook.scheduling.terms import TERMS
from webhook.server.admission import API_VERSION
from webhook.trainjob.constants import PatchManager

NAMESPACE = "ml"
SPOT = "cloud.google.com/gke-spot"
POD: Path = ("template", "spec", "template", "spec")
JOBS: Path = ("spec", "replicatedJobs")
RUNTIME_JOBS: Path = ("spec", "template", *JOBS)
PATCHES: Path = ("spec", "runtimePatches")
_OWNERS: Path = ("metadata", "ownerReferences")
_OWNER = [
    {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "name": "t", "uid": "1", "controller": True}
]
_STEP: Path = ("template", "metadata", "labels", "trainer.kubeflow.org/trainjob-ancestor-step")


def job(name: str = "node", **pod: Any) -> Json:
    container = {"name": "node", "image": "trainer:1", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
    made: Json = with_value({"name": name}, POD, {"containers": [container]} | pod)
    return made


def _manifest(api_version: str, kind: str, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": NAMESPACE, "uid": "1", "labels": {"kueue.x-k8s.io/queue-name": "gpus"}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def jobset(*jobs: Json, **spec: Any) -> Json:
    spec = {"suspend": True, "replicatedJobs": list(jobs or [job()])} | spec
    return _manifest("jobset.x-k8s.io/v1alpha2", "JobSet", "llm", spec)


def runtime(*jobs: Json) -> Json:
    steps = [with_value(each, _STEP, "trainer") for each in jobs or [job()]]
    spec = {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": steps}}}
    return _manifest("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", "torch", spec)


def trainjob(**spec: Any) -> Json:
    spec = {"suspend": True, "runtimeRef": {"name": "torch", "kind": "TrainingRuntime"}, "trainer": {}} | spec
    return _manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", "tune", spec)


def patch(manager: str = "example.com/me", job: str = "node", **pod: Any) -> Json:
    jobs = [with_value({"name": job}, POD, pod)]
    return {"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}


_PLAIN_RUNTIME = runtime()


class Grown(NamedTuple):
    manifest: Json
    # The runtime that a TrainJob names.
    runtime: Json = _PLAIN_RUNTIME


class Case(NamedTuple):
    name: str
    # It takes the number of entries, or of characters.
    grow: Callable[[int], Grown]


def _example(schema: Json, number: int, is_full: bool) -> Any:
    """A value that differs for each number. A map has its required fields, or if `is_full` all its strings too."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        wanted = [name for name in fields if name in schema.get("required", ()) or (is_full and _is_text(fields[name]))]
        return {name: _example(fields[name], number, is_full) for name in wanted}
    if schema.get("type") == "array":
        return [_example(schema["items"], number, is_full)]
    return {"string": f"x{number}", "boolean": True}.get(schema.get("type", ""), number)


def _is_text(schema: Json) -> bool:
    return schema.get("type") == "string"


def _placed(base: Any, schema: Json, path: Path, value: Any) -> Any:
    """`base` with the value at `path`, and with the required fields of whatever has to be made on the way."""
    if not path:
        return value
    base = _example(schema, 0, is_full=False) if base is None else base
    if path[0] == 0:
        return [_placed(base[0], schema["items"], path[1:], value), *base[1:]]
    return base | {path[0]: _placed(base.get(path[0]), schema["properties"][path[0]], path[1:], value)}


def _growths(schema: Json, path: Path) -> Iterator[tuple[Path, str, Callable[[int], Any]]]:
    """Each place at or below `path` that can grow, with each way in which it can."""
    if items := schema.get("items"):
        yield path, "distinct", lambda count: [_example(items, number, is_full=True) for number in range(count)]
        yield path, "equal", lambda count: [_example(items, 0, is_full=False)] * count
        yield from _growths(items, (*path, 0))
    elif values := schema.get("additionalProperties"):
        yield path, "distinct", lambda count: {f"k{n}": _example(values, n, is_full=True) for n in range(count)}
        yield path, "invalid", _invalid_keys
        yield path, "long", lambda length: {"k": "x" * length}
    elif _is_text(schema) and "enum" not in schema:
        yield path, "long", lambda length: "x" * length
    for name, field in schema.get("properties", {}).items():
        yield from _growths(field, (*path, name))


def _in_field(base: Json, schema: Json, path: Path, grow: Callable[[int], Any]) -> Callable[[int], Grown]:
    return lambda count: Grown(_placed(base, schema, path, grow(count)))


def schema_cases() -> Iterator[Case]:
    """Each list, map and string of each kind. The two kinds of runtime have one schema, so one stands for both."""
    patched = trainjob(runtimePatches=[patch(containers=[{"name": "node"}])])
    definitions = builtin_definitions()
    for base in (jobset(), runtime(), patched):
        schema = with_value(definitions[base["kind"]], ("properties", "metadata"), METADATA)
        for root in ("metadata", "spec"):
            for path, way, grow in _growths(schema["properties"][root], (root,)):
                yield Case(f"{base['kind']} {format_path(path)}, {way}", _in_field(base, schema, path, grow))


def _keys(count: int) -> Json:
    return {f"k{number}": "v" for number in range(count)}


def _invalid_keys(count: int) -> Json:
    return {f"-{number}": "-" for number in range(count)}


def _amounts(count: int) -> Json:
    return {f"example.com/r{number}": f"{number + 1}" for number in range(count)}


def _named(count: int, **more: Any) -> list[Json]:
    return [{"name": f"n{number}"} | more for number in range(count)]


def _affinity(terms: list[Json]) -> Any:
    return with_value({}, TERMS, terms)["affinity"]


def _in(key: str, *values: str) -> Json:
    return {"key": key, "operator": "In", "values": list(values)}


def _zones(count: int) -> Any:
    return _affinity([{"matchExpressions": [_in("zone", f"z{number}")]} for number in range(count)])


def _tolerations(count: int) -> list[Json]:
    """That many of each sort: for spot alone, for spot among others, and for something else."""
    sorts: list[Json] = [{"key": SPOT, "value": "true"}, {"operator": "Exists"}, {"key": "gpu"}]
    return [sort | {"tolerationSeconds": number} for sort in sorts for number in range(count)]


def _secrets(count: int, prefix: str) -> list[Json]:
    return [{"name": f"v{number}", "secret": {"secretName": f"{prefix}{number}"}} for number in range(count)]


def _jobs(count: int, **pod: Any) -> list[Json]:
    return [job(f"j{number}", **pod) for number in range(count)]


def _in_jobset(**pod: Any) -> Grown:
    return Grown(jobset(job(**pod)))


def _in_patch(**pod: Any) -> Grown:
    return Grown(trainjob(runtimePatches=[patch(**pod), {"manager": PatchManager.KUEUE.value}]))


def _in_placed_job(**pod: Any) -> Grown:
    """A filled entry of Kueue's has the job judged twice, with it and without."""
    return Grown(trainjob(runtimePatches=[patch(**pod), patch(PatchManager.KUEUE.value, nodeSelector={"zone": "a"})]))


def _patches(count: int, **pod: Any) -> Json:
    return trainjob(runtimePatches=[patch(f"example.com/m{number}", **pod) for number in range(count)])


def _pod_products(place: Callable[..., Grown]) -> dict[str, Callable[[int], Grown]]:
    def one_term(expressions: list[Json]) -> Grown:
        return place(affinity=_affinity([{"matchExpressions": expressions}]))

    def containers(count: int) -> list[Json]:
        return _named(count, image="i", volumeMounts=[{"name": "none", "mountPath": "/m"}])

    def bounds(count: int) -> list[Json]:
        return [{"key": "a", "operator": "Gt", "values": [str(number)]} for number in range(count)]

    return {
        "terms and selector keys": lambda n: place(affinity=_zones(n), nodeSelector=_keys(n)),
        "terms": lambda n: place(affinity=_zones(n)),
        "terms that ask for spot": lambda n: place(affinity=_affinity([{"matchExpressions": [_in(SPOT, "true")]}] * n)),
        "expressions that ask for spot": lambda n: one_term(
            [_in(SPOT, "true")] * n + [_in(key, "v") for key in _keys(n)]
        ),
        "values of spot and others": lambda n: one_term([_in(SPOT, *["true"] * n, *_keys(n))]),
        "values and bounds": lambda n: one_term([_in("a", *map(str, range(n))), *bounds(n)]),
        "tolerations of each sort": lambda n: place(tolerations=_tolerations(n)),
        "plain tolerations": lambda n: place(tolerations=[{"key": key} for key in _keys(n)]),
        "Secret volumes": lambda n: place(volumes=_secrets(n, "s")),
        "forbidden Secret volumes": lambda n: place(volumes=_secrets(n, "mlrun-auth-secrets.")),
        "equal forbidden Secrets": lambda n: place(imagePullSecrets=[{"name": "mlrun-auth-secrets.a"}] * n),
        "containers and volumes": lambda n: place(containers=containers(n), volumes=_named(n, emptyDir={})),
        "amounts": lambda n: place(initContainers=_named(1, resources={"limits": _amounts(n)})),
        "a long name above variables": lambda n: place(containers=[{"name": "x" * n, "env": _named(n)}]),
        "a name at the limit above variables": lambda n: place(containers=[{"name": "x" * 512, "env": _named(n)}]),
    }


def _chain(count: int) -> Grown:
    waits = [{"dependsOn": [{"name": f"j{number}", "status": "Complete"}]} for number in range(count)]
    return Grown(jobset(*(each | wait for each, wait in zip(_jobs(count), [{}, *waits], strict=False))))


def _overrides(jobs: int, keys: int) -> Grown:
    override = {"targetJobs": [{"name": f"j{number}"} for number in range(jobs)], "spec": {"nodeSelector": _keys(keys)}}
    return Grown(trainjob(podTemplateOverrides=[override]), runtime(*_jobs(jobs)))


def _jobs_and_patches(count: int) -> Grown:
    patches = [patch(f"example.com/m{number}", f"j{number}", nodeSelector={SPOT: "true"}) for number in range(count)]
    return Grown(trainjob(runtimePatches=patches), runtime(*_jobs(count)))


def _forged_record(manifest: Json, count: int) -> Grown:
    paths = [["metadata", "labels", key] for key in _keys(count)]
    mutations = [{"by": f"ttl/m{n}", "edits": [{"path": path, "new": "v"}]} for n, path in enumerate(paths)]
    record = {"fields": [{"path": path, "before": None} for path in paths], "mutations": mutations}
    values = [(("metadata", "annotations", "traingate.dev/applied"), json.dumps(record))]
    return Grown(with_values(manifest, [*values, *((tuple(path), "v") for path in paths)]))


def _in_runtime(**pod: Any) -> Grown:
    return Grown(runtime(job(**pod)))


def _from_runtime(**pod: Any) -> Grown:
    return Grown(trainjob(), runtime(job(**pod)))


def _claims(count: int) -> list[Json]:
    return [{"templates": [{"metadata": name} for name in _named(count)]}]


_PRODUCTS: dict[str, Callable[[int], Grown]] = {
    "JobSet: replicated jobs": lambda n: Grown(jobset(*_jobs(n))),
    "JobSet: jobs that each wait for the last": _chain,
    "JobSet: 250 jobs and their variables": lambda n: Grown(jobset(*_jobs(250, containers=[{"env": _named(n)}]))),
    "JobSet: 250 jobs and claims": lambda n: Grown(jobset(*_jobs(250), volumeClaimPolicies=_claims(n))),
    "JobSet: 250 jobs and unknown targets": lambda n: Grown(
        jobset(*_jobs(250), successPolicy={"operator": "All", "targetReplicatedJobs": list(_keys(n))})
    ),
    "JobSet: an owner and selector keys": lambda n: Grown(
        with_value(jobset(job(nodeSelector=_keys(n))), _OWNERS, _OWNER)
    ),
    "JobSet: 250 jobs and invalid labels": lambda n: Grown(
        jobset(*(with_value(each, (*POD[:-1], "metadata", "labels"), _invalid_keys(n)) for each in _jobs(250)))
    ),
    "JobSet: 250 jobs, containers and amounts": lambda n: Grown(
        jobset(*_jobs(250, containers=_named(4, resources={"limits": _amounts(4)}, env=_named(n, value="v"))))
    ),
    "TrainJob: 250 jobs, containers and amounts": lambda n: Grown(
        trainjob(runtimePatches=[patch(job="j0", nodeSelector=_keys(n))]),
        runtime(*_jobs(250, containers=_named(4, resources={"limits": _amounts(4)}))),
    ),
    "JobSet: a forged record": lambda n: _forged_record(jobset(), n),
    "TrainJob: a forged record": lambda n: _forged_record(trainjob(), n),
    "TrainJob: patches that each select spot": lambda n: Grown(_patches(n, nodeSelector={SPOT: "true"})),
    "TrainJob: two patches with the same keys": lambda n: Grown(_patches(2, nodeSelector=_keys(n))),
    "TrainJob: patches and keys": lambda n: Grown(_patches(n, nodeSelector=_keys(n))),
    "TrainJob: patches and the runtime's volumes": lambda n: Grown(
        _patches(n, volumes=_named(1)), runtime(job(volumes=_named(4 * n)))
    ),
    "TrainJob: jobs and patches": _jobs_and_patches,
    "TrainJob: jobs and variables": lambda n: Grown(trainjob(trainer={"env": _named(n)}), runtime(*_jobs(n))),
    "TrainJob: jobs and a long image": lambda n: Grown(trainjob(trainer={"image": "x" * n}), runtime(*_jobs(100))),
    "TrainJob: jobs and an override's keys": lambda n: _overrides(n, n),
    "TrainJob: variables": lambda n: Grown(trainjob(trainer={"env": _named(n, value="v")})),
}
_PLACES = {
    "JobSet": _in_jobset,
    "runtime": _in_runtime,
    "patch": _in_patch,
    "placed TrainJob": _in_placed_job,
    "TrainJob's runtime": _from_runtime,
}
PRODUCTS = _PRODUCTS | {
    f"{title}: {name}": grow for title, place in _PLACES.items() for name, grow in _pod_products(place).items()
}


@functools.cache
def all_cases() -> dict[str, Callable[[int], Grown]]:
    return PRODUCTS | dict(schema_cases())


def with_toleration(manifest: Json) -> Json:
    """A user's edit: one more toleration for the first job."""
    if manifest["kind"] == "TrainJob":
        added = patch("example.com/edit", tolerations=[{"key": "added"}])
        return dict(with_value(manifest, PATCHES, [added, *(lookup(manifest, PATCHES) or ())]))
    path = (*(JOBS if manifest["kind"] == "JobSet" else RUNTIME_JOBS), 0, *POD, "tolerations")
    return dict(with_value(manifest, path, [*(lookup(manifest, path) or ()), {"key": "added"}]))


CONFIG = {"apiVersion": "traingate.dev/v1alpha1", "kind": "Config", "preemption": {"providers": ["gke"]}}


def _object(api_version: str, kind: str, name: str, namespace: str = "", **fields: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}} | fields


_KUEUE_API = "kueue.x-k8s.io/v1beta2"
_QUOTA = {"name": "a100", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 512}]}
_GROUPS = [{"coveredResources": ["nvidia.com/gpu"], "flavors": [_QUOTA]}]
_RESTRICTED = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
_LIMITS = [{"type": "Container", "max": {"memory": "1Ti"}, "default": {"memory": "1Gi"}}]
# With one object of each kind in sight, none of the policies on whether a job will start returns early.
INVENTORY = [
    _object("v1", "Namespace", "", metadata=_RESTRICTED),
    _object("v1", "Node", "a3", status={"allocatable": {"nvidia.com/gpu": 8, "cpu": 64, "memory": "1Ti", "pods": 110}}),
    _object("v1", "LimitRange", "sizes", NAMESPACE, spec={"limits": _LIMITS}),
    _object("v1", "ResourceQuota", "all", NAMESPACE, spec={"hard": {"requests.nvidia.com/gpu": "512"}}),
    *(_object("v1", kind, "one", NAMESPACE) for kind in ("ConfigMap", "Secret", "PersistentVolumeClaim")),
    _object("v1", "ServiceAccount", "default", NAMESPACE),
    _object(_KUEUE_API, "LocalQueue", "gpus", NAMESPACE, spec={"clusterQueue": "all"}),
    _object(_KUEUE_API, "ClusterQueue", "all", spec={"namespaceSelector": {}, "resourceGroups": _GROUPS}),
    _object(_KUEUE_API, "ResourceFlavor", "a100", spec={}),
]


class Review(NamedTuple):
    write: str
    # "mutate" or "validate".
    phase: str
    body: bytes
    # The runtime and the TrainJob that it reads from the cluster.
    context: list[Json]


def body_of(manifest: Json, old: Json | None = None, user: str = "alice") -> bytes:
    served = TRAINING_KINDS[manifest["kind"]]
    request = {
        "uid": "growth",
        "kind": {"group": served.group, "version": served.versions[0], "kind": served.kind},
        "namespace": NAMESPACE,
        "operation": "CREATE" if old is None else "UPDATE",
        "userInfo": {"username": user},
        "object": manifest,
        "oldObject": old,
    }
    return orjson.dumps({"apiVersion": API_VERSION, "kind": "AdmissionReview", "request": request})


def heaviest() -> list[Review]:
    """Reviews that are judged in full and cost about the most that one can, under the default policies and CONFIG.

    Each is a JobSet's, so none needs anything in the cluster. INVENTORY makes them heavier still.
    """
    reviews = []
    for name, count in (("JobSet: replicated jobs", 250), ("JobSet: forbidden Secret volumes", 12_000)):
        stored = PRODUCTS[name](count).manifest
        reviews.append(Review(f"a user's edit, {name}", "validate", body_of(with_toleration(stored), stored), []))
    terms = with_value(PRODUCTS["JobSet: terms"](600).manifest, MODE_ANNOTATION, "constrain")
    return [*reviews, Review("creation, JobSet: terms", "mutate", body_of(terms), [])]
