"""Why the API server would refuse the Jobs, Pods or claims that a workload becomes, or the kubelet its pods."""

import enum
from collections.abc import Iterator

from webhook.kinds.model import JobSource, Provenance
from webhook.kube.errors import FieldError
from webhook.kube.names import dns1123_subdomain
from webhook.paths import Json, Path, lookup, map_at, starts_with, with_value
from webhook.preflight.environment import Environment
from webhook.preflight.model import Finder, LooksAt, Obstacle
from webhook.preflight.structure.jobs import Checked, as_submitted, job_errors
from webhook.preflight.structure.kubelet import kubelet_errors
from webhook.preflight.structure.names import LABELS, QUALIFIED_NAME
from webhook.preflight.structure.pods import bare_pod_errors
from webhook.preflight.structure.rules import MAX_ERRORS, WrongType, containers_of, names_of, quoted
from webhook.preflight.structure.volumes import CLAIM_TEMPLATE
from webhook.text import public
from webhook.trainjob.model import TrainJob
from webhook.workload.additions import added_volumes
from webhook.workload.dependents import Claim, Jobs, claims_of, jobs_of
from webhook.workload.model import PodSet, Workload

_POD: Path = ("spec", "template")
_POD_SPEC: Path = (*_POD, "spec")
_VOLUMES: Path = ("spec", "volumes")
_COMPLETION_MODE: Path = ("spec", "completionMode")
# The API server drops some sources from a claim before it validates that.
_CLAIM_SOURCES = ("dataSource", "dataSourceRef")


class StructureCause(enum.StrEnum):
    JOB = "job"
    POD = "pod"
    # Only recent releases of Kubernetes refuse it.
    RECENT = "recent"
    KUBELET = "kubelet"


_SUMMARIES: dict[enum.StrEnum, str] = {
    StructureCause.JOB: "the API server would refuse the Job for this field",
    StructureCause.POD: "the API server would refuse the pods for this field",
    StructureCause.RECENT: "recent releases of Kubernetes would refuse the pods for this field",
    StructureCause.KUBELET: "the kubelet could not start the pods because of this field",
}


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    obstacles: list[Obstacle] = []
    claims = {claim.volume_name: claim for claim in claims_of(workload) if claim.volume_name}
    for claim in workload.deadline.during(claims.values()):
        obstacles += _claim_obstacles(claim)
        if len(obstacles) > MAX_ERRORS:
            break
    # Several pod sets may share the annotation, and it is reported once.
    topologies: dict[Path, str] = {}
    checked: Checked = {}
    for pod_set in workload.each_pod_set():
        jobs = jobs_of(workload, pod_set)
        if jobs is None:
            obstacles += _pod_obstacles(workload, pod_set, claims)
        elif jobs.replicas > 0:
            obstacles += _job_obstacles(workload, pod_set, jobs, claims, checked)
        for error in kubelet_errors(pod_set.spec) if pod_set.pod_count > 0 else ():
            obstacles.append(Obstacle.of(StructureCause.KUBELET, error.below(pod_set.path), pod_set.name))
        if workload.kind.provenance is not Provenance.ALWAYS_ON:
            obstacles += _selector_obstacles(pod_set)
        if len(obstacles) > MAX_ERRORS and sum(obstacle.is_certain for obstacle in obstacles) > MAX_ERRORS:
            break
        if jobs and jobs.exclusive_topology and pod_set.pod_count > 0:
            topologies[jobs.exclusive_topology.path] = jobs.exclusive_topology.value
    for path, key in topologies.items():
        for error in QUALIFIED_NAME(key):
            message = f"this becomes a topologyKey of the pods, and {error.message}"
            obstacles.append(Obstacle(StructureCause.POD, message, path, is_certain=True))
    # Nothing here reads the cluster.
    return [each._replace(message=public(each.message)) for each in _outside_stray_patches(obstacles, workload)]


def _outside_stray_patches(obstacles: list[Obstacle], workload: Workload) -> list[Obstacle]:
    """A patch with no target adds an incomplete pod set or container. The fault is its name, which is reported."""
    if not obstacles or not isinstance(workload, TrainJob):
        return obstacles
    strays = {target.path for target in workload.rendering.targets if not target.exists}

    def is_in_stray(path: Path) -> bool:
        return any(path[:length] in strays for length in range(1, len(path) + 1))

    return [obstacle for obstacle in obstacles if not is_in_stray(workload.origin(obstacle.path).path)]


def _claim_obstacles(claim: Claim) -> list[Obstacle]:
    """The controller makes no Job until it has made every claim."""
    metadata = {field: lookup(claim.template, ("metadata", field)) for field in ("labels", "annotations")}
    spec = {field: value for field, value in map_at(claim.template, "spec").items() if field not in _CLAIM_SOURCES}
    try:
        errors = CLAIM_TEMPLATE({"metadata": metadata, "spec": spec})
    except WrongType:
        return []
    return [Obstacle.of(StructureCause.POD, error.below(claim.path)) for error in errors]


def _selector_obstacles(pod_set: PodSet) -> Iterator[Obstacle]:
    """For the kinds that are always on, `jobset-structure` says this."""
    for error in LABELS(pod_set.spec.get("nodeSelector") or {}):
        yield Obstacle.of(StructureCause.POD, error.below((*pod_set.spec_path, "nodeSelector")), pod_set.name)


def _pod_obstacles(workload: Workload, pod_set: PodSet, claims: dict[str, Claim]) -> Iterator[Obstacle]:
    """For pods that a controller makes without a Job."""
    if pod_set.pod_count <= 0:
        return
    try:
        errors = bare_pod_errors(_with_volumes(pod_set.template, _added_volumes(workload, pod_set, claims)))
    except WrongType:
        return
    for error in errors:
        if not _is_in_added_volume(error.path, pod_set):
            cause = StructureCause.RECENT if error.is_recent else StructureCause.POD
            yield Obstacle.of(cause, error.below(pod_set.path), pod_set.name)


def _job_obstacles(
    workload: Workload, pod_set: PodSet, jobs: Jobs, claims: dict[str, Claim], checked: Checked
) -> Iterator[Obstacle]:
    path = jobs.path
    job = _job_template(workload, path, jobs.source)
    if mounted := _added_volumes(workload, pod_set, claims):
        job = with_value(job, _POD, _with_volumes(pod_set.template, mounted))
    labels = dict.fromkeys(jobs.source.other_labels) | jobs.known_labels
    first_name = workload.kind.pods.owner_name.format(name=workload.name, podSet=pod_set.name)
    job_name = first_name if jobs.replicas == 1 else None
    try:
        errors = job_errors(job, job_name, labels, makes_pods=pod_set.pod_count > 0, checked=checked)
    except WrongType:
        return
    for error in errors:
        if not (starts_with(error.path, _POD) and _is_in_added_volume(error.path[len(_POD) :], pod_set)):
            yield Obstacle.of(_cause(error), error.below(path), pod_set.name)
    for name in mounted:
        # The kind's own webhook takes any name of a claim, but a volume's name is stricter in this one way.
        if name in claims and "." in name and not dns1123_subdomain(name):
            message = f"{quoted(name)} becomes the name of a volume, which cannot have dots; use '-'"
            yield Obstacle(StructureCause.POD, message, (*claims[name].path, "metadata", "name"), pod_set.name, True)


def _job_template(workload: Workload, path: Path, source: JobSource) -> Json:
    """The template with its kind's defaults, and without the subdomain if the controller will replace that."""
    job: Json = lookup(workload.defaulted, path)
    if not path:
        return as_submitted(job)
    # Only an absent mode gets the default, while an empty one is passed on to the Job.
    if lookup(workload.document, (*path, *_COMPLETION_MODE)) == "":
        job = with_value(job, _COMPLETION_MODE, "")
    has_subdomain = lookup(job, (*_POD_SPEC, "subdomain")) is not None
    if (
        has_subdomain
        and source.sets_subdomain
        and lookup(workload.defaulted, (*workload.inner_path, *source.sets_subdomain))
    ):
        job = with_value(job, (*_POD_SPEC, "subdomain"), None)
    return job


def _added_volumes(workload: Workload, pod_set: PodSet, claims: dict[str, Claim]) -> list[str]:
    """The volumes that the pods mount and their template lacks, if the controller adds them."""
    addable = {*claims, *added_volumes(workload, pod_set)}
    if not addable:
        return []
    mounts = [mount for _, container in containers_of(pod_set.spec) for mount in container.get("volumeMounts") or ()]
    return sorted((names_of(mounts) - names_of(pod_set.spec.get("volumes"))) & addable)


def _with_volumes(template: Json, names: list[str]) -> Json:
    if not names:
        return template
    added = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    return dict(with_value(template, _VOLUMES, [*(lookup(template, _VOLUMES) or ()), *added]))


def _is_in_added_volume(path: Path, pod_set: PodSet) -> bool:
    """The path starts at the pod template."""
    match path:
        case ("spec", "volumes", int(index), *_):
            return index >= len(pod_set.spec.get("volumes") or ())
    return False


def _cause(error: FieldError) -> StructureCause:
    if error.is_recent:
        return StructureCause.RECENT
    return StructureCause.POD if starts_with(error.path, _POD) else StructureCause.JOB


FINDER = Finder(_SUMMARIES, find_obstacles, looks_at=LooksAt.JOBS_AND_PODS)
