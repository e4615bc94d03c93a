"""What must be admitted and what must be stored, worked out from the guarantees and not from the product."""

import enum
import itertools
from typing import NamedTuple

from tests.stateful import pack
from tests.stateful.cluster import ADMIN
from tests.stateful.pack import TENANTS_RULE
from tests.stateful.reading import Job
from tests.stateful.upstream import KUEUE


class Write(enum.Enum):
    NOTHING = "a write that changes nothing"
    STOP = "a stop"
    RESUME = "a resume"
    PLACE = "Kueue's write"
    METADATA = "a change of metadata"
    EDIT = "an edit"
    CREATE = "a create"


_STRICTEST_FIRST = Write.EDIT, Write.RESUME, Write.METADATA, Write.STOP


class Breach(NamedTuple):
    rule: str
    # A rule about the job as a whole has no place and no value.
    place: str = ""
    value: object = None


class Expected(NamedTuple):
    write: Write
    # What must be stored if the write is admitted.
    job: Job
    # The write must be denied if there are any of these.
    denied_by: set[str]
    # It may be denied by these, about which the guarantees say nothing. No other rule may deny it.
    left_open: set[str]


class Model:
    def __init__(self, kind, mutations):
        self.kind = kind
        self.mutations = mutations
        self.in_force = frozenset()
        # The job as of its last create or edit, or None if traingate has seen neither.
        self.admitted = None
        self.is_from_before_traingate = True

    def expect(self, old, sent, user, is_scale=False):
        write = self._classify(old, sent, user)
        if write is Write.CREATE:
            job = self._created(sent, user)
        elif write is Write.EDIT and not is_scale:
            job = self._edited(old, sent)
        else:
            job = sent._replace(added=old.added)
        denied_by, left_open = self._judge(write, old, job)
        applies = {rule for rule in self.in_force if user != pack.EXEMPT or rule in ("access", TENANTS_RULE)}
        applies -= {"access"} if user == ADMIN else set()
        applies -= set() if write in (Write.CREATE, Write.EDIT) else {TENANTS_RULE}
        left_open &= applies
        if write is Write.EDIT and self.kind.name == "TrainJob" and self.is_from_before_traingate:
            # With no record, nothing shows that its runtime was ever admitted without today's default mode.
            left_open.add("preemption")
        return Expected(write, job, denied_by & applies, left_open)

    def note_stored(self, expected, is_scale=False):
        if expected.write in (Write.CREATE, Write.EDIT) and not is_scale:
            self.admitted = expected.job
        elif expected.write is Write.METADATA and self.admitted and expected.job.sizes == self.admitted.sizes:
            # The new labels have been judged together with the admitted counts.
            self.admitted = self.admitted._replace(labels=expected.job.labels)
        if expected.write is Write.CREATE:
            self.is_from_before_traingate = False

    def has_strange_additions(self, old, copy, brings_a_record):
        """Whether a copy of a stored object has an addition that no mutation would make now.

        In a create, and so in an edit that brings a record of its own, that counts as the author's. The model could no
        longer tell the two apart, so such a write is not sent.
        """
        made = self._created(copy, user=None).added
        is_like_a_create = brings_a_record and self._classify(old, copy, user=None) is Write.EDIT
        for (pod, what), value in copy.added.items():
            is_made = value == made.get((pod, what)) or (what == "mirror" and self.mutations.mirror)
            is_stored = old and value == old.added.get((pod, what))
            if what == "COHORT" and old and self.mutations.cohort:
                is_ours = is_stored
            else:
                is_ours = what == "owner" or is_made or (is_stored and not is_like_a_create)
            if not is_ours:
                return True
        return False

    def _at_admitted_counts(self, job):
        return job._replace(sizes=job.sizes | {path: (self.admitted or job).sizes[path] for path in self.kind.counts})

    def _classify(self, old, new, user):
        if old is None:
            return Write.CREATE
        if user == KUEUE:
            return Write.PLACE
        resized = {path for path in new.sizes if new.sizes[path] != old.sizes[path]}
        has_new_mode = new.mode != old.mode and not self.kind.has_fixed_templates
        if new.pods != old.pods or new.ttl != old.ttl or has_new_mode or resized - set(self.kind.counts):
            return Write.EDIT
        admitted, parts = self._at_admitted_counts(old).sizes, set()
        for path in resized:
            is_lower, was_admitted = new.sizes[path] < old.sizes[path], new.sizes[path] <= admitted[path]
            parts.add(Write.STOP if is_lower else Write.RESUME if was_admitted else Write.EDIT)
        if new.is_suspended != old.is_suspended:
            parts.add(Write.STOP if new.is_suspended else Write.RESUME)
        if new.holders < old.holders:
            parts.add(Write.STOP)
        if new.labels != old.labels or new.mode != old.mode or new.holders - old.holders:
            parts.add(Write.METADATA)
        # A write that does several of these things counts as the one that is judged most strictly.
        return next((write for write in _STRICTEST_FIRST if write in parts), Write.NOTHING)

    def mode_of(self, job):
        """A runtime is given a mode only if it names one."""
        mode = job.mode or ("none" if self.kind.is_runtime else self.mutations.mode)
        return None if mode == "none" else mode

    def gets_restarts(self, job):
        return self.mutations.has_defaults and self.mode_of(job) in ("allow", "constrain")

    def _created(self, job, user):
        kind, mutations, added = self.kind, self.mutations, {}
        for name, pod in job.pods.items():
            added[name, "mirror"], added[name, "mode"] = mutations.mirror, self.mode_of(job)
            added[name, "COHORT"] = mutations.cohort and [pack.variable("COHORT", mutations.cohort)]
            for variable in ("SITE", "ZONE"):
                added[name, variable] = mutations.site and [pack.variable(variable, mutations.site)]
            if mutations.project and kind.is_namespaced:
                added[name, "PROJECT"] = [pack.variable("PROJECT", mutations.project)]
            if mutations.has_defaults and pod.gpus >= 2 and not kind.is_runtime:
                added[name, "volumes"] = [{"name": "traingate-shm", "emptyDir": {"medium": "Memory"}}]
                added[name, "mounts"] = [{"name": "traingate-shm", "mountPath": "/dev/shm"}]
        if mutations.has_defaults and kind.name in ("JobSet", "TrainJob"):
            added["", "deadline"] = pack.DEFAULT_DEADLINE
        if mutations.has_defaults and kind.name == "JobSet":
            added["", "ttl"] = job.ttl is None and pack.DEFAULT_TTL
            added["", "restarts"] = self.gets_restarts(job) and pack.RESTARTS
        if mutations.queues:
            added["", "owner"] = user
        if mutations.queues and kind.queued_at:
            added["", "queue"] = "default"
            job = job._replace(is_suspended=job.is_suspended or kind.is_placed_by_kueue)
        if mutations.keeps_one_replica and kind.name == "LeaderWorkerSet":
            job = job._replace(sizes={path: max(size, 1) for path, size in job.sizes.items()})
        return job._replace(added={key: value for key, value in added.items() if value})

    def _edited(self, old, sent):
        def is_made_afresh(what):
            if self.kind.has_fixed_templates:
                return what == "ttl"
            # What a policy for creations did is kept for as long as there is such a policy.
            return not self.mutations.cohort if what == "COHORT" else what not in ("owner", "queue")

        afresh = self._created(sent, user=None)
        added = {key: value for key, value in afresh.added.items() if is_made_afresh(key[1])}
        added |= {key: value for key, value in old.added.items() if not is_made_afresh(key[1])}
        return afresh._replace(is_suspended=sent.is_suspended, added=added)

    def breaches(self, job):
        """All that a rule could hold against a job, whether or not that rule is in force."""
        holds = {Breach("ttl", "ttl", job.ttl): job.ttl is not None and job.ttl < pack.LEAST_TTL}
        if not self.kind.is_runtime:
            holds |= {
                Breach("gpu-cap"): job.gpus > pack.MOST_GPUS,
                Breach("least-gpus"): job.gpus < pack.LEAST_GPUS,
                Breach("large-needs-approval"): job.gpus > pack.MOST_GPUS and "approved" not in job.labels,
                Breach("required-labels", "team"): "team" not in job.labels,
                Breach(TENANTS_RULE, "experiment"): "experiment" not in job.labels,
            }
        for name, pod in job.pods.items():
            image = job.added.get((name, "mirror")), pod.image
            holds[Breach("no-latest", name, image)] = pod.image.endswith(":latest")
            holds[Breach("allowed-registries", name, image)] = image[0] != pack.ALLOWED_REGISTRY
            holds[Breach("access", name, "variable")] = "valueFrom" in job.added.get((name, "PROJECT"), [{}])[0]
            for secret in (volume["secret"]["secretName"] for volume in pod.volumes):
                holds[Breach("access", name, secret)] = True
                holds[Breach("forbidden-secrets", name, secret)] = secret == pack.FORBIDDEN_SECRET
        return {breach for breach, is_there in holds.items() if is_there}

    def _broken_rules(self, job):
        return {breach.rule for breach in self.breaches(job)}

    def _judge(self, write, old, new):
        """The rules that must deny the write, and those that may."""
        if write is Write.CREATE:
            return self._broken_rules(new), set()
        if write is Write.EDIT:
            return self._judge_edit(old, new)
        if write in (Write.NOTHING, Write.PLACE):
            return set(), set()
        changes = [path for path in new.sizes if new.sizes[path] != old.sizes[path]]
        changes += [field for field in ("labels", "is_suspended") if getattr(new, field) != getattr(old, field)]
        # It must be denied if its changes would be in whatever order they were made, one at a time.
        in_turn = [self._judge_in_turn(old, new, order) for order in itertools.permutations(changes)]
        broken = self._broken_rules(new)
        left_open = set().union(*(denied | may for denied, may in in_turn))
        if len(changes) > 1 and write is not Write.STOP:
            left_open |= broken - self._broken_rules(old)
        return broken.intersection(*(denied for denied, _ in in_turn)), broken & left_open

    def _judge_in_turn(self, job, new, changes):
        denied_by, left_open = set(), set()
        for change in changes:
            old = job
            if change in new.sizes:
                job = old._replace(sizes=old.sizes | {change: new.sizes[change]})
                denied, may = self._judge_count(old, job, old.sizes[change], job.sizes[change])
            else:
                job = old._replace(**{change: getattr(new, change)})
                denied, may = self._broken_rules(job) - self._broken_rules(old), set()
            denied_by, left_open = denied_by | denied, left_open | may
        return denied_by, left_open

    def _judge_count(self, old, new, before, after):
        broken, as_stored = self._broken_rules(new), self._broken_rules(old)
        if after < before:
            return broken - as_stored if after else set(), set()
        as_admitted = self._broken_rules(self._at_admitted_counts(old))
        # A job with no pods breaks every minimum, which must not excuse it once it has some.
        unexcused = broken - (as_stored if before else as_stored & as_admitted)
        if old.labels == self.admitted.labels:
            return unexcused - as_admitted, set()
        # The labels were judged at other counts, so a rule that reads both has not admitted these together.
        return unexcused - self._broken_rules(self.admitted), unexcused & {"large-needs-approval"}

    def _judge_edit(self, old, new):
        found, known = self.breaches(new), self.breaches(old)
        denied_by, left_open = {breach.rule for breach in found - known}, set()
        is_resized = new.sizes != old.sizes and not self.kind.counts
        for breach in found & known:
            if breach.rule == "gpu-cap":
                # This policy lets a job that is over the cap shrink, but not grow.
                denied_by |= {breach.rule} if new.gpus > old.gpus else set()
            elif breach.rule == "access" and new.pods != old.pods:
                denied_by.add(breach.rule)
            elif breach.rule == "access" and (new.added != old.added or new.mode != old.mode or is_resized):
                # A mutation changes the pods, or the editor a number that is not one of the kind's counts.
                left_open.add(breach.rule)
            elif not breach.place:
                # A finding without a field has no value to compare. It is new at least if what the rule reads is.
                (denied_by if new.gpus != old.gpus else left_open).add(breach.rule)
        return denied_by, left_open
