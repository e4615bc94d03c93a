"""One worker's rules under --cluster-policies: those from files, and those that its watches bring."""

import logging
import threading
import time
from collections.abc import Callable

import orjson

from webhook.cluster.interface import NamespacedName
from webhook.cluster.live import LiveCluster
from webhook.cluster.mirror import Mirror
from webhook.cluster.trimming import keeping
from webhook.engine import Request, Verdict
from webhook.paths import Json
from webhook.policy.in_cluster import RESOURCES, ClusterPolicies, Objects, Standing
from webhook.policy.resources import NAMESPACED_POLICIES, POLICIES, compile_resource
from webhook.policy.ruleset import RuleSet
from webhook.server import policy_admission
from webhook.server.policy_status import StatusWriter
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
_NOT_READ_YET = "traingate has yet to read the cluster's policies"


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
        now = time.monotonic()
        self._paid_up_at = {other: at for other, at in self._paid_up_at.items() if at > now}
        self._paid_up_at[namespace] = self._paid_up_at.get(namespace, now) + seconds / _SHARE


class FollowedRules:
    """`value` is replaced whole, by its own thread. One worker of a replica `speaks`: it logs, and writes status."""

    def __init__(self, cluster: LiveCluster, files: Reloading[RuleSet], speaks: bool) -> None:
        self.files = files
        self.mirrors = {resource: Mirror(cluster.api, resource, keeping(_KEPT)) for resource in RESOURCES}
        self.value = self._without_the_clusters()
        self._cluster, self._speaks = cluster, speaks
        self._policies = ClusterPolicies()
        self._rations = _Rations()
        self._standings: list[Standing] = []
        # The objects by their bytes, so that only a changed one is parsed again.
        self._parsed: dict[bytes, Json] = {}
        self._seen: object = None
        self._waiting: list[Json] = []

    def _without_the_clusters(self) -> RuleSet:
        files = self.files.value
        return RuleSet(files.every_policy, files.kinds, files.config, missing=_NOT_READ_YET)

    def start(self) -> None:
        for mirror in self.mirrors.values():
            mirror.start()
        _keep_running("policies", self._refresh)
        if self._speaks:
            writer = StatusWriter(self._cluster.api)
            _keep_running("policy-status", lambda: writer.write(self._standings))

    def review_policy(self, phase: str, request: Request) -> Verdict | None:
        if phase != "validate" or not policy_admission.is_about_a_policy(request):
            return None
        neighbours = len(self.mirrors[NAMESPACED_POLICIES].store.objects(request.namespace))
        return policy_admission.review(request, self.files.value, self._cluster, neighbours)

    def _refresh(self) -> None:
        files = self.files.value
        state = files, [mirror.store.revision for mirror in self.mirrors.values()]
        if not all(mirror.confirmed_at for mirror in self.mirrors.values()):
            return
        if state == self._seen and not any(map(self._may_compile, self._waiting)):
            return
        objects = self._objects()
        self._waiting = self._compile(self._policies.outdated(files, objects), files)
        rules, self._standings = self._policies.merged(files, objects)
        if self._speaks:
            said = set(self.value.notices)
            for notice in (notice for notice in rules.notices if notice not in said):
                log.warning("%s", notice[:1000])
        self.value, self._seen = rules, state

    def _objects(self) -> Objects:
        packed = {resource: sorted(mirror.store.packed().items()) for resource, mirror in self.mirrors.items()}
        earlier = self._parsed
        self._parsed = {item: earlier.get(item) or orjson.loads(item) for own in packed.values() for _, item in own}
        return {resource: [self._parsed[item] for _, item in own] for resource, own in packed.items()}

    def _may_compile(self, manifest: Json) -> bool:
        return self._rations.debt(NamespacedName.of(manifest).namespace) < _BURST_SECONDS

    def _compile(self, outdated: list[Json], files: RuleSet) -> list[Json]:
        """Gives those that must wait. At the start none does, since a worker is not ready without them all."""
        is_first, waiting, ends = bool(self.value.missing), [], time.monotonic() + _ROUND_SECONDS
        for manifest in sorted(outdated, key=lambda each: self._rations.debt(NamespacedName.of(each).namespace)):
            if not is_first and (time.monotonic() > ends or not self._may_compile(manifest)):
                waiting.append(manifest)
                continue
            started = time.thread_time()
            self._policies.load(manifest, files)
            if not is_first and (namespace := NamespacedName.of(manifest).namespace):
                self._rations.charge(namespace, time.thread_time() - started)
        return waiting


def _keep_running(name: str, step: Callable[[], None]) -> None:
    def run() -> None:
        while True:
            try:
                step()
            # This thread must outlive any surprise, or policies would silently stop changing.
            except Exception:
                log.exception("cannot follow the cluster's policies")
                time.sleep(5)
            time.sleep(_POLL_SECONDS)

    threading.Thread(target=run, name=name, daemon=True).start()
