"""Runs others' mutating policies on an object, and on the Jobs and Pods that it will become.

What a policy does to one of those is written to the template that it is made from.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.crds.builtin_kinds import with_builtin_defaults
from webhook.crds.defaults import with_defaults
from webhook.crds.object_schemas import BUILT_INTO_KUBERNETES, schema_of
from webhook.engine.mutation import standard
from webhook.engine.mutation.standard import Subject
from webhook.engine.report import Report
from webhook.engine.request import CREATE, Request, creation_by_controller
from webhook.kube.carrying_over import carried_over
from webhook.kube.diff import differing_subtrees
from webhook.kube.list_keys import REPEATABLE_IN_A_POD
from webhook.kube.pods import with_usual_additions
from webhook.paths import Json, Path, hashable, lookup, text_at, with_value, with_values
from webhook.policy import matching
from webhook.policy.matching import Route
from webhook.policy.model import Mutation, Policy
from webhook.policy.ruleset import BoundPolicy
from webhook.text import private
from webhook.trainjob.model import OwnedJobSet
from webhook.view import Environment
from webhook.workload import dependents
from webhook.workload.model import PodSet, Workload, name_of

# In the order in which they are created.
MADE_FROM_TEMPLATES = (JOBS, PODS)


def is_for(policy: Policy, resource: Resource) -> bool:
    return matching.may_match(policy, Route(resource, CREATE))


def is_for_templates(bound: BoundPolicy) -> bool:
    policy = bound.policy
    return policy.format.only_mutates and bound.projects_pods and any(is_for(policy, r) for r in MADE_FROM_TEMPLATES)


def on_object(
    request: Request,
    pod_templates: list[Path],
    bound: BoundPolicy,
    mutation: Mutation,
    environment: Environment,
    report: Report,
) -> Json:
    """The request's own object, mutated. Raises one of FAILURES."""
    assert request.object is not None
    schema = schema_of(request.resource, pod_templates)
    shown: Callable[[Json], Json] = functools.partial(with_defaults, schema=schema)
    if request.resource in BUILT_INTO_KUBERNETES:
        shown = functools.partial(_with_defaults_of, request.resource)
    return standard.mutated(request.object, Subject(request, schema, shown), bound, mutation, environment, report)


def _with_defaults_of(resource: Resource, written: Json) -> Json:
    return with_builtin_defaults({"apiVersion": resource.api_version, "kind": resource.kind} | written)


def on_templates(
    workload: Workload,
    resource: Resource,
    bound: BoundPolicy,
    mutation: Mutation,
    environment: Environment,
    report: Report,
) -> Workload:
    """With what the policy does to each of its Jobs, or to each of its Pods. Raises one of FAILURES."""
    if not bound.projects_pods or not is_for(bound.policy, resource):
        return workload
    if not environment.namespace and matching.depends_on_namespace(bound.policy):
        report.add_missing_namespace(bound)
        return workload
    changed = []
    for path, template, subject in _templates(workload, resource, environment.namespace):
        mutated = standard.mutated(template, subject, bound, mutation, environment, report)
        if mutated is not template:
            # The template has its kind's defaults, which are not to be written either.
            mutated = _without_new_repeats(template, mutated)
            changed.append((path, carried_over(lookup(workload.document, path), template, mutated)))
    return workload.with_document(with_values(workload.document, changed)) if changed else workload


def _without_new_repeats(before: Json, after: Json) -> Json:
    """A Pod may have a variable or a pull Secret twice, but a JobSet may not. One of the two does the same."""
    lists = [
        (path, _once_each(new, str(path[-1])))
        for path, _, new in differing_subtrees(before, after)
        if type(new) is list and path[-1] in REPEATABLE_IN_A_POD
    ]
    return dict(with_values(after, lists))


def _once_each(items: list[Any], field: str) -> list[Any]:
    """The later of two variables counts. But a `$(NAME)` between them reads the earlier, so then both stay."""
    if field != "env":
        return list({hashable(item): item for item in items}.values())
    if any("$(" in text_at(item, "value") for item in items):
        return items
    return list({text_at(item, "name"): item for item in items}.values())


def _templates(workload: Workload, resource: Resource, namespace: str) -> Iterator[tuple[Path, Json, Subject]]:
    for pod_set in workload.each_pod_set():
        if resource == PODS:
            request = creation_by_controller(PODS, namespace, "", workload.kind.pods.creator)
            shown = functools.partial(_pod_of, workload, pod_set, namespace)
            title = _quoting(workload, dependents.title_of_pods(workload, pod_set), "its pods")
            yield pod_set.path, pod_set.template, Subject(request, schema_of(PODS), shown, title, with_usual_additions)
        elif made := dependents.first_job(workload, pod_set, namespace):
            request = creation_by_controller(JOBS, namespace, name_of(made.manifest), made.creator)
            shown = functools.partial(_job_of, workload, pod_set, namespace)
            title, path = _quoting(workload, made.title, "one of its Jobs"), made.spec_path[:-1]
            subject = Subject(request, schema_of(JOBS), shown, title, _with_controllers_annotations)
            yield path, lookup(workload.defaulted, path), subject


def _pod_of(workload: Workload, pod_set: PodSet, namespace: str, template: Json) -> Json:
    """The API server makes a name from generateName only after mutating policies have run."""
    return dict(with_value(dependents.first_pod(workload, pod_set, namespace, template), ("metadata", "name"), None))


def _job_of(workload: Workload, pod_set: PodSet, namespace: str, template: Json) -> Json:
    made = dependents.first_job(workload, pod_set, namespace, template)
    assert made is not None
    return made.manifest


def _with_controllers_annotations(job: Json) -> Json:
    """JobSet's controller gives some to each Job and to its pod template."""
    places = (("metadata", "annotations"), ("spec", "template", "metadata", "annotations"))
    return dict(with_values(job, [(place, lookup(job, place) or {}) for place in places]))


def _quoting(workload: Workload, text: str, instead: str) -> str:
    """The names in a TrainJob's JobSet come from its runtime."""
    return private(text, instead) if isinstance(workload, OwnedJobSet) else workload.quoting(text, instead)
