"""Which pod a rendezvous address names, and whether the other pods can look that name up."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.launch.containers import Container
from webhook.launch.launchers import TORCHRUN, Launch
from webhook.launch.pods import Naming, Pods
from webhook.launch.values import GLOBAL_JOB_INDEX, JOB_INDEX, OWN_ADDRESS, POD_INDEX, UNKNOWN, Value, shown
from webhook.paths import Step, lookup, map_at
from webhook.preflight.launch.causes import LaunchCause, obstacle, place_of
from webhook.preflight.model import Obstacle
from webhook.workload.model import RANDOM_SUFFIX

_LOOPBACK = re.compile(r"localhost|127(\.[0-9]{1,3}){3}|0\.0\.0\.0|\[?::1?\]?")
_INDEX = f"(0|[1-9][0-9]{{0,8}}|[{JOB_INDEX}{GLOBAL_JOB_INDEX}{POD_INDEX}])"
_ONE_INDEX = re.compile(f"(.+)-{_INDEX}")
_TWO_INDEXES = re.compile(f"(.+)-{_INDEX}-{_INDEX}")
_ROLE = re.compile(r".+-(master|worker)-[0-9]+")
_MAX_HOST = 253


class Target(NamedTuple):
    """The pod that an address names. Each index is a number, or a placeholder for the caller's own."""

    pods: Pods
    job: str = "0"
    pod: str = "0"


class Directory:
    """The host names of a workload's pods."""

    def __init__(self, pod_sets: Sequence[Pods]) -> None:
        self._owner = owner = pod_sets[0].owner
        is_job = owner.naming is Naming.JOB
        self._by_prefix = {owner.name if is_job else f"{owner.name}-{pods.name}": pods for pods in pod_sets}
        self._names = {pods.name for pods in pod_sets}

    def find(self, host: str) -> Target | None:
        """By the first label alone. The rest may still be wrong."""
        label = host[:_MAX_HOST].lower().partition(".")[0]
        is_jobset = self._owner.naming is Naming.JOBSET
        name = (_TWO_INDEXES if is_jobset else _ONE_INDEX).fullmatch(label)
        if self._owner.naming is None or name is None or (pods := self._by_prefix.get(name[1])) is None:
            return None
        target = Target(pods, name[2], name[3]) if is_jobset else Target(pods, "0", name[2])
        if pods.jobs == 1 and target.job == JOB_INDEX:
            target = target._replace(job="0")
        bounds = (target.job, pods.jobs), (target.pod, pods.completions)
        return None if any(index.isdigit() and int(index) >= count for index, count in bounds) else target

    def is_like_a_pods(self, host: str, caller: Pods) -> bool:
        """Whether it was plainly meant for a pod of such a job, and so is not the name of some Service."""
        label, _, domain = host[:_MAX_HOST].lower().partition(".")
        subdomain = domain.partition(".")[0]
        if self._owner.naming is Naming.ROLE:
            return _ROLE.fullmatch(label) is not None
        if self._owner.naming is None or "/" in label:
            return False
        if subdomain and subdomain == caller.subdomain != self._owner.namespace:
            return label in self._by_prefix or label in self._names or _ONE_INDEX.fullmatch(label) is not None
        if self._owner.naming is Naming.JOB:
            return False
        if (name := _TWO_INDEXES.fullmatch(label)) is None:
            return False
        return name[1] in self._by_prefix or name[1].startswith(f"{subdomain}-") or name[1].endswith(f"-{caller.name}")


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def is_own(host: str) -> bool:
    """Whether each pod takes it for itself."""
    return is_loopback(host) or host.partition(".")[0] == OWN_ADDRESS


def has_own_names(pods: Pods) -> bool:
    """Whether the pods may resolve names that the cluster's DNS does not."""
    settings = map_at(pods.spec, "dnsConfig")
    return bool(pods.spec.get("hostAliases") or settings.get("searches") or settings.get("nameservers"))


def no_such_pod(container: Container, launch: Launch, first: Pods, is_certain: bool) -> Obstacle:
    host = shown(launch.host_and_port[0])
    remedy = f"this job's first is {first.host_name()}"
    if first.owner.name.endswith(RANDOM_SUFFIX):
        remedy = "this job's name is generated, so take it from the pod's labels"
    at = place_of(launch, launch.address)
    return obstacle(LaunchCause.ADDRESS, container, at, f"no pod is named {host}; {remedy}", is_certain)


def lookup_obstacles(container: Container, launch: Launch, target: Target) -> Iterator[Obstacle]:
    """For a launch on several pods whose address starts with the name of a pod."""
    caller, pods, owner = container.pods, target.pods, container.pods.owner
    if has_own_names(caller):
        return
    is_seen = launch.launcher is TORCHRUN
    host = launch.host_and_port[0]

    def at_field(message: str, *path: Step, is_certain: bool = is_seen) -> Obstacle:
        return obstacle(LaunchCause.DNS, container, Value("", path), message, is_certain)

    policy = caller.spec.get("dnsPolicy") or "ClusterFirst"
    if policy == "Default" or (policy == "ClusterFirst" and caller.spec.get("hostNetwork") is True):
        field, cause = ("dnsPolicy", "dnsPolicy Default") if policy == "Default" else ("hostNetwork", "hostNetwork")
        right = "ClusterFirstWithHostNet" if caller.spec.get("hostNetwork") else "ClusterFirst"
        message = f"with {cause} the pods use their node's DNS, which cannot resolve {shown(host)}"
        # Some clusters point their nodes at the cluster's DNS, which answers for a full name.
        is_certain = is_seen and field == "hostNetwork" and ".svc." not in host
        path = (*caller.pod_set.spec_path, field)
        yield at_field(f"{message}; set dnsPolicy to {right}", *path, is_certain=is_certain)
    if owner.naming is Naming.ROLE or pods.job_path is None:
        return
    network = (*owner.path, "spec", "network")
    if not pods.is_indexed:
        message = f"only the pods of an Indexed Job have names such as {shown(host)}; set completionMode to Indexed"
        yield at_field(message, *pods.job_path, "completionMode")
    elif not pods.subdomain and owner.naming is Naming.JOBSET:
        message = f"with enableDNSHostnames off, {shown(host)} does not resolve; remove it, or set it to true"
        # A Service of the user's own could have a pod's bare name.
        yield at_field(message, *network, "enableDNSHostnames", is_certain=is_seen and "." in host)
    elif not pods.subdomain:
        if "." in host:
            message = (
                f"the pods have no subdomain, so {shown(host)} does not resolve; set it to a headless Service's name"
            )
            yield at_field(message, *pods.pod_set.spec_path, "subdomain")
    elif problem := _domain_problem(host, pods):
        right = f"{shown(host.partition('.')[0])}.{pods.subdomain}"
        at = place_of(launch, launch.address)
        yield obstacle(LaunchCause.ADDRESS, container, at, f"{problem}; use {right}", is_seen)
    elif lookup(owner.spec, ("network", "publishNotReadyAddresses")) is False and _is_ready_late(pods):
        message = (
            f"{shown(host)} resolves only once its pod is ready, and its readinessProbe may not pass before the "
            "rendezvous; remove publishNotReadyAddresses, or set it to true"
        )
        yield at_field(message, *network, "publishNotReadyAddresses", is_certain=False)


def _domain_problem(host: str, pods: Pods) -> str | None:
    _, *domain = host.lower().split(".", 3)
    if UNKNOWN in "".join(domain[:1]) or UNKNOWN in pods.subdomain:
        return None
    if not domain:
        return f"the other pods cannot resolve {shown(host)} without its subdomain"
    if domain[0] != pods.subdomain:
        return f"no pod is named {shown(host)}, since this job's subdomain is {pods.subdomain}"
    namespace = pods.owner.namespace
    if namespace and domain[1:] and UNKNOWN not in domain[1] and domain[1] != namespace:
        return f"no pod is named {shown(host)}, since this job's namespace is {namespace}"
    return None


def _is_ready_late(pods: Pods) -> bool:
    """A probe of a port may be that of the rendezvous itself, or of a server that starts before it."""
    probes = (map_at(container, "readinessProbe") for container in pods.spec.get("containers") or ())
    return any("httpGet" in probe or "exec" in probe or "grpc" in probe for probe in probes)
