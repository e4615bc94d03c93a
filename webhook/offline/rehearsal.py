"""Takes one job through its life beside Kueue and Trainer, and notes what policy says at each write."""

from typing import NamedTuple

from webhook import engine
from webhook.cluster.interface import FLAVORS, TRAINJOBS, Unknown
from webhook.crds.merging import server_side_apply
from webhook.engine import Finding
from webhook.engine.pipeline import facts_as_validated
from webhook.engine.stored import user_info
from webhook.engine.verdict import ENGINE
from webhook.kinds.model import Kind
from webhook.kube.diff import differences, differing_subtrees
from webhook.offline import applying, controllers, upstream_webhooks
from webhook.offline.controllers import SUSPEND, Assignment
from webhook.offline.simulator import Simulator, WriteResult
from webhook.paths import Json, Path, format_path, lookup, starts_with, with_value
from webhook.policy.model import DENY, WARN
from webhook.scheduling.flavors import KUEUE
from webhook.trainjob.model import TrainJob
from webhook.trainjob.rendering import render
from webhook.workload import applied
from webhook.workload.model import FINALIZERS, Workload, name_of

# A writer is the user, or one of the roles in Config's `controllers`.
USER = "user"
TRAINER = "trainer"

# JobSet refuses a change to these fields of its spec, apart from one to the pod templates' scheduling fields.
_IMMUTABLE = ("replicatedJobs", "managedBy", "network", "successPolicy", "failurePolicy", "startupPolicy")
_IMMUTABLE_PATHS: list[Path] = [("spec", field) for field in (*_IMMUTABLE, "volumeClaimPolicies")]


class Step(NamedTuple):
    name: str
    writer: str
    # The object as the writer sent it, before any webhook.
    sent: Json
    findings: list[Finding]
    unchecked: list[str]


class Rehearsal(NamedTuple):
    steps: list[Step]
    # For each flavor, a stop and an admission while traingate is down, and the start that follows.
    outage: list[Step]
    notes: list[str]


class _State(NamedTuple):
    """What is stored at one moment of the job's life."""

    job: Json
    # A TrainJob's JobSet, and what Trainer last applied to it.
    jobset: Json | None = None
    applied_to_jobset: Json | None = None


class _Refused(Exception):
    """Nothing after a refused write would happen."""


def rehearse(simulator: Simulator, manifest: Json, kind: Kind) -> Rehearsal:
    """It adds the job and Kueue's objects to the simulator's cluster."""
    life = _Life(simulator, kind)
    try:
        life.live(manifest)
    except _Refused:
        life.rehearsal.notes.append("the steps after the refusal were not tried")
    return life.rehearsal


class _Life:
    def __init__(self, simulator: Simulator, kind: Kind) -> None:
        self._kind = kind
        # Kueue queues what a CronJob makes and gates the pods of a LeaderWorkerSet, and writes to neither.
        self._is_placed_by_kueue = kind.suspend is not None and kind.queueing is not None and not kind.queueing.at
        self.rehearsal = Rehearsal(steps=[], outage=[], notes=[])
        self._simulator = simulator
        self._runtime: Json | None = None
        # The job as it was before Kueue first admitted it.
        self._waiting: Json = {}
        # The list of the rehearsal that steps are being added to.
        self._steps = self.rehearsal.steps
        self._is_down = False

    def live(self, manifest: Json) -> None:
        state = _State(self._write("create", USER, manifest, None))
        if not self._is_placed_by_kueue:
            self._live_without_kueue(self._reapply(state, manifest))
            return
        assignments = self._plan(state.job)
        self._assign(state.job, {})
        state = self._reapply(self._relay(state), manifest)
        self._waiting = state.job

        running: list[_State] = []
        for assignment in assignments:
            if running:
                state = self._evict(state)
            state = self._admit(state, assignment)
            running.append(state)
        if state.jobset is not None:
            # Trainer's first write is like this one, too, if Kueue has started the TrainJob before it.
            self._relay(_State(state.job), "re-create the JobSet")
        self._remove_finalizer("remove finalizer", state.job)
        if state.jobset is not None:
            self._remove_finalizer("remove finalizer of the JobSet", state.jobset)

        if state.jobset is not None or self._kind.resource != TRAINJOBS:
            self._steps = self.rehearsal.outage
            for turn, assignment in enumerate(assignments):
                self._move_during_outage(running[turn - 1], assignment, expected=running[turn])

    def _live_without_kueue(self, state: _State) -> None:
        self.rehearsal.notes.append(f"Kueue never updates a {self._kind.name}, so a user stops it in this rehearsal")
        job, suspend, scale = state.job, self._kind.suspend, self._kind.scale
        if suspend is not None:
            job = self._write("suspend", USER, with_value(job, suspend, True), job)
            job = self._write("resume", USER, with_value(job, suspend, False), job)
        elif scale is not None:
            stopped = self._write("scale to zero", USER, with_value(job, scale, 0), job)
            job = self._write("scale back up", USER, with_value(stopped, scale, lookup(job, scale)), stopped)
        self._remove_finalizer("remove finalizer", job)

    def _plan(self, job: Json) -> list[Assignment]:
        """Finds the job's runtime, and the flavors to admit it to."""
        simulator, notes = self._simulator, self.rehearsal.notes
        facts = facts_as_validated(simulator.request(job)._replace(stored=True), simulator.rules, simulator.cluster)
        workload = facts.workload
        assert workload is not None
        if isinstance(workload, TrainJob):
            self._runtime = workload.runtime.manifest if workload.runtime else None
            if workload.runtime_problem:
                notes.append(f"Trainer's writes were left out: {workload.runtime_problem}")
        try:
            given = simulator.cluster.find(FLAVORS, "", 0)
        except Unknown:
            given = []
        plan = controllers.plan_admissions(workload, given, facts.settings.preemption)
        notes.extend(plan.notes)
        return plan.assignments

    # What the user does

    def _reapply(self, state: _State, manifest: Json) -> _State:
        # The manifest's own `suspend: false` would be a resume behind Kueue's back, not a re-apply.
        unchanged = with_value(manifest | {"spec": manifest.get("spec") or {}}, self._kind.suspend or SUSPEND, None)
        merged = applying.apply(unchanged, state.job, unchanged)
        return state._replace(job=self._write("re-apply", USER, merged, state.job))

    def _remove_finalizer(self, name: str, stored: Json) -> None:
        deleted = with_value(stored, ("metadata", "deletionTimestamp"), controllers.NOW)
        held = with_value(deleted, FINALIZERS, [*(lookup(stored, FINALIZERS) or ()), "foregroundDeletion"])
        self._write(name, USER, deleted, held)

    # What Kueue and Trainer do

    def _assign(self, job: Json, assignment: Assignment) -> None:
        for item in (controllers.workload_for(job, assignment), *assignment.values()):
            self._simulator.cluster.add(item)

    def _admit(self, state: _State, assignment: Assignment) -> _State:
        self._assign(state.job, assignment)
        name = f"admit to {controllers.describe(assignment)}"
        if self._kind.resource != TRAINJOBS:
            return self._kueue_writes(name, state, controllers.admit(Workload(self._kind, state.job), assignment))
        state = self._kueue_writes(f"{name}: set its patch", state, controllers.with_kueue_entry(state.job, assignment))
        return self._kueue_writes(f"{name}: resume", state, with_value(state.job, SUSPEND, False))

    def _evict(self, state: _State) -> _State:
        self._assign(state.job, {})
        if self._kind.resource != TRAINJOBS:
            writes = controllers.evict(Workload(self._kind, state.job), Workload(self._kind, self._waiting))
            for name, job in writes.items():
                state = self._kueue_writes(name, state, job)
            return state
        state = self._kueue_writes("evict: suspend", state, with_value(state.job, SUSPEND, True))
        return self._kueue_writes("evict: clear its patch", state, controllers.with_kueue_entry(state.job, {}))

    def _kueue_writes(self, name: str, state: _State, job: Json) -> _State:
        state = state._replace(job=self._write(name, KUEUE, job, state.job))
        # While traingate is down, the chart lets Trainer write only a JobSet that is left suspended.
        must_wait = self._is_down and not lookup(state.job, SUSPEND)
        return state if must_wait else self._relay(state)

    def _relay(self, state: _State, name: str | None = None) -> _State:
        """Trainer's forced apply of the JobSet, which follows each write of a TrainJob."""
        if self._runtime is None:
            return state
        rendered = render(state.job, self._runtime).jobset
        if state.jobset is None or state.applied_to_jobset is None:
            jobset = self._write(name or "create the JobSet", TRAINER, rendered, None)
        else:
            schema = self._simulator.schema(rendered)
            merged = server_side_apply(rendered, state.jobset, state.applied_to_jobset, schema.root if schema else {})
            jobset = self._write(name or "update the JobSet", TRAINER, merged, state.jobset, sent=rendered)
        return _State(state.job, jobset, rendered)

    # An outage

    def _move_during_outage(self, state: _State, assignment: Assignment, expected: _State) -> None:
        """Kueue evicts a running job and admits it again. `expected` is what that came to while traingate was up."""
        self._is_down = True
        state = self._admit(self._evict(state), assignment)
        self._is_down = False
        state = self._relay(state, "after the outage: resume the JobSet")
        changes = differences(expected.jobset or expected.job, state.jobset or state.job)
        if fields := [format_path(change.path) for change in changes if change.path != applied.ANNOTATION]:
            message = f"after an outage the job would run with other values in {', '.join(fields)}"
            last = self._steps.pop()
            self._note(last._replace(findings=[*last.findings, Finding(ENGINE, "outage-changes-job", DENY, message)]))

    def _refusals_by_jobset(self, manifest: Json, old: Json) -> list[Finding]:
        """JobSet's own webhook is still there when traingate is down. One side of each such write is suspended."""
        kind = self._simulator.rules.kinds.find(self._simulator.resource(manifest))
        if kind is None or manifest["kind"] != "JobSet":
            return []
        findings = []
        for change in differences(old, manifest):
            is_immutable = any(starts_with(change.path, path) for path in _IMMUTABLE_PATHS)
            if is_immutable and not kind.is_scheduling_field(change.path):
                message = (
                    f"without traingate this write would change {format_path(change.path)}, which JobSet refuses, so "
                    "the job could not be stopped; set that field in the runtime and not by a mutation"
                )
                findings.append(Finding(ENGINE, "outage-blocks-stop", DENY, message).at(change.path))
        return findings

    # One write

    def _write(self, name: str, writer: str, manifest: Json, old: Json | None, sent: Json | None = None) -> Json:
        """Gives the stored object. `sent` is the body of a server-side apply that came to `manifest`."""
        simulator = self._simulator
        passed_on = self._after_upstream_webhooks(manifest, old, writer)
        if self._is_down and old is not None:
            result = simulator.received(passed_on)
            self._note(Step(f"outage: {name}", writer, sent or manifest, self._refusals_by_jobset(result, old), []))
        else:
            outcome = simulator.write(passed_on, old, self._user_info(writer))
            result, findings = outcome.object, outcome.findings
            if outcome.allowed and old is None:
                findings = findings + _unsettled(outcome, simulator)
            self._note(Step(name, writer, sent or manifest, findings, outcome.unchecked))
        identity = {"name": name_of(result), "uid": f"rehearsal-{result['kind']}-{name_of(result)}"}
        stored = result | {"metadata": result["metadata"] | identity}
        simulator.cluster.add(stored)
        return stored

    def _after_upstream_webhooks(self, manifest: Json, old: Json | None, writer: str) -> Json:
        if not _can_be_decoded(manifest):
            return manifest
        manifest = controllers.with_patch_times(manifest, old)
        if old is None and writer == USER and self._is_placed_by_kueue and self._can_be_suspended(manifest):
            manifest = controllers.queued(manifest, self._kind.suspend or SUSPEND)
        schema = self._simulator.schema(manifest)
        return upstream_webhooks.as_left_by_webhooks(manifest, old, schema)[0] if schema else manifest

    def _can_be_suspended(self, manifest: Json) -> bool:
        holder = lookup(manifest, (self._kind.suspend or SUSPEND)[:-1])
        return holder is None or type(holder) is dict

    def _user_info(self, writer: str) -> Json:
        if writer == USER:
            return self._simulator.user
        accounts = self._simulator.rules.config.controllers.get(writer)
        return user_info(accounts[0] if accounts else writer)

    def _note(self, step: Step) -> None:
        self._steps.append(step)
        if any(finding.action == DENY for finding in step.findings):
            raise _Refused


def _can_be_decoded(manifest: Json) -> bool:
    """Whether the fields that Kueue's and Trainer's webhooks edit have the right types. If not, the schema says so."""
    spec = manifest.get("spec")
    return spec is None or (type(spec) is dict and type(spec.get("runtimePatches", [])) in (list, type(None)))


def _unsettled(created: WriteResult, simulator: Simulator) -> list[Finding]:
    """The record keeps a mutation from being applied twice. One that builds on its own result depends on that."""
    record = applied.read(created.object)
    # Appending to a list is meant to depend on it, so the record keeps those edits.
    mutations = [
        mutation._replace(edits=[edit for edit in mutation.edits if _is_in_list(edit.new)])
        for mutation in record.mutations
    ]
    request = created.request._replace(object=applied.write(created.object, record._replace(mutations=mutations)))
    again = engine.mutate(request, simulator.rules, simulator.cluster).object
    fields = [
        format_path(path) for path, _, _ in differing_subtrees(created.object, again) if path != applied.ANNOTATION
    ]
    if not fields:
        return []
    message = (
        f"a second pass changes {', '.join(fields)} again, as it would in a copy of the object without its "
        "traingate.dev/applied annotation; make the mutation check what is there"
    )
    return [Finding(ENGINE, "unsettled", WARN, message)]


def _is_in_list(value: object) -> bool:
    """Whether an edit's new value is list items, or a map that was made on the way to some."""
    if type(value) is dict:
        return any(map(_is_in_list, value.values()))
    return type(value) is list
