"""The third stage: an object turned into all that it will become, so that policies can judge those at once."""

from collections.abc import Iterator

from webhook.cluster.interface import JOBS, PODS, TRAINJOBS, Resource
from webhook.engine import kyverno
from webhook.engine.request import CREATE, Derivation, Request, Target, creation_by_controller
from webhook.kinds.model import Kinds
from webhook.kube.diff import same
from webhook.paths import Json, Path, Step
from webhook.policy.matching import Route
from webhook.policy.ruleset import Settings
from webhook.preflight.environment import Prediction
from webhook.text import public
from webhook.trainjob.admitted import is_judged
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.workload import dependents
from webhook.workload.additions import whole_template
from webhook.workload.dependents import Made
from webhook.workload.model import PodSet, Workload, name_of

_POD_CREATION = Route(PODS, CREATE)


def expand(
    request: Request,
    workload: Workload | None,
    settings: Settings,
    is_users_edit: bool = False,
    prediction: Prediction | None = None,
) -> list[Target]:
    """The object itself, a TrainJob's JobSet, and the Jobs and a Pod of each pod set, as far as a policy is about them.

    After a user's edit of a TrainJob, Trainer may update the JobSet or, once that is deleted, create it anew.
    The Jobs and Pods are those of the `prediction`, if there is one.
    """
    if workload is None:
        return [Target(request, None), *kyverno.pod_templates(request, settings)]
    incomplete = _incomplete(workload)
    owner_route = Route(TRAINJOBS, request.operation) if isinstance(workload, OwnedJobSet) else None
    targets = [Target(request, workload, owner_route=owner_route, incomplete=incomplete)]
    if isinstance(workload, TrainJob):
        versions = [workload.as_jobset()]
        if is_users_edit and workload.changes:
            versions.append(versions[0].as_update_of(None))
        derivation = Derivation(workload.inner_path, public("the JobSet made from it"), is_projected=False)
        for jobset in versions:
            write = request.about(jobset)
            if settings.for_route(write.route):
                targets.append(Target(write, jobset, derivation, Route(request.resource, write.operation), incomplete))
    for resource in dependents.resources_made(workload):
        own_route = Route(request.resource, request.operation)
        if any(not settings.covers(bound, own_route) for bound in settings.for_route(Route(resource, CREATE))):
            targets += _dependents(workload, resource, request.namespace, own_route, settings.kinds, prediction)
    if settings.for_route(_POD_CREATION):
        targets += _pods(workload, request.namespace, prediction)
    return targets


def _incomplete(workload: Workload) -> TrainJob | None:
    return workload if isinstance(workload, TrainJob) and workload.runtime_problem else None


def _dependents(
    workload: Workload, resource: Resource, namespace: str, route: Route, kinds: Kinds, prediction: Prediction | None
) -> Iterator[Target]:
    """They are not judged when their controller writes them, so the policies that are only about them speak now."""
    old = workload.old
    stored = dependents.made_from(old, resource, namespace) if old is not None and is_judged(old) else ()
    before = {made.title: _authors_part(made) for made in stored}
    changed = [
        made
        for made in dependents.made_from(workload, resource, namespace)
        if not same(before.get(made.title), _authors_part(made))
    ]
    if _incomplete(workload) and (old is None or changed):
        request = Request(CREATE, resource, namespace, "", {}, None)
        yield Target(
            request,
            None,
            Derivation((), public(f"its {resource.kind}s"), is_projected=True),
            route,
            _incomplete(workload),
        )
        return
    kind = kinds.find(resource)
    is_uncertain = prediction is not None and not prediction.is_whole
    unmutated: dict[str, Json] = {}
    if prediction is not None and prediction.jobs is not prediction.as_written and resource == JOBS:
        unmutated = {made.title: made.manifest for made in changed}
        changed = [made for made in dependents.made_from(prediction.jobs, JOBS, namespace) if made.title in unmutated]
    for made in changed:
        request = creation_by_controller(resource, namespace, name_of(made.manifest), made.creator, made.manifest)
        field_paths: dict[Step, Path] = {"spec": made.spec_path, "metadata": made.metadata_path or ("metadata",)}
        whole = made.spec_path if made.metadata_path is None else made.spec_path[:-1]
        title = workload.quoting(made.title, f"one of its {resource.kind}s")
        derivation = Derivation(whole, title, is_projected=True, field_paths=field_paths)
        dependent = kind and Workload(kind, made.manifest, deadline=workload.deadline)
        target = Target(request, dependent, derivation, route)
        yield target._replace(may_be_mutated_further=is_uncertain, before_prediction=unmutated.get(made.title))


def _authors_part(made: Made) -> Json:
    """A copy's metadata is that of the job, and an edit of a job's own metadata is no edit of what it runs."""
    return made.manifest if made.metadata_path else {"spec": made.manifest["spec"]}


def _pods(workload: Workload, namespace: str, prediction: Prediction | None) -> Iterator[Target]:
    """An update is about only those pods whose template it changes."""
    creator = workload.kind.pods.creator
    if incomplete := _incomplete(workload):
        if workload.old is None or any(_changed_pod_sets(workload)):
            # No Pod can be worked out, and this target stands for them all so that their policies count as unchecked.
            request = creation_by_controller(PODS, namespace, "", creator)
            yield Target(request, None, Derivation((), public("its pods"), is_projected=True), incomplete=incomplete)
        return
    predicted = {pod_set.path: pod_set.template for pod_set in prediction.pods.pod_sets} if prediction else {}
    is_uncertain = prediction is not None and not prediction.is_whole
    for pod_set in workload.deadline.during(_changed_pod_sets(workload)):
        pod = dependents.first_pod(workload, pod_set, namespace, predicted.get(pod_set.path))
        title = workload.quoting(dependents.title_of_pods(workload, pod_set), "its pods")
        request = creation_by_controller(PODS, namespace, name_of(pod), creator, pod)
        derivation = Derivation(pod_set.path, title, is_projected=True)
        unmutated = dependents.first_pod(workload, pod_set, namespace) if prediction else None
        yield Target(request, None, derivation, may_be_mutated_further=is_uncertain, before_prediction=unmutated)


def _changed_pod_sets(workload: Workload) -> list[PodSet]:
    old = workload.old
    if old is None or not is_judged(old):
        return workload.pod_sets
    stored = {pod_set.name: whole_template(old, pod_set) for pod_set in old.pod_sets}
    return [each for each in workload.pod_sets if not same(stored.get(each.name), whole_template(workload, each))]
