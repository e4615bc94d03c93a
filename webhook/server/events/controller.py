"""Judges stored jobs one at a time, at a pace that neither reviews nor etcd will notice."""

import itertools
import logging
import re
import threading
import time
from collections.abc import Callable

from webhook.cluster.informer import Informer
from webhook.cluster.interface import ReadFailed, Resource
from webhook.cluster.live import LiveCluster
from webhook.cluster.store import REST, pack
from webhook.engine.stored import Extent
from webhook.kinds.model import Kinds
from webhook.paths import Json
from webhook.policy.ruleset import RuleSet
from webhook.server.events.jobs import Job, JobStore, WorkQueue
from webhook.server.events.recorder import RENEW_SECONDS, Recorder
from webhook.server.events.warnings import Judged, warnings_of
from webhook.server.fair_queuing import FairQueuing, Flow, Overloaded, Seat
from webhook.server.metrics import Metrics
from webhook.server.reviewing import Rules
from webhook.workload.progress import Progress

log = logging.getLogger("traingate")

# All are in seconds. The first two allow 20 jobs and 10 writes a second at most.
_AFTER_A_JOB = 0.05
_AFTER_A_WRITE = 0.1
_LONGEST_REST = 3
_AFTER_A_FAILURE = 0.5
_WHILE_IDLE = 0.5
_BETWEEN_ROUNDS = 3
_BETWEEN_LOG_LINES = 60
_TO_JUDGE = 10
# So that a steady stream of new jobs does not keep those that wait from being judged again.
_TURNS_OF_CHANGED_JOBS = (True, True, True, False)
# No review has this flow, since a namespace's name has no slash.
_FLOW = Flow("/events", controller="")
_FIGURES = re.compile(r"\d+")


class JobEvents:
    """A job is judged when it is created or changed. While it waits, it is judged again in each round."""

    def __init__(
        self, cluster: LiveCluster, rules: Rules, extent: Extent, queuing: FairQueuing, metrics: Metrics
    ) -> None:
        self._cluster, self._rules, self._extent = cluster, rules, extent
        self._queuing, self._metrics = queuing, metrics
        self._recorder = Recorder(cluster.api, self._note_write)
        self._queue = WorkQueue()
        self._turns = itertools.cycle(_TURNS_OF_CHANGED_JOBS)
        self._followed: dict[Resource, tuple[Informer, JobStore]] = {}
        self._kinds: list[Resource] = []
        # The rules and the inventory's revision, and a token that stands for them. A job holds only the token, so
        # that it keeps no old rules in memory.
        self._inputs: tuple[RuleSet, int] | None = None
        self._state = object()
        self._next_round = self._next_log_line = 0.0

    def start(self, why_not_ready: Callable[[], str | None]) -> None:
        threading.Thread(target=self._run, args=(why_not_ready,), name="events", daemon=True).start()

    def _run(self, why_not_ready: Callable[[], str | None]) -> None:
        while why_not_ready():
            time.sleep(_WHILE_IDLE)
        while True:
            try:
                time.sleep(self._step())
            # This thread must outlive any surprise, or Events would silently stop.
            except Exception as error:
                self._note_failure(error)
                time.sleep(_AFTER_A_FAILURE)

    def _step(self) -> float:
        """Judges a job if one is due. Gives the seconds to rest."""
        rules, started = self._rules.value, time.thread_time()
        self._follow(rules.kinds)
        if self._inputs != (inputs := (rules, self._cluster.inventory.revision)):
            self._inputs, self._state = inputs, object()
        if not self._queue.has_unchanged and time.monotonic() >= self._next_round:
            self._begin_round()
        if (job := self._queue.take(next(self._turns))) is None:
            return _WHILE_IDLE
        self._judge(job, rules)
        return min(max(_AFTER_A_JOB, REST * (time.thread_time() - started)), _LONGEST_REST)

    def _follow(self, kinds: Kinds) -> None:
        """Which kinds are on decides which objects are dependents, so a change starts every watch afresh."""
        if self._kinds == (resources := [kind.resource for kind in kinds]):
            return
        for informer, _ in self._followed.values():
            informer.stop()
        self._kinds, self._followed = resources, {}
        for kind in kinds:
            if not kind.is_template:
                store = JobStore(kind, kinds, self._extent, self._queue)
                informer = Informer(self._cluster.api, kind.resource, store.summarise, store=store)
                self._followed[kind.resource] = informer, store
                informer.start()

    def _begin_round(self) -> None:
        """It leaves out the jobs for which nothing has changed, so a quiet cluster is not even read."""
        self._next_round, now = time.monotonic() + _BETWEEN_ROUNDS, time.time()
        for _, store in self._followed.values():
            for job in list(store.jobs.values()):
                is_outdated = job.judged_in is not self._state or now >= job.renew_at
                if not job.is_queued and (job.is_owed or (is_outdated and job.progress is Progress.WAITING)):
                    self._queue.add_unchanged(job)

    def _judge(self, job: Job, rules: RuleSet) -> None:
        kind, state = rules.kinds.find(job.resource), self._state
        job.is_owed = True
        stored = kind and self._cluster.get(kind.resource, *job.key, time.monotonic() + _TO_JUDGE)
        if kind is None or stored is None:
            job.is_owed = False
            return
        try:
            with Seat(self._queuing, _FLOW, len(pack(stored)), _TO_JUDGE, time.monotonic()) as seat:
                judged = warnings_of(stored, kind, rules, self._cluster, seat)
        # Reviews come first.
        except Overloaded:
            return
        self._tell(job, stored, judged)
        job.judged_in, job.is_owed = state if judged.is_complete else None, False

    def _tell(self, job: Job, stored: Json, judged: Judged) -> None:
        # Figures such as the number of nodes change all the time. They are brought up to date with the next write.
        told = hash((job.version, *((each.id, _FIGURES.sub("", each.message)) for each in judged.warnings)))
        ids, earlier = {warning.id for warning in judged.warnings}, set(job.events.split())
        job.events = " ".join(ids | earlier)
        if told != job.told or time.time() >= job.renew_at:
            renewals = [self._recorder.record(stored, warning) for warning in judged.warnings]
            # A job with no Events is looked at as often, since what a policy looks up changes no revision.
            job.told, job.renew_at = told, min(renewals, default=time.time() + RENEW_SECONDS)
        if judged.is_complete:
            for warning_id in earlier - ids:
                self._recorder.withdraw(job.key, warning_id)
            job.events = " ".join(ids)

    def _note_write(self, result: str) -> None:
        self._metrics.count_event(result)
        time.sleep(_AFTER_A_WRITE)

    def _note_failure(self, error: Exception) -> None:
        self._metrics.count_event("failed")
        if time.monotonic() < self._next_log_line:
            return
        self._next_log_line = time.monotonic() + _BETWEEN_LOG_LINES
        if isinstance(error, ReadFailed):
            log.warning("cannot write a job's Events, and will try again: %s", error)
        else:
            log.error("a job in the cluster could not be checked, so it gets no Events", exc_info=error)
