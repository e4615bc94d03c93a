"""The first stage: who is writing what, under which settings, and what the write does."""

import dataclasses

from webhook.cluster.interface import JOBSETS, TRAINJOBS, Cluster, ReadFailed, Unknown
from webhook.cluster.reads import Reads
from webhook.engine import tenants, writers, writes
from webhook.engine.exceptions import without_skipped_mutations
from webhook.engine.report import Report, failed_read, message_of
from webhook.engine.request import UPDATE, Facts, Request
from webhook.engine.verdict import ENGINE, TRY_AGAIN, Finding, Outcome
from webhook.engine.writes import Effect, Write, Writer
from webhook.kinds.model import Kind, Kinds, Provenance
from webhook.kube import shape
from webhook.paths import Json, lookup, with_value
from webhook.policy import matching
from webhook.policy.model import DENY
from webhook.policy.ruleset import RuleSet
from webhook.preflight.environment import Environment
from webhook.text import public
from webhook.trainjob import updates
from webhook.trainjob.model import TRAINER, OwnedJobSet, TrainJob, workload_of
from webhook.workload import relations, undo
from webhook.workload.model import Workload

SCALE = "scale"
_REPLICAS = ("spec", "replicas")


def as_update_of_object(request: Request, kinds: Kinds, cluster: Cluster) -> Request | None:
    """The update that it amounts to, or None if there is nothing to judge. Raises Malformed, Unknown or ReadFailed."""
    kind = kinds.served_as(request.resource)
    if kind is None or kind.scale is None or request.object is None:
        return None
    shape.check(request.object, {"spec": {"replicas": int}})
    # A Scale leaves the field out when it is 0.
    replicas = lookup(request.object, _REPLICAS) or 0
    # That is a stop, which needs no judging and must not wait for a read.
    if replicas == 0:
        return None
    reads = Reads(cluster, request.deadline.reads_end)
    stored = reads.get(kind.resource, request.namespace, request.name)
    if stored is None:
        return None
    kind.check(stored)
    scaled = with_value(stored, kind.scale, replicas)
    return Request(
        UPDATE, kind.resource, request.namespace, request.name, request.user, scaled, stored, deadline=request.deadline
    )


def read_facts(request: Request, rules: RuleSet, cluster: Cluster) -> tuple[Facts, Report]:
    """The report has the reads that failed. An update counts as an edit until it is `classified`. Raises Malformed.

    What only some rules need, such as Kueue's flavors, is read when one of them asks, through `environment.reads`.
    """
    deadline, report = request.deadline, Report()
    shape.check_metadata({} if request.object is None else request.object)
    reads = Reads(cluster, deadline.reads_end)
    settings = rules.settings(request.namespace, lambda: _namespace_labels(request.namespace, reads, report))
    role, config = _role(request, rules, reads, report), rules.config
    environment = Environment(
        reads,
        request.namespace,
        settings.preemption,
        role,
        config.nodes,
        config.kueue,
        deadline,
        needs_public_forms=not request.is_authenticated,
    )

    workload, is_trainers, judged_owner = None, False, None
    kind = rules.kinds.find(request.resource)
    if kind is not None and request.object is not None and not request.subresource:
        _check_version(kind, request)
        try:
            trainjob = _owning_trainjob(request, rules, environment)
            is_trainers = trainjob is not None
        except (Unknown, ReadFailed) as error:
            trainjob, is_trainers = None, True
            note_failed_read(error, report)
        workload = _workload(kind, request, trainjob, rules.kinds, environment)
        judged_owner = writers.judged_owner(request, role, rules.kinds)
    writer = writers.writer_of(request, role, is_trainers or judged_owner is not None)
    effect = Effect.CREATE if request.old is None else Effect.EDIT
    write = Write(writer, Effect.DEPENDENT if judged_owner else effect, effect)
    return Facts(request, settings, environment, workload, write, judged_owner), report


def classified(facts: Facts, rules: RuleSet, report: Report) -> Facts:
    """With what the write does, and with only the policies and mutations that it gets. It must be within the limits."""
    workload, write = facts.workload, facts.write
    if workload is not None and facts.judged_owner is None:
        write = writes.classify(workload, write.writer, facts.settings.preemption)
    environment = facts.environment._replace(is_edit=write.effect is Effect.EDIT, gets_preflight=write.gets_preflight)
    facts = facts._replace(write=write, environment=environment)
    is_being_deleted = lookup(facts.request.old, ("metadata", "deletionTimestamp")) is not None
    is_shown_to_tenants = workload is not None and write.gets_tenants_policies and not is_being_deleted
    if facts.settings.has_tenants:
        facts = tenants.with_budget(facts) if is_shown_to_tenants else facts.under(facts.settings.without_tenants)
    if missing := rules.missing.get("") or (is_shown_to_tenants and rules.missing.get(facts.request.namespace)):
        finding = Finding(ENGINE, "read", DENY, public(missing.reason), outcome=Outcome.FAILED_READ)
        report.findings.append(finding._replace(reason=TRY_AGAIN) if missing.is_temporary else finding)
    if rules.config.exceptions_to_mutations:
        facts = without_skipped_mutations(facts, rules.config.exceptions_to_mutations)
    return facts


def as_meant(facts: Facts) -> Facts:
    """For the mutating call. An update that only lacks our edits, as a second apply of a file does, changes nothing."""
    written, writer = facts.workload, facts.write.writer
    if written is None or (old := written.old) is None or facts.judged_owner is not None:
        return facts
    _ = written.checked
    workload = undo.with_stored_record(written, old)
    if writer is Writer.OWNERS_CONTROLLER:
        return facts._replace(workload=updates.as_trainers_update(workload, old, facts.settings.preemption))
    # Kueue patches the stored object, so whatever its write lacks is meant to go.
    if writer is not Writer.KUEUE:
        workload = undo.with_recorded_fields(workload, old, old.record.fields)
    if isinstance(workload, TrainJob) and isinstance(old, TrainJob):
        workload = updates.with_stored_patches(workload, old, writer is Writer.KUEUE)
    else:
        workload = undo.with_webhook_defaults(workload, old)
    if writer is not Writer.KUEUE:
        workload = undo.with_stored_spec_if_unchanged(workload, old)
    return facts._replace(workload=workload)


def _workload(kind: Kind, request: Request, owner: TrainJob | None, kinds: Kinds, environment: Environment) -> Workload:
    def version(own: Json, is_stored: bool) -> Workload:
        if owner is not None:
            return OwnedJobSet(kind, own, is_stored=is_stored, deadline=environment.deadline, owner=owner)
        return _with_runtime(workload_of(kind, own, kinds, is_stored, environment.deadline), environment)

    old = None if request.old is None else version(request.old, is_stored=True)
    new = version(request.object or {}, request.stored)
    if isinstance(new, TrainJob) and isinstance(old, TrainJob):
        return dataclasses.replace(new, old=old, renderings=old.renderings)
    return new if old is None else new.as_update_of(old)


def _with_runtime(workload: Workload, environment: Environment) -> Workload:
    if isinstance(workload, TrainJob):
        return workload.with_named_runtime(environment.reads, environment.namespace)
    return workload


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


def _owning_trainjob(request: Request, rules: RuleSet, environment: Environment) -> TrainJob | None:
    """Anyone can write an owner reference, so it counts only if Trainer writes. Raises Unknown or ReadFailed."""
    if environment.writer != TRAINER or request.resource.identity != JOBSETS.identity or request.object is None:
        return None
    reference = relations.controlling_owner(request.object, TRAINJOBS)
    found = reference and environment.reads.get(TRAINJOBS, environment.namespace, str(reference.get("name")))
    if not reference or not found or not relations.refers_to(reference, found):
        return None
    # The API server takes no reference without a uid, and a forged review must not reach an owner by its name alone.
    if lookup(found, ("metadata", "uid")) and not reference.get("uid"):
        return None
    kind = rules.kinds.find(TRAINJOBS)
    trainjob = kind and _with_runtime(workload_of(kind, found, rules.kinds, True, environment.deadline), environment)
    return trainjob if isinstance(trainjob, TrainJob) else None
