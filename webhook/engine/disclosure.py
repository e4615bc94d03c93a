"""What a caller who is not authenticated is told of a verdict. docs/reference/answers.md has the rule.

Such a caller may be any pod, asking in anyone's name. `as_public` lets through only the public form of a
`text.Message`, so a message whose author has not thought of this is withheld.
"""

from collections.abc import Iterator

from webhook.cel import Program
from webhook.engine.request import Facts, Request
from webhook.engine.verdict import INCONCLUSIVE, Finding, Outcome, Verdict
from webhook.kube import shape
from webhook.kube.errors import CannotJudge
from webhook.paths import format_path, lookup
from webhook.policy.matching import may_match_pods_or_jobs
from webhook.policy.model import Policy
from webhook.text import Message, private, public, public_form
from webhook.trainjob.model import OwnedJobSet, TrainJob
from webhook.view import CLUSTER_FIELDS
from webhook.workload.model import Workload

SEE_CHECK = "; `traingate check --live` says more"

_CLUSTER_VARIABLES = frozenset({"cluster", "namespaceObject", "authorizer"})


def as_public(verdict: Verdict) -> Verdict:
    """The same verdict, in the words that any caller may be told."""
    if not (verdict.findings or verdict.unchecked or verdict.annotations):
        return verdict
    findings = {}
    for finding in map(_public_finding, verdict.findings):
        findings[finding.label, finding.action, finding.field, finding.message] = finding
    unchecked = [public_form(reason) or f"not everything was checked{SEE_CHECK}" for reason in verdict.unchecked]
    annotations = {
        key: list(dict.fromkeys(public_form(value) or "withheld" for value in values))
        for key, values in verdict.annotations.items()
    }
    return verdict._replace(findings=list(findings.values()), unchecked=unchecked, annotations=annotations)


def _public_finding(finding: Finding) -> Finding:
    # That time ran out says nothing of the cluster.
    message = finding.message if finding.outcome is Outcome.TIMEOUT else public_form(finding.message)
    told = finding._replace(message=message or finding.outcome.value + SEE_CHECK)
    return told if finding.is_field_public else told._replace(path=(), spelling="")


def sees_only_the_request(policy: Policy, facts: Facts) -> bool:
    """Whether all that the policy's expressions can read in this review was sent, or is in traingate's own files."""
    workload = facts.workload
    # The Pods that it is shown may have what a mutating policy has taken from the cluster.
    if facts.settings.predicted and may_match_pods_or_jobs(policy):
        return False
    if policy.param_source or isinstance(workload, TrainJob | OwnedJobSet):
        return False
    if workload is not None and _counts_gpus(policy) and _claims_devices(workload):
        return False
    names = {name for program in _programs(policy) for name in program.reads}
    return names.isdisjoint(_CLUSTER_VARIABLES) and CLUSTER_FIELDS.isdisjoint(n.rpartition(".")[2] for n in names)


def _counts_gpus(policy: Policy) -> bool:
    inputs = [rule.inputs for rule in policy.rules] + [mutation.inputs for mutation in policy.mutations]
    return any("gpus" in each.field_names for each in inputs)


def _claims_devices(workload: Workload) -> bool:
    return any(pod_set.spec.get("resourceClaims") for pod_set in workload.pod_sets)


def _programs(policy: Policy) -> Iterator[Program]:
    yield from (*policy.conditions, *policy.variables.values(), *(program for _, program in policy.annotations))
    for rule in policy.rules:
        yield from filter(None, (rule.test, rule.for_each))
    for mutation in policy.mutations:
        yield from filter(None, (*mutation.programs, mutation.for_each))
    for exception in policy.kyverno.exceptions if policy.kyverno else ():
        yield from exception.conditions


def with_errors_told(finding: Finding, facts: Facts) -> Finding:
    """The error of a policy that sees only the request can quote nothing else, and is told in full."""
    if finding.outcome is Outcome.ERROR and can_quote_only_the_request([finding.policy], facts):
        return finding._replace(message=public(finding.message))
    return finding


def can_quote_only_the_request(names: list[str], facts: Facts) -> bool:
    """`names` are those of policies."""
    policies = [bound.policy for bound in facts.settings.policies if bound.policy.name in names]
    return bool(policies) and all(sees_only_the_request(policy, facts) for policy in policies)


def about_field(finding: Finding, error: CannotJudge, request: Request) -> Finding:
    """The finding for a field of the wrong type or size, which may be in a runtime or a stored TrainJob."""
    is_sent = any(lookup(manifest, error.path) is not None for manifest in (request.object, request.old))
    shown = error.path if is_sent else shape.without_keys(error.path)
    place = private(format_path(error.path) or "the object", format_path(shown) or "the object")
    problem = error.args[0] if isinstance(error.args[0], Message) else public(str(error))
    return finding._replace(message=place + public(" ") + problem, is_field_public=shown == error.path).at(error.path)


def of_stored_object(verdict: Verdict) -> Verdict:
    """For a verdict on an object that was read from the cluster. Even a policy's own message then quotes too much."""

    def withheld(finding: Finding) -> Finding:
        instead = f"with this number of replicas, {finding.outcome.value}; `traingate check` on its manifest says more"
        return finding._replace(message=private(finding.message, instead), is_field_public=False)

    return verdict._replace(
        findings=[each if each.outcome in INCONCLUSIVE else withheld(each) for each in verdict.findings],
        unchecked=list(map(str, verdict.unchecked)),
        annotations={key: list(map(str, values)) for key, values in verdict.annotations.items()},
    )
