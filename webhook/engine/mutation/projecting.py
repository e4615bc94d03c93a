"""Runs others' mutating policies on an object, and on the Jobs and Pods that it will become.

What a policy does to one of those is written to the template that it is made from.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson

from webhook.cluster.interface import JOBS, PODS, Resource
from webhook.crds.builtin_kinds import with_builtin_defaults
from webhook.crds.defaults import with_defaults
from webhook.crds.object_schemas import BUILT_INTO_KUBERNETES, schema_of
from webhook.engine.mutation.mutating_policies import Subject, mutated
from webhook.engine.report import Report, finding_of
from webhook.engine.request import CREATE, Request, creation_by_controller
from webhook.kube.carrying_over import carried_over
from webhook.kube.diff import differing_subtrees
from webhook.kube.list_keys import REPEATABLE_IN_A_POD
from webhook.kube.pods import with_usual_additions, without_token
from webhook.paths import Json, Path, hashable, lookup, text_at, with_value, with_values
from webhook.policy import matching
from webhook.policy.matching import Route
from webhook.policy.model import WARN, Mutation, Policy
from webhook.policy.ruleset import BoundPolicy
from webhook.preflight.limit_ranges import Range, limit_ranges_in, ranges_of, with_range_defaults
from webhook.text import private, public
from webhook.trainjob.model import OwnedJobSet
from webhook.view import Environment
from webhook.workload import dependents
from webhook.workload.model import RANDOM_SUFFIX, PodSet, Workload, name_of

# In the order in which they are created.
MADE_FROM_TEMPLATES = (JOBS, PODS)


def is_for(policy: Policy, resource: Resource) -> bool:
    return matching.may_match(policy, Route(resource, CREATE))


def is_for_templates(bound: BoundPolicy) -> bool:
    policy = bound.policy
    return policy.format.only_mutates and bound.projects_pods and matching.may_match_pods_or_jobs(policy)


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
    return mutated(request.object, Subject(request, schema, shown), bound, mutation, environment, report)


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
    for template in _templates(workload, resource, environment):
        result = mutated(template.value, template.subject, bound, mutation, environment, report)
        if result is template.value:
            continue
        result = _fit_for_a_template(template.value, result)
        if not bound.policy.is_api_servers and _has_more(template.stand_ins, template.value, result):
            problem = ": this mutation was not applied, since it uses a name or a uid that no template can know"
            message = template.subject.title + public(f"{problem}; for this, run the policy in the cluster")
            # A runtime's TrainJobs know their own names, and are mutated in their turn.
            report.findings += [] if workload.kind.is_template else [finding_of(bound, mutation.name, WARN, message)]
            continue
        # The template has its kind's defaults, which are not to be written either.
        changed.append((template.path, carried_over(lookup(workload.document, template.path), template.value, result)))
    return workload.with_document(with_values(workload.document, changed)) if changed else workload


def _has_more(texts: Sequence[str], before: Json, after: Json) -> bool:
    old, new = orjson.dumps(before).decode(), orjson.dumps(after).decode()
    return any(new.count(text) > old.count(text) for text in texts)


def _fit_for_a_template(before: Json, after: Json) -> Json:
    """A Pod may have a variable or a pull Secret twice, but a JobSet may not. One of the two does the same."""
    after = without_token(after)
    lists = [
        (path, _once_each(new, str(path[-1])))
        for path, _, new in differing_subtrees(before, after)
        if type(new) is list and path[-1] in REPEATABLE_IN_A_POD
    ]
    return dict(with_values(after, lists))


def _once_each(items: list[Any], field: str) -> list[Any]:
    """The later of two variables counts. But a `$(NAME)` may read the earlier, so then both stay."""
    if field != "env":
        return list({hashable(item): item for item in items}.values())
    read = {part.partition(")")[0] for item in items for part in text_at(item, "value").split("$(")[1:]}
    last = {text_at(item, "name"): item for item in items}
    return [item for item in items if item is last[text_at(item, "name")] or text_at(item, "name") in read]


class _Template(NamedTuple):
    path: Path
    # With its kind's defaults.
    value: Json
    subject: Subject
    # What the subject has in the place of a value that is not known yet, or that differs among those made from it.
    stand_ins: list[str]


def _templates(workload: Workload, resource: Resource, environment: Environment) -> Iterator[_Template]:
    namespace, named = environment.namespace, workload
    if workload.kind.is_template:
        named = workload.edited(with_value(workload.manifest, ("metadata", "name"), RANDOM_SUFFIX), is_checked=True)
    additions: Callable[[Json], Json]
    for pod_set in workload.each_pod_set():
        job, stand_ins = dependents.first_job(named, pod_set, namespace), dependents.stand_ins(named, pod_set)
        if resource == PODS:
            path, value, title = pod_set.path, pod_set.template, dependents.title_of_pods(workload, pod_set)
            request = creation_by_controller(PODS, namespace, "", workload.kind.pods.creator)
            ranges = list(ranges_of(limit_ranges_in(environment.reads.inventory, namespace) or ()))
            shown, additions = functools.partial(_pod_of, named, pod_set, namespace, ranges), with_usual_additions
        elif job is not None:
            path, value, title = job.spec_path[:-1], lookup(workload.defaulted, job.spec_path[:-1]), job.title
            request = creation_by_controller(JOBS, namespace, name_of(job.manifest), job.creator)
            shown, additions = functools.partial(_job_of, named, pod_set, namespace), _with_controllers_annotations
        else:
            continue
        title, domains = _quoting(workload, title, f"its {resource.kind}s"), dependents.label_domains(workload, pod_set)
        yield _Template(
            path, value, Subject(request, schema_of(resource), shown, True, title, domains, additions), stand_ins
        )


def _pod_of(workload: Workload, pod_set: PodSet, namespace: str, ranges: list[Range], template: Json) -> Json:
    """As mutating policies see it: after LimitRanges, and before the API server makes a name from generateName."""
    pod = dependents.first_pod(workload, pod_set, namespace, template)
    labels = matching.labels_of(pod) | dependents.known_pod_labels(workload, pod_set)
    values = [(("metadata", "name"), None), (("metadata", "labels"), labels or None)]
    return dict(with_values(pod, [*values, (("spec",), with_range_defaults(pod["spec"], ranges))]))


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
