"""One worker's rules under --cluster-policies: those from files, and those that its watches bring."""

import heapq
import logging
import threading
import time
from collections.abc import Callable, Container

from webhook.cluster.informer import Informer
from webhook.cluster.interface import NamespacedName
from webhook.cluster.inventory import keeping
from webhook.cluster.live import LiveCluster
from webhook.cluster.store import unpack
from webhook.engine import Request, Verdict
from webhook.paths import Json
from webhook.policy.clusters_own import OPTIONAL_RESOURCES, Objects
from webhook.policy.in_cluster import (
    NAMESPACED_POLICIES,
    POLICIES,
    RESOURCES,
    ClusterPolicies,
    Standing,
    compile_resource,
)
from webhook.policy.ruleset import Missing, RuleSet
from webhook.server import policy_resources
from webhook.server.policy_resources import StatusWriter
from webhook.server.reloading import Reloading

log = logging.getLogger("traingate")

_POLL_SECONDS = 0.2
_KEPT = (
    "spec",
    "status",
    *(f"metadata.{key}" for key in ("uid", "generation", "resourceVersion", "creationTimestamp")),
)
# A namespace may have its policies compiled for this long at once. After that it gets this share of the time.
_BURST_SECONDS, _SHARE = 1.0, 0.05
# What has been compiled is put in force at least this often, however much else is waiting.
_ROUND_SECONDS = 0.5
# How long a review waits for its namespace's policies to be compiled, before its sender is asked to try again.
_PATIENCE_SECONDS, _WAITING_STEP_SECONDS = 1.0, 0.01

_NOT_READ_YET = Missing("traingate has yet to read the cluster's policies; try again", is_temporary=True)
_NOT_COMPILED_YET = Missing("traingate is still loading this namespace's policies; try again", is_temporary=True)
_TOO_LARGE = Missing(
    "this namespace's NamespacedPolicies are too large for traingate to keep; delete some", is_temporary=False
)


def load_compiler(files: RuleSet) -> None:
    """For the master, so that the workers share the parser and the schemas, and none makes an author wait for them."""
    rule = {"name": "any", "expression": "has(object.spec) && workload.name.matches('')"}
    identity = {"apiVersion": POLICIES.api_version, "kind": POLICIES.kind, "metadata": {"name": "any"}}
    compile_resource(identity | {"spec": {"validations": [rule]}}, files.kinds)


class _Rations:
    """Compiling shares the process with reviews, so no tenant may keep it busy by editing a policy again and again."""

    def __init__(self) -> None:
        # By namespace: the reading of `time.monotonic` by which its share will have paid for all that it has used.
        self._paid_up_at: dict[str, float] = {}

    def debt(self, namespace: str) -> float:
        """In seconds of compiling."""
        return max(self._paid_up_at.get(namespace, 0) - time.monotonic(), 0) * _SHARE

    def charge(self, namespace: str, seconds: float) -> None:
        self._paid_up_at[namespace] = max(self._paid_up_at.get(namespace, 0), time.monotonic()) + seconds / _SHARE

    def forgive(self, namespaces: Container[str]) -> None:
        """Also forgets those that owe nothing."""
        now = time.monotonic()
        self._paid_up_at = {own: at for own, at in self._paid_up_at.items() if at > now and own not in namespaces}


class FollowedRules:
    """`value` is replaced whole, by its own thread. One worker of a replica `speaks`: it logs, and writes status.

    The worker is ready once the platform's policies are in force. Tenants' follow, since no limit on one namespace
    bounds the time that all of them take.
    """

    def __init__(self, cluster: LiveCluster, files: Reloading[RuleSet], speaks: bool) -> None:
        self.files = files
        self.informers = {
            resource: Informer(cluster.api, resource, keeping(_KEPT), is_optional=resource in OPTIONAL_RESOURCES)
            for resource in RESOURCES
        }
        self.value = self._without_the_clusters()
        self._cluster, self._speaks = cluster, speaks
        self._policies = ClusterPolicies()
        self._rations = _Rations()
        self._standings: list[Standing] = []
        # The objects by their bytes, so that only a changed one is parsed again.
        self._parsed: dict[bytes, Json] = {}
        self._seen: object = None
        self._waiting: list[Json] = []
        # The names of the policies that were there when the worker started, and that it has yet to compile, by
        # namespace. Other workers have them in force, so this one may judge no job without them.
        self._backlog: dict[str, set[str]] = {}
        # The namespaces of the backlog that a review has waited for. Reviews add to it.
        self._asked_for: set[str] = set()

    def _without_the_clusters(self) -> RuleSet:
        files = self.files.value
        return RuleSet(files.every_policy, files.kinds, files.config, missing={"": _NOT_READ_YET}, digest=files.digest)

    def start(self) -> None:
        for informer in self.informers.values():
            informer.start()
        _keep_running("policies", self._catch_up)
        if self._speaks:
            writer = StatusWriter(self._cluster.api)
            _keep_running("policy-status", lambda: writer.write(self._standings))

    def review_policy(self, phase: str, request: Request) -> Verdict | None:
        if phase != "validate" or not policy_resources.is_about_a_policy(request):
            return None
        neighbours = len(self.informers[NAMESPACED_POLICIES].store.objects(request.namespace) or ())
        return policy_resources.review(request, self.files.value, self._cluster, neighbours)

    def wait_for_policies(self, namespace: str) -> None:
        """Has the namespace's policies compiled before others', and gives that a moment."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while self.value.missing.get(namespace) is _NOT_COMPILED_YET and time.monotonic() < give_up:
            self._asked_for.add(namespace)
            with self._cluster.api.waiting():
                time.sleep(_WAITING_STEP_SECONDS)

    def _catch_up(self) -> None:
        self._refresh()
        while self._backlog:
            self._refresh()

    def _refresh(self) -> None:
        files = self.files.value
        state = files, [informer.store.revision for informer in self.informers.values()]
        if not all(informer.confirmed_at or informer.is_unavailable for informer in self.informers.values()):
            return
        if state == self._seen and not any(map(self._may_compile, map(_namespace_of, self._waiting))):
            return
        objects = self._objects()
        self._waiting = self._compile(self._policies.outdated(files, objects), files)
        missing = dict.fromkeys(self._backlog, _NOT_COMPILED_YET)
        missing |= dict.fromkeys(self.informers[NAMESPACED_POLICIES].store.over_budget, _TOO_LARGE)
        rules, self._standings = self._policies.merged(files, objects, missing)
        if self._speaks:
            said = set(self.value.notices)
            for notice in (notice for notice in rules.notices if notice not in said):
                log.warning("%s", notice[:1000])
        self.value, self._seen = rules, state

    def _objects(self) -> Objects:
        packed = {resource: informer.store.entries() for resource, informer in self.informers.items()}
        earlier = self._parsed
        self._parsed = {item: earlier.get(item) or unpack(item) for own in packed.values() for _, item in own}
        return {resource: [self._parsed[item] for _, item in own] for resource, own in packed.items()}

    def _may_compile(self, namespace: str) -> bool:
        return namespace in self._backlog or self._rations.debt(namespace) < _BURST_SECONDS

    def _compile(self, outdated: list[Json], files: RuleSet) -> list[Json]:
        """Gives those that must wait for a later round."""
        queues: dict[str, list[Json]] = {}
        for manifest in outdated:
            queues.setdefault(_namespace_of(manifest), []).append(manifest)
        for manifest in queues.pop("", ()):
            self._policies.load(manifest, files)
        if self._seen is None:
            self._backlog = {namespace: set(map(_name_of, queue)) for namespace, queue in queues.items()}
        else:
            self._compile_tenants(queues, files)
            self._shorten_backlog(queues)
        return [manifest for queue in queues.values() for manifest in queue]

    def _compile_tenants(self, queues: dict[str, list[Json]], files: RuleSet) -> None:
        """Takes manifests out of the queues for one round, which ends early if that helps a review that waits."""
        ends, asked_for = time.monotonic() + _ROUND_SECONDS, self._asked_for.copy()
        line = sorted(map(self._place_in_line, filter(self._may_compile, queues)))
        while line and time.monotonic() < ends and len(self._asked_for) == len(asked_for):
            *_, namespace = heapq.heappop(line)
            started = time.thread_time()
            self._policies.load(queues[namespace].pop(0), files)
            self._rations.charge(namespace, time.thread_time() - started)
            if queues[namespace] and self._may_compile(namespace):
                heapq.heappush(line, self._place_in_line(namespace))
            elif namespace in asked_for:
                return

    def _shorten_backlog(self, queues: dict[str, list[Json]]) -> None:
        """A namespace pays only for its edits, and not for a worker's start."""
        for namespace, names in self._backlog.items():
            names.intersection_update(map(_name_of, queues.get(namespace, ())))
        done = {namespace for namespace, names in self._backlog.items() if not names}
        self._backlog = {namespace: names for namespace, names in self._backlog.items() if names}
        self._asked_for.intersection_update(self._backlog)
        self._rations.forgive(done)

    def _place_in_line(self, namespace: str) -> tuple[bool, float, str]:
        """Whoever has used the least time is next. A review puts its namespace first, unless that has had its share."""
        debt = self._rations.debt(namespace)
        return not (namespace in self._asked_for and debt < _BURST_SECONDS), debt, namespace


def _namespace_of(manifest: Json) -> str:
    return NamespacedName.of(manifest).namespace


def _name_of(manifest: Json) -> str:
    return NamespacedName.of(manifest).name


def _keep_running(name: str, step: Callable[[], None]) -> None:
    def run() -> None:
        while True:
            try:
                step()
            # This thread must outlive any surprise, or policies would silently stop changing.
            except Exception:
                log.exception("cannot update the policies from the cluster, and will try again")
                time.sleep(5)
            time.sleep(_POLL_SECONDS)

    threading.Thread(target=run, name=name, daemon=True).start()
