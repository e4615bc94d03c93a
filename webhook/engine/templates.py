"""Reads the template that a parent names."""

from webhook.apiserver import shape
from webhook.cel import EvalError
from webhook.cluster.interface import ReadFailed, Unknown
from webhook.kinds.model import Kinds
from webhook.text import private, public
from webhook.workload.environment import Environment
from webhook.workload.model import Workload


def with_its_template(workload: Workload, kinds: Kinds, environment: Environment) -> Workload:
    """With the template, or with why there is none. Raises Malformed."""
    if workload.kind.child is None:
        return workload
    reference = workload.becomes.renderer.template_reference(workload.checked)
    kind = kinds.find(reference.resource) if reference.resource and reference.name else None
    try:
        found = environment.reads.get(kind.resource, environment.namespace, reference.name) if kind else None
    except (Unknown, ReadFailed) as error:
        return workload.with_template(None, error)
    if kind is None or found is None:
        return workload.with_template(None, EvalError(public(f"{reference.kind} '{reference.name}' does not exist")))
    try:
        kind.check(found)
    except shape.Malformed as error:
        problem = private(f"whose {shape.describe(error)}", "with a field of the wrong type")
        raise shape.Malformed(public(f"names a {kind.name} ") + problem, reference.path) from None
    return workload.with_template(Workload(kind, found, is_stored=True, deadline=workload.deadline), None)
