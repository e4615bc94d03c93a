"""The first stage: who is writing what, under which settings, and which other objects it follows from."""

from webhook.apiserver import shape
from webhook.cluster.interface import Cluster, ReadFailed, Unknown
from webhook.cluster.reads import Reads
from webhook.deadline import Deadline
from webhook.engine import writers
from webhook.engine.report import Report, failed_read, message_of
from webhook.engine.request import Facts, Request
from webhook.engine.templates import with_its_template
from webhook.engine.tenants import is_shown_to_tenants, with_or_without_tenants
from webhook.engine.verdict import ENGINE, TRY_AGAIN, Finding, Outcome
from webhook.engine.waivers import without_skipped_mutations
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.paths import Json, lookup
from webhook.policy import matching
from webhook.policy.model import DENY
from webhook.policy.ruleset import RuleSet
from webhook.text import public
from webhook.workload import relations
from webhook.workload.model import Workload
from webhook.workload.view import Environment


def read_facts(request: Request, rules: RuleSet, cluster: Cluster) -> tuple[Facts, Report]:
    """The report has the reads that failed. Raises Malformed.

    What only some rules need, such as Kueue's flavors, is read when one of them asks, through `environment.reads`.
    """
    deadline, report = request.deadline or Deadline(request.timeout), Report()
    shape.check_metadata({} if request.object is None else request.object)
    reads = Reads(cluster, deadline.reads_end)
    settings = rules.settings(request.namespace, lambda: _namespace_labels(request.namespace, reads, report))
    writer = _role(request, rules, reads, report)
    environment = Environment(
        reads, request.namespace, settings.preemption, writer, rules.config.nodes, rules.config.kueue, deadline
    )._replace(needs_public_forms=not request.is_authenticated)

    workload, is_parent_unknown = None, False
    kind = rules.kinds.find(request.resource)
    if kind is not None and request.object is not None and not request.subresource:
        _check_version(kind, request)
        parent = None
        try:
            parent = _parent(kind, request.object, rules.kinds, environment)
        except (Unknown, ReadFailed) as error:
            is_parent_unknown = True
            note_failed_read(error, report)
        old = None
        if request.old is not None:
            old = Workload(kind, request.old, parent=parent, is_stored=True, deadline=deadline)
            old = with_its_template(old, rules.kinds, environment)
        workload = Workload(kind, request.object, old=old, parent=parent, is_stored=request.stored, deadline=deadline)
        workload = with_its_template(workload, rules.kinds, environment)
    maker = writers.judged_maker(request, writer, rules.kinds) if workload else None
    facts = Facts(request, settings, environment, workload, is_parent_unknown, maker)
    if settings.has_tenants:
        facts = with_or_without_tenants(facts)
    if rules.missing:
        _note_missing_policies(facts, rules, report)
    if rules.config.waivers_of_mutations:
        facts = without_skipped_mutations(facts, rules.config.waivers_of_mutations)
    return facts, report


def _note_missing_policies(facts: Facts, rules: RuleSet, report: Report) -> None:
    tenants_own = rules.missing.get(facts.request.namespace) if is_shown_to_tenants(facts) else None
    if missing := rules.missing.get("") or tenants_own:
        finding = Finding(ENGINE, "read", DENY, public(missing.reason), outcome=Outcome.FAILED_READ)
        report.findings.append(finding._replace(reason=TRY_AGAIN) if missing.is_temporary else finding)


def _check_version(kind: Kind, request: Request) -> None:
    """In another version the pods may stand elsewhere. The kinds that are always on are taken in any version."""
    if kind.provenance is not Provenance.ALWAYS_ON and request.resource.versions[0] not in kind.resource.versions:
        known = " or ".join(f"{kind.resource.group}/{version}" for version in kind.resource.versions)
        raise shape.Malformed(f"is a version of {kind.name} that traingate cannot read; use {known}", ("apiVersion",))


def note_failed_read(error: Unknown | ReadFailed, report: Report) -> None:
    if isinstance(error, Unknown):
        report.add_unchecked(message_of(error))
    else:
        report.findings.append(failed_read(error))


def _role(request: Request, rules: RuleSet, reads: Reads, report: Report) -> str:
    """The writer's key in Config's `controllers`, or "" for a user."""
    try:
        if writers.may_be_a_tenants(request, rules, reads):
            return ""
    except ReadFailed as error:
        # This refuses a creation. An update goes by the name alone, since it may be what stops a job.
        note_failed_read(error, report)
    return writers.role_by_name(request, rules)


def _namespace_labels(namespace: str, reads: Reads, report: Report) -> Json:
    try:
        return matching.labels_of(reads.namespace(namespace))
    except ReadFailed as error:
        note_failed_read(error, report)
        return {}


def _parent(kind: Kind, manifest: Json, kinds: Kinds, environment: Environment) -> Workload | None:
    """Anyone can write an owner reference, so it counts only if the writer is the owner's controller."""
    parent_kind = kinds.parent_of(kind, environment.writer) if environment.writer else None
    reference = parent_kind and relations.controlling_owner(manifest, parent_kind.resource)
    if not parent_kind or not reference:
        return None
    found = environment.reads.get(parent_kind.resource, environment.namespace, str(reference.get("name")))
    if found is None or not relations.refers_to(reference, found):
        return None
    # The API server takes no reference without a uid, and a forged review must not reach an owner by its name alone.
    if lookup(found, ("metadata", "uid")) and not reference.get("uid"):
        return None
    parent = Workload(parent_kind, found, is_stored=True, deadline=environment.deadline)
    return with_its_template(parent, kinds, environment)
