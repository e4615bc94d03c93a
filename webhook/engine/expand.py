"""The third stage: an object turned into all that it will become, so that policies can judge those at once."""

import dataclasses
from collections.abc import Iterator

from webhook.apiserver.pods import with_pod_defaults
from webhook.cluster.interface import PODS, Resource
from webhook.engine import kyverno
from webhook.engine.request import CREATE, Request
from webhook.engine.target import Derivation, Target
from webhook.kinds.model import Kinds
from webhook.kinds.renderer import Patcher
from webhook.paths import Json, Path, Step, lookup
from webhook.policy.matching import Route
from webhook.policy.ruleset import Settings
from webhook.text import private, public
from webhook.workload import products
from webhook.workload.changes import same
from webhook.workload.footprints import has_filled_queue_entry, is_judged
from webhook.workload.model import PodSet, Workload, name_of
from webhook.workload.products import Made

_POD_CREATION = Route(PODS, CREATE)


def expand(request: Request, workload: Workload | None, settings: Settings, is_edit: bool = False) -> list[Target]:
    """The object itself, its child, and its Jobs and a Pod of each pod set. One that no policy is about is not built.

    After an edit of a parent, its controller may update the child or, once that is deleted, create it anew.
    """
    if workload is None:
        return [Target(request, None), *kyverno.pod_templates(request, settings)]
    incomplete = workload if workload.template_problem else None
    parent_route = Route(workload.parent.kind.resource, request.operation) if workload.parent else None
    targets = [Target(request, workload, parent_route=parent_route, incomplete=incomplete)]
    if workload.kind.child:
        versions = [workload.as_child()]
        if is_edit:
            versions.append(dataclasses.replace(versions[0], old=None))
        title = public(f"the {workload.becomes.kind.name} made from it")
        derivation = Derivation(workload.inner_path, title, is_projected=False)
        for child in versions:
            write = request.about(child)
            if settings.for_route(write.route):
                parent_route = Route(request.resource, write.operation)
                targets.append(Target(write, child, derivation, parent_route, incomplete))
    for resource in products.resources_made(workload):
        own_route = Route(request.resource, request.operation)
        if any(not settings.covers(bound, own_route) for bound in settings.for_route(Route(resource, CREATE))):
            targets += _products(workload, resource, request.namespace, own_route, settings.kinds)
    if settings.for_route(_POD_CREATION):
        targets += _pods(workload, request.namespace)
    return targets


def _products(workload: Workload, resource: Resource, namespace: str, route: Route, kinds: Kinds) -> Iterator[Target]:
    """They are not judged when their controller writes them, so the policies that are only about them speak now."""
    old = workload.old
    stored = products.made_from(old, resource, namespace) if old is not None and is_judged(old) else ()
    before = {made.title: _authors_part(made) for made in stored}
    changed = [
        made
        for made in products.made_from(workload, resource, namespace)
        if not same(before.get(made.title), _authors_part(made))
    ]
    if workload.template_problem and (old is None or changed):
        request = Request(CREATE, resource, namespace, "", {}, None)
        yield Target(request, None, Derivation((), public(f"its {resource.kind}s"), is_projected=True), route, workload)
        return
    kind = kinds.find(resource)
    for made in changed:
        request = Request(CREATE, resource, namespace, name_of(made.manifest), _user(made.creator), made.manifest)
        field_paths: dict[Step, Path] = {"spec": made.spec_path, "metadata": made.metadata_path or ("metadata",)}
        whole = made.spec_path if made.metadata_path is None else made.spec_path[:-1]
        title = _title(made.title, f"one of its {resource.kind}s", workload)
        derivation = Derivation(whole, title, is_projected=True, field_paths=field_paths)
        yield Target(request, kind and Workload(kind, made.manifest, deadline=workload.deadline), derivation, route)


def _title(named: str, unnamed: str, workload: Workload) -> str:
    """The names of a parent's pod sets are its template's."""
    return private(named, unnamed) if workload.kind.child else public(named)


def _authors_part(made: Made) -> Json:
    """A copy's metadata is that of the job, and an edit of a job's own metadata is no edit of what it runs."""
    return made.manifest if made.metadata_path else {"spec": made.manifest["spec"]}


def _pods(workload: Workload, namespace: str) -> Iterator[Target]:
    """An update is about only those pods whose template it changes."""
    creator = _user(workload.kind.pods.creator)
    if workload.template_problem:
        if workload.old is None or any(_changed_pod_sets(workload)):
            # No Pod can be worked out, and this target stands for them all so that their policies count as unchecked.
            request = Request(CREATE, PODS, namespace, "", creator, None)
            yield Target(request, None, Derivation((), public("its pods"), is_projected=True), incomplete=workload)
        return
    for pod_set in workload.deadline.during(_changed_pod_sets(workload)):
        pod = first_pod(workload, pod_set, namespace)
        title = _title(f'pods of {workload.kind.pod_set_noun} "{pod_set.name}"', "its pods", workload)
        request = Request(CREATE, PODS, namespace, name_of(pod), creator, pod)
        yield Target(request, None, Derivation(pod_set.path, title, is_projected=True))


def _changed_pod_sets(workload: Workload) -> list[PodSet]:
    old = workload.old
    if old is None or not is_judged(old):
        return workload.pod_sets
    stored = {pod_set.name: pod_set.template for pod_set in old.pod_sets}
    return [pod_set for pod_set in workload.pod_sets if not same(stored.get(pod_set.name), pod_set.template)]


def once_kueue_lets_go(workload: Workload) -> Workload | None:
    """A parent as it will be when Kueue clears its entry, if that entry is filled and so may be hiding something."""
    if workload.kind.child is None or not has_filled_queue_entry(workload):
        return None
    return dataclasses.replace(workload, old=workload.old and workload.old.ignoring(Patcher.QUEUE)).ignoring(
        Patcher.QUEUE
    )


def first_pod(workload: Workload, pod_set: PodSet, namespace: str) -> Json:
    """The Pod as a validating policy on the API server would see it."""
    identity, names = workload.kind.pods, {"name": workload.name, "podSet": pod_set.name}
    owner_name = identity.owner_name.format_map(names)
    owner = products.controlling_reference(identity.owner_api_version, identity.owner_kind, owner_name)
    prefix = identity.generate_name.format_map(names)
    metadata = {"name": f"{prefix}xxxxx", "generateName": prefix, "namespace": namespace, "ownerReferences": [owner]}
    for key in ("labels", "annotations", "finalizers"):
        if value := lookup(pod_set.template, ("metadata", key)):
            metadata[key] = value
    return with_pod_defaults({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_set.spec})


def _user(username: str) -> Json:
    if not username.startswith("system:serviceaccount:"):
        return {"username": username, "groups": ["system:authenticated"]}
    namespace = username.removeprefix("system:serviceaccount:").partition(":")[0]
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    return {"username": username, "groups": groups}
