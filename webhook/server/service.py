"""What `traingate serve` is made of: what the master process loads, and what each worker adds.

The workers share a port, but each reads the cluster for itself, and the probe reaches only one of them. So a worker
that is still reading leaves connections to those that have finished. While none has, all accept, so that the probes are
answered. A worker tells the others that it has finished by a file in the folder that they share.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import flask

from webhook.cluster.api import Api, Refused
from webhook.cluster.files import FileCluster
from webhook.cluster.informer import Informer
from webhook.cluster.interface import RUNTIMES, Cluster, Readable, ReadFailed
from webhook.cluster.inventory import SECRETS
from webhook.cluster.live import LiveCluster
from webhook.engine.stored import Extent
from webhook.manifests.document import InputError
from webhook.policy.loading import Sources, load
from webhook.policy.needs import looked_up, needed_fields
from webhook.policy.ruleset import RuleSet
from webhook.server import reloading
from webhook.server.app import create_app
from webhook.server.cluster_policies import FollowedRules, load_compiler
from webhook.server.connections import AcceptQueue
from webhook.server.events.controller import JobEvents
from webhook.server.fair_queuing import FairQueuing
from webhook.server.metrics import Metrics
from webhook.server.reloading import Reloading
from webhook.server.reviewing import Reviewer, Rules
from webhook.server.rotator import CertificatePlan, CertificateRotator
from webhook.server.worker import ConnectionWorker

if TYPE_CHECKING:
    from webhook.cluster.credentials import Credentials

_PREFIX = "ready-"


class Readiness:
    """`why_still_reading` gives None once the worker has all that it needs from the cluster."""

    def __init__(self, folder: str, slot: int, why_still_reading: Callable[[], str | None]) -> None:
        self._marker = _marker(folder, slot)
        self._why_still_reading = why_still_reading
        self._has_finished = False

    def why_not_ready(self) -> str | None:
        """The other workers are told before the kubelet is."""
        if self._has_finished:
            return None
        if reason := self._why_still_reading():
            return reason
        self._marker.touch()
        self._has_finished = True
        return None

    def should_accept(self) -> bool:
        return self.why_not_ready() is None or not any(self._marker.parent.glob(f"{_PREFIX}*"))


def forget_worker(folder: str, slot: int) -> None:
    """For the master, since a worker that is killed cannot take back its word."""
    _marker(folder, slot).unlink(missing_ok=True)


def _marker(folder: str, slot: int) -> Path:
    return Path(folder, f"{_PREFIX}{slot}")


log = logging.getLogger("traingate")

# How long a new worker waits for the first list of a kind that it can do without. Tenants decide how long some of those
# lists are, so it does not wait for their end.
_PATIENCE_SECONDS = 3


class Watches:
    def __init__(self, cluster: LiveCluster, metrics: Metrics, lists_secrets: bool) -> None:
        self._inventory = cluster.watch()
        self._lookups = cluster.lookups
        self._looked_up: set[Readable] = set()
        # The informers that run whatever the rules are.
        self._constant = list(cluster.informers.values())
        self._metrics = metrics
        self._lists_secrets = lists_secrets
        self._rules: RuleSet | None = None
        self._patience_ends = time.monotonic() + _PATIENCE_SECONDS
        # A series cannot be taken out of the workers' shared files, so a kind that is no longer watched reads 0.
        self._ever_watched: set[str] = set()
        self._ever_in_inventory: set[str] = set()
        self._over_budget: set[tuple[str, str]] = set()

    def require(self, informers: Iterable[Informer]) -> None:
        """Others that the worker is not ready without."""
        self._constant += informers

    def reconcile(self, rules: RuleSet) -> None:
        """To be called about once a second."""
        if rules is not self._rules:
            self._rules = rules
            self._looked_up = looked_up(rules)
            needed = needed_fields(rules).items()
            self._inventory.follow({kind: fields for kind, fields in needed if kind != SECRETS or self._lists_secrets})
        self._inventory.reconcile()
        self._lookups.follow(self._looked_up)
        self._report()

    def _report(self) -> None:
        for informer in self._constant:
            if informer.confirmed_at or not informer.is_unavailable:
                self._metrics.note_cache(informer.resource.plural, informer.confirmed_at)
        informers = {*self._constant, *self._inventory.informers.values(), *self._lookups.informers.values()}
        stale = {informer.resource.plural for informer in informers if informer.is_stale}
        visible = {resource.plural for resource, informer in self._inventory.informers.items() if informer.is_visible}
        over_budget = {
            (informer.resource.plural, name) for informer in informers for name in informer.store.over_budget
        }
        self._ever_watched.update(informer.resource.plural for informer in informers)
        for plural in self._ever_watched:
            self._metrics.note_watch(plural, plural in stale, sum(own == plural for own, _ in over_budget))
        self._ever_in_inventory.update(resource.plural for resource in self._inventory.informers)
        for plural in self._ever_in_inventory:
            self._metrics.note_inventory(plural, plural in visible)
        for plural, namespace in sorted(over_budget - self._over_budget):
            log.warning(
                "the %s of namespace '%s' are too large to keep in memory, so some checks miss them", plural, namespace
            )
        self._over_budget = over_budget

    def awaited(self) -> list[str]:
        """The kinds that keep the worker from being ready."""
        # A review reads a runtime directly if the copy lacks it.
        informers = [informer for informer in self._constant if informer.resource != RUNTIMES]
        if time.monotonic() < self._patience_ends:
            informers += [informer for informer in self._inventory.informers.values() if informer not in informers]
        return [each.resource.plural for each in informers if not each.confirmed_at and not each.is_unavailable]


_POLL_SECONDS = 1.0
_FIRST_CERTIFICATE_SECONDS = 30


class Options(NamedTuple):
    bind: str
    workers: int
    drain_seconds: float
    sources: Sources
    tls_cert: str | None
    tls_key: str | None
    client_ca: str | None
    client_names: tuple[str, ...]
    credentials: "Credentials | None"
    plan: CertificatePlan | None
    lists_secrets: bool = False
    # The jobs that get Events for their warnings. None for no Events at all.
    events: Extent | None = None


class Service:
    """Built in the master. The master keeps reloading too, so that a new worker starts from the last good version."""

    def __init__(self, options: Options, folder: str) -> None:
        self.options = options
        self._folder = folder
        sources = options.sources
        self.rules = Reloading(
            "policies", lambda: [*sources.policy_files(), *filter(None, [sources.config])], lambda: load(sources)
        )
        self._log_notices()
        if sources.cluster:
            load_compiler(self.rules.value)
        cert, key = options.tls_cert, options.tls_key
        self._rotator: CertificateRotator | None = None
        if options.plan is not None and options.credentials is not None:
            cert = key = os.path.join(folder, "serving.pem")
            self._start_rotator(options.credentials, options.plan, cert)
        self.tls: Reloading[reloading.Tls] | None = None
        if cert and key:
            files = [cert, key, *filter(None, [options.client_ca])]
            self.tls = Reloading("certificate", lambda: files, lambda: reloading.load_tls(cert, key, options.client_ca))
        self._reloading: list[Reloading[Any]] = [self.rules, *filter(None, [self.tls])]

    def _log_notices(self) -> None:
        for notice in self.rules.value.notices:
            log.warning(notice)

    def _start_rotator(self, credentials: "Credentials", plan: CertificatePlan, file: str) -> None:
        self._rotator = CertificateRotator(Api(credentials), plan, file)
        self._next_round = time.monotonic()
        self._rotator_problem = ""
        give_up = time.monotonic() + _FIRST_CERTIFICATE_SECONDS
        while True:
            try:
                return self._rotator.reconcile()
            except ReadFailed as error:
                if time.monotonic() > give_up:
                    remedy = (
                        "check the service account's RBAC" if isinstance(error, Refused) else "check the connection"
                    )
                    raise InputError(f"cannot set up certificates: {error}; {remedy}") from None
                log.warning("waiting to set up certificates: %s", error)
                time.sleep(1)

    def start_reconciling(self) -> None:
        """Starts the master's own work. A fork waits for the end of a round, so no worker inherits half a change."""
        between_rounds = threading.Lock()
        os.register_at_fork(
            before=between_rounds.acquire, after_in_parent=between_rounds.release, after_in_child=between_rounds.release
        )

        def keep_reconciling() -> None:
            while True:
                time.sleep(_POLL_SECONDS)
                with between_rounds:
                    self._reconcile()

        threading.Thread(target=keep_reconciling, name="reconcile", daemon=True).start()

    def _reconcile(self) -> None:
        if self._rotator is not None and time.monotonic() >= self._next_round:
            try:
                self._rotator.reconcile()
                self._rotator_problem = ""
            # Whatever the Secret holds, the certificate in use stays good until it expires.
            except Exception as error:
                if str(error) != self._rotator_problem:
                    log.error("cannot check or renew the certificates: %s", error)
                self._rotator_problem = str(error)
            self._next_round = time.monotonic() + self._rotator.interval
        for source in self._reloading:
            if (loaded := source.refresh()) is False:
                log.error("cannot reload %s; the last good version stays in force: %s", source.name, source.problem)
            elif loaded:
                log.info("reloaded %s", source.name)
                if source is self.rules:
                    self._log_notices()

    def forget_worker(self, worker: ConnectionWorker) -> None:
        forget_worker(self._folder, worker.slot)

    def start_worker(self, worker: ConnectionWorker) -> flask.Flask:
        metrics = Metrics(self._folder, worker.slot)
        worker.count_refusal = metrics.count_refusal
        accept_queue = worker.accept_queue = AcceptQueue(self.options.workers)
        queuing = FairQueuing(lambda: accept_queue.longest_wait)
        worker.note_active_connections = queuing.note_active_connections
        cluster: Cluster = FileCluster()
        watches: Watches | None = None
        rules: Rules = self.rules
        followed: FollowedRules | None = None
        if self.options.credentials is not None:
            cluster = live = LiveCluster(Api(self.options.credentials, queuing.waiting))
            watches = Watches(live, metrics, self.options.lists_secrets)
            if self.options.sources.cluster:
                rules = followed = FollowedRules(live, self.rules, speaks=worker.slot == 0)
                watches.require(followed.informers.values())
                followed.start()

        reviewer = Reviewer(rules, cluster, metrics, queuing, followed)

        def poll() -> None:
            for source in self._reloading:
                metrics.note_reload(source.name, source.refresh(), source.problem is not None)
            if watches is not None:
                watches.reconcile(rules.value)
            if self.tls is not None:
                metrics.note_certificate(self.tls.value.expires_at)

        def keep_polling() -> None:
            while True:
                time.sleep(_POLL_SECONDS)
                poll()

        def why_still_reading() -> str | None:
            if waiting := watches.awaited() if watches else []:
                return f"waiting for the first list of {', '.join(waiting)}"
            return "compiling the cluster's policies" if "" in rules.value.missing else None

        readiness = Readiness(self._folder, worker.slot, why_still_reading)
        worker.should_accept = readiness.should_accept
        # Only one worker of a replica follows the jobs, so that only one pays for it.
        if self.options.events is not None and isinstance(cluster, LiveCluster) and worker.slot == 0:
            JobEvents(cluster, rules, self.options.events, queuing, metrics).start(readiness.why_not_ready)

        def why_not_ready() -> str | None:
            if not worker.alive:
                return "draining"
            if self.tls is not None and self.tls.value.expires_at < time.time():
                return "the certificate has expired"
            return readiness.why_not_ready()

        def why_untrusted() -> str | None:
            return reloading.why_untrusted(worker.client_certificate(), self.options.client_names)

        poll()
        threading.Thread(target=keep_polling, name="reload", daemon=True).start()
        return create_app(
            reviewer, metrics, worker.asked_at, why_not_ready, why_untrusted if self.options.client_ca else None
        )
