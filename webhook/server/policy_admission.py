"""The review of a Policy or NamespacedPolicy itself, so that its author hears of a mistake from `kubectl apply`."""

from collections.abc import Iterator

from webhook.cluster.interface import Cluster, Forbidden, Readable, ReadFailed, Selection
from webhook.cluster.reads import Reads
from webhook.deadline import Deadline, OutOfTime
from webhook.documents.document import InputErrors
from webhook.engine import Finding, Request, Verdict
from webhook.engine.report import message_of
from webhook.engine.verdict import ENGINE
from webhook.paths import Json
from webhook.policy import tenants
from webhook.policy.in_cluster import name_clash, too_many
from webhook.policy.model import DENY, WARN
from webhook.policy.resources import NAMESPACED_POLICIES, POLICIES, compile_resource
from webhook.policy.ruleset import RuleSet
from webhook.text import public
from webhook.workload.model import name_of

# Looking this up shows whether traingate may read a kind.
_NO_SUCH_NAME = "-"


def is_about_a_policy(request: Request) -> bool:
    return request.resource.identity in (POLICIES.identity, NAMESPACED_POLICIES.identity) and not request.subresource


def review(request: Request, files: RuleSet, cluster: Cluster, neighbours: int) -> Verdict:
    """`neighbours` is how many NamespacedPolicies the request's namespace has."""
    manifest, findings = request.object, []
    # One that has broken since it was written must still take a label, or lose a finalizer.
    if manifest is not None and (request.old is None or manifest.get("spec") != request.old.get("spec")):
        findings = list(_findings(request, manifest, files, cluster, neighbours))
    return Verdict(findings, unchecked=[], object=manifest, waivers=[], annotations={}, evaluated=0)


def _refusal(message: str) -> Finding:
    """It may quote the policy that was sent, and say whether a kind that it names is served and may be read."""
    return Finding(ENGINE, "policy", DENY, public(message), reason="Invalid")


def _findings(request: Request, manifest: Json, files: RuleSet, cluster: Cluster, neighbours: int) -> Iterator[Finding]:
    if request.old is None and neighbours >= tenants.MAX_PER_NAMESPACE:
        yield _refusal(too_many(request.namespace))
        return
    deadline = request.deadline or Deadline(request.timeout)
    metadata = {"name": request.name or name_of(manifest), "namespace": request.namespace}
    try:
        policy = compile_resource(
            manifest | {"kind": request.resource.kind, "metadata": metadata}, files.kinds, deadline
        )
        # A team could do nothing about a read that fails. The platform may be about to install or grant the kind.
        action = DENY if policy.namespace else WARN
        reads = Reads(cluster, deadline.reads_end)
        for index, readable in enumerate(policy.reads.values()):
            if problem := _why_unreadable(readable, policy.namespace, request.user, reads):
                yield _refusal(f"spec.reads[{index}]: {problem}")._replace(action=action)
    except InputErrors as errors:
        yield from (_refusal(str(error)) for error in errors.errors)
        return
    except (ReadFailed, OutOfTime) as error:
        yield Finding(ENGINE, "policy", DENY, public("this policy could not be checked: ") + message_of(error))
        return
    problem, warning = name_clash(policy.name, {other.name: other for other in files.every_policy})
    if problem:
        yield _refusal(f"metadata.name: {problem}")
    yield from (Finding(ENGINE, "policy", WARN, public(text)) for text in (warning, *policy.warnings) if text)


def _why_unreadable(readable: Readable, tenant: str, author: Json, reads: Reads) -> str | None:
    """Raises ReadFailed."""
    resource = reads.resource_of(readable.api_version, readable.kind)
    if resource is None:
        return f"the cluster serves no {readable.kind} in {readable.api_version}; check both names"
    if tenant and not resource.namespaced:
        return f"a {tenants.KIND} reads only its own namespace, and a {readable.kind} is in none; remove this entry"
    if tenant:
        # The policy reads with traingate's rights, and its messages can quote what it reads.
        who = {"user": author.get("username"), **{key: author.get(key) for key in ("groups", "uid", "extra")}}
        asked = {"verb": "list", "group": resource.group, "resource": resource.plural, "namespace": tenant}
        if reads.authorize(who | {"resourceAttributes": asked}).get("allowed") is not True:
            return f"you may not list {resource.full_name} here, so neither may your policy; ask for that right"
    try:
        reads.look_up(resource, Selection(tenant or readable.selection.namespace or "default", _NO_SUCH_NAME))
    except Forbidden as error:
        return str(error)
    return None
