"""What `traingate serve` is made of: what the master process loads, and what each worker adds."""

import logging
import os
import threading
import time
from typing import Any, NamedTuple

import flask

from webhook.cluster.api import Api, Refused
from webhook.cluster.credentials import Credentials
from webhook.cluster.files import FileCluster
from webhook.cluster.interface import Cluster, ReadFailed
from webhook.cluster.live import LiveCluster
from webhook.documents.document import InputError
from webhook.policy.loading import Sources, load
from webhook.server import tls
from webhook.server.app import create_app
from webhook.server.backlog import AcceptQueue
from webhook.server.cluster_policies import FollowedRules, load_compiler
from webhook.server.keeper import Keeper, Plan
from webhook.server.metrics import Metrics
from webhook.server.readiness import Readiness, forget_worker
from webhook.server.reloading import Reloading
from webhook.server.reviewing import Reviewer, Rules
from webhook.server.turns import Turns
from webhook.server.watching import Watches
from webhook.server.worker import ConnectionWorker

log = logging.getLogger("traingate")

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
    credentials: Credentials | None
    plan: Plan | None
    lists_secrets: bool = False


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
        self._keeper: Keeper | None = None
        if options.plan is not None and options.credentials is not None:
            cert = key = os.path.join(folder, "serving.pem")
            self._start_keeper(options.credentials, options.plan, cert)
        self.tls: Reloading[tls.Tls] | None = None
        if cert and key:
            files = [cert, key, *filter(None, [options.client_ca])]
            self.tls = Reloading("certificate", lambda: files, lambda: tls.load_tls(cert, key, options.client_ca))
        self._reloading: list[Reloading[Any]] = [self.rules, *filter(None, [self.tls])]

    def _log_notices(self) -> None:
        for notice in self.rules.value.notices:
            log.warning(notice)

    def _start_keeper(self, credentials: Credentials, plan: Plan, file: str) -> None:
        self._keeper = Keeper(Api(credentials), plan, file)
        self._next_round = time.monotonic()
        self._keeper_problem = ""
        give_up = time.monotonic() + _FIRST_CERTIFICATE_SECONDS
        while True:
            try:
                return self._keeper.tend()
            except ReadFailed as error:
                if time.monotonic() > give_up:
                    remedy = (
                        "check the service account's RBAC" if isinstance(error, Refused) else "check the connection"
                    )
                    raise InputError(f"cannot set up certificates: {error}; {remedy}") from None
                log.warning("waiting to set up certificates: %s", error)
                time.sleep(1)

    def start_tending(self) -> None:
        """Starts the master's own work. A fork waits for the end of a round, so no worker inherits half a change."""
        between_rounds = threading.Lock()
        os.register_at_fork(
            before=between_rounds.acquire, after_in_parent=between_rounds.release, after_in_child=between_rounds.release
        )

        def keep_tending() -> None:
            while True:
                time.sleep(_POLL_SECONDS)
                with between_rounds:
                    self._tend()

        threading.Thread(target=keep_tending, name="tend", daemon=True).start()

    def _tend(self) -> None:
        if self._keeper is not None and time.monotonic() >= self._next_round:
            try:
                self._keeper.tend()
                self._keeper_problem = ""
            # Whatever the Secret holds, the certificate in use stays good until it expires.
            except Exception as error:
                if str(error) != self._keeper_problem:
                    log.error("cannot look after the certificates: %s", error)
                self._keeper_problem = str(error)
            self._next_round = time.monotonic() + self._keeper.interval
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
        turns = Turns(lambda: accept_queue.longest_wait)
        worker.note_active_connections = turns.note_active_connections
        cluster: Cluster = FileCluster()
        watches: Watches | None = None
        rules: Rules = self.rules
        followed: FollowedRules | None = None
        if self.options.credentials is not None:
            cluster = live = LiveCluster(Api(self.options.credentials, turns.waiting))
            watches = Watches(live, metrics, self.options.lists_secrets)
            if self.options.sources.cluster:
                rules = followed = FollowedRules(live, self.rules, speaks=worker.slot == 0)
                watches.require(followed.mirrors.values())
                followed.start()

        reviewer = Reviewer(rules, cluster, metrics, turns, followed)

        def poll() -> None:
            for source in self._reloading:
                metrics.note_reload(source.name, source.refresh(), source.problem is not None)
            if watches is not None:
                watches.tend(rules.value)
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

        def why_not_ready() -> str | None:
            if not worker.alive:
                return "draining"
            if self.tls is not None and self.tls.value.expires_at < time.time():
                return "the certificate has expired"
            return readiness.why_not_ready()

        def why_untrusted(connection: Any) -> str | None:
            return tls.why_untrusted(connection, self.options.client_names)

        poll()
        threading.Thread(target=keep_polling, name="reload", daemon=True).start()
        return create_app(
            reviewer, metrics, worker.asked_at, why_not_ready, why_untrusted if self.options.client_ca else None
        )
