"""The fields of the view that are about pod sets, whatever kind holds them."""

from typing import Any

from webhook.caching import lazy
from webhook.cel import Struct
from webhook.cel.libraries.quantities import QuantityValue
from webhook.cel.libraries.strings import quote
from webhook.kube.pods import CONTAINER_LISTS
from webhook.kube.resources import added
from webhook.paths import Json, PathNamer, format_path, format_pointer, list_at, text_at
from webhook.scheduling import preemption
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.trainjob.secrets import Supplied, in_pods
from webhook.view import totals
from webhook.view.fields import Field, Located, View, record, require_types
from webhook.workload import secrets
from webhook.workload.additions import added_containers, whole_template
from webhook.workload.model import PodSet, Workload
from webhook.workload.secrets import SecretReference, Use

POD = record("job", "count", "metadata", "spec", "path", "pointer", preemption=record("mode", "met", "reason", "path"))
POD |= record("requests", "gpus", "maySpot")
_CONTAINER = record("name", "job", "spec", "path", "pointer", "gpus")
_POD_RESOURCES: Json = {"resources": {"limits": {}, "requests": {}}}
_SECRET_REF = record("name", "path", "fromRuntime", "isNew")


class _Pod(Struct):
    __slots__ = ("_environment", "_mode", "_pod_set", "_whole_spec")
    fields = POD

    def __init__(self, pod_set: PodSet, view: View) -> None:
        self._pod_set = pod_set
        self._environment = view.environment
        self._mode = view.mode_of(pod_set.name)
        self._whole_spec = whole_template(view.workload, pod_set).get("spec") or {}
        metadata = pod_set.template.get("metadata") or {}
        spec = pod_set.spec if view.environment.is_mutating else self._whole_spec
        self.update(job=pod_set.name, count=pod_set.pod_count, metadata=metadata, spec=spec)

    def count_gpus(self) -> totals.Gpus:
        require_types(self._whole_spec, _POD_RESOURCES)
        return totals.gpus_of_pod(self._whole_spec, self._environment)

    def gpus_of(self, container: Json) -> int:
        """Those of a pod that has only this container, and only the claims that it names."""
        self._environment.deadline.check()
        require_types(container, _POD_RESOURCES)
        used = {text_at(claim, "name") for claim in list_at(container, "resources", "claims")}
        claims = [
            each for each in list_at(self._whole_spec, "resourceClaims") if used and text_at(each, "name") in used
        ]
        return totals.gpus_of_pod({"containers": [container], "resourceClaims": claims}, self._environment).in_all

    def compute(self, field: str) -> Any:
        if field == "path":
            return format_path(self._pod_set.path)
        if field == "pointer":
            return format_pointer(self._pod_set.path)
        self._environment.deadline.check()
        if field == "requests":
            require_types(self._whole_spec, _POD_RESOURCES)
            return totals.as_quantities(totals.requests_of_pod(self._whole_spec))
        if field == "gpus":
            return self.count_gpus().in_all
        settings = self._environment.preemption
        if field == "maySpot":
            return preemption.may_spot(self["spec"], self._mode, settings)
        problem = preemption.shortfall(self["spec"], self._mode, settings.markers)
        if problem is None:
            return Located(self._pod_set.path, mode=self._mode, met=True, reason="")
        return Located((*self._pod_set.spec_path, problem.field), mode=self._mode, met=False, reason=problem.reason)


def _requests(view: View) -> dict[str, QuantityValue]:
    """All pod sets count, even those that run one after the other, as they do for Kueue."""
    of_pod_sets = (
        {name: amount.nanos * pod["count"] for name, amount in pod["requests"].items()}
        for pod in view["pods"]
        if pod["count"] > 0
    )
    return totals.as_quantities(added(of_pod_sets))


def _gpus(view: View) -> int:
    pods = view.workload.deadline.during(view["pods"])
    return totals.gpus_of_job((pod["count"], pod.count_gpus()) for pod in pods if pod["count"] > 0)


class _Container(Struct):
    """It has no `__init__`, so that making one costs about as much as making a dict."""

    __slots__ = ("pod",)
    fields = _CONTAINER
    pod: _Pod

    def compute(self, field: str) -> int:
        return self.pod.gpus_of(self["spec"])


def _containers(view: View) -> list[Json]:
    """One that a controller adds to several pod sets is written once, and so is listed once."""
    found: dict[str, Json] = {}
    for pod_set, pod in zip(view.workload.pod_sets, view["pods"], strict=True):
        places = [
            (container, f"{pod['path']}.spec.{field}[{index}]", f"{pod['pointer']}/spec/{field}/{index}")
            for field in CONTAINER_LISTS
            for index, container in enumerate(pod_set.spec.get(field) or ())
        ]
        for path, fields in added_containers(view.workload, pod_set):
            places.append((fields, format_path(path), format_pointer(path)))
        for spec, text, pointer in places:
            item = _Container(name=spec.get("name") or "", job=pod_set.name, spec=spec, path=text, pointer=pointer)
            item.pod = pod
            found.setdefault(pointer, item)
    return list(found.values())


def _volumes(view: View) -> list[Json]:
    return [
        {
            "job": pod["job"],
            "name": volume.get("name") or "",
            "spec": volume,
            "path": f"{pod['path']}.spec.volumes[{index}]",
            "pointer": f"{pod['pointer']}/spec/volumes/{index}",
        }
        for pod in view["pods"]
        for index, volume in enumerate(pod["spec"].get("volumes") or ())
    ]


def _node_selectors(view: View) -> list[Json]:
    """Each key is quoted in its path, even one that could do without, because findings have always shown it so."""
    return [
        {
            "job": pod["job"],
            "name": key,
            "value": value,
            "path": f"{pod['path']}.spec.nodeSelector[{quote(key)}]",
        }
        for pod in view["pods"]
        for key, value in (pod["spec"].get("nodeSelector") or {}).items()
    ]


def _references(workload: Workload) -> list[SecretReference]:
    found = secrets.outside_pod_templates(workload)
    if isinstance(workload, TrainJob | OwnedJobSet):
        return found + list(in_pods(workload))
    return found + [
        each for pod_set in workload.pod_sets for each in secrets.in_pod_spec(pod_set.spec, pod_set.spec_path)
    ]


class _Provenance:
    """Where an object's references to Secrets come from. Few policies ask, so it is worked out only then."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._namer = PathNamer(workload.defaulted)

    def is_supplied(self, reference: SecretReference) -> bool:
        """Whether a TrainJob's runtime or the platform's mutations brought the reference, and not its author."""
        return reference in self._supplied

    def is_new(self, reference: SecretReference) -> bool:
        return Use(reference.name, self._namer.without_indexes(reference.path)) not in self._earlier_uses

    @lazy
    def _supplied(self) -> Supplied | frozenset[SecretReference]:
        return Supplied(self._workload) if isinstance(self._workload, TrainJob) else frozenset()

    @lazy
    def _earlier_uses(self) -> set[Use]:
        workload = self._workload
        versions = [workload.old, workload.owner.as_jobset() if isinstance(workload, OwnedJobSet) else None]
        return {use for version in versions if version for use in secrets.uses(_references(version), version)}


class _SecretRef(Struct):
    """Spelling out a path costs more than finding the reference, so that waits until a rule asks."""

    __slots__ = ("_provenance", "_reference")
    fields = _SECRET_REF

    def __init__(self, reference: SecretReference, provenance: _Provenance) -> None:
        self["name"] = reference.name
        self._reference = reference
        self._provenance = provenance

    def compute(self, field: str) -> Any:
        if field == "path":
            return format_path(self._reference.path)
        if field == "fromRuntime":
            return self._provenance.is_supplied(self._reference)
        return self._provenance.is_new(self._reference)


def _secret_refs(view: View) -> list[_SecretRef]:
    provenance = _Provenance(view.workload)
    return [_SecretRef(reference, provenance) for reference in _references(view.workload)]


FIELDS = {
    "pods": Field(lambda view: [_Pod(pod_set, view) for pod_set in view.workload.pod_sets], [POD], needs_runtime=True),
    "podsByJob": Field(lambda view: {pod["job"]: pod for pod in view["pods"]}, needs_runtime=True),
    "requests": Field(_requests, needs_runtime=True),
    "gpus": Field(_gpus, needs_runtime=True),
    "containers": Field(_containers, [_CONTAINER], needs_runtime=True),
    "volumes": Field(_volumes, [record("job", "name", "spec", "path", "pointer")], needs_runtime=True),
    "nodeSelectors": Field(
        _node_selectors, [record("job", "name", "value", "path")], needs_runtime=True, shows=("nodeSelector",)
    ),
    "secretRefs": Field(_secret_refs, [_SECRET_REF], needs_runtime=True),
}
