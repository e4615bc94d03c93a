"""Whether the pods that run a launcher would find each other: their number, their ranks and their address."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.launch.containers import Container, PodSetContainers
from webhook.launch.launchers import TORCH_ENV, TORCHRUN, Launch, NodeRange, Setting, option_named
from webhook.launch.pods import INDEX_VARIABLE, JOBSET_PREFIX, Pods
from webhook.launch.values import (
    JOB_INDEX,
    UNKNOWN,
    Value,
    differs_by_job,
    differs_by_pod,
    is_literal,
    number_in,
    shown,
)
from webhook.preflight.launch import addresses
from webhook.preflight.launch.addresses import Directory, Target
from webhook.preflight.launch.causes import LaunchCause, obstacle, place_of, setting_to
from webhook.preflight.launch.devices import gpus_of
from webhook.preflight.model import Obstacle
from webhook.text import plural

# Other backends keep the rendezvous in a store outside the job.
_BACKENDS = ("static", "c10d")


class Member(NamedTuple):
    """A launch, as one of those that meet at a rendezvous."""

    container: Container
    launch: Launch
    nodes: NodeRange
    host: str
    # The pod that serves the rendezvous, if that is known to be one of this job's.
    target: Target | None

    @property
    def pods(self) -> Pods:
        return self.container.pods

    @property
    def is_per_job(self) -> bool:
        """Whether each of its Jobs has a rendezvous of its own."""
        return self.pods.has_separate_groups or differs_by_job(self.host + self.launch(Setting.RUN_ID).text)

    @property
    def pod_count(self) -> int:
        return self.pods.per_job if self.is_per_job else self.pods.count

    @property
    def may_join_any(self) -> bool:
        """A Service's name, for one, may lead to any pod."""
        has_unknown_id = self.launch.launcher is TORCHRUN and not self.launch(Setting.RUN_ID).is_known
        return has_unknown_id or not (self.target or addresses.is_own(self.host))

    def obstacle(self, cause: LaunchCause, at: Value, message: str, is_certain: bool = False) -> Obstacle:
        """What a script makes of variables cannot be seen, and the image may set one that replaces a default."""
        is_certain = is_certain and self.launch.launcher is TORCHRUN and bool(at.name)
        return obstacle(cause, self.container, place_of(self.launch, at), message, is_certain)


def rendezvous_obstacles(pod_sets: Sequence[PodSetContainers], directory: Directory) -> Iterator[Obstacle]:
    found = list(_obstacles(pod_sets, directory, as_written=False))
    yield from found
    launches = (launch for _, containers in pod_sets for container in containers for launch in container.launches)
    if any(launch.as_written is not launch for launch in launches):
        # An address that names no pod is a mistake even if an unseen variable replaces it, but the job may then run.
        reported = {each.path for each in found if each.cause is LaunchCause.ADDRESS}
        for each in _obstacles(pod_sets, directory, as_written=True):
            if each.cause is LaunchCause.ADDRESS and each.path not in reported:
                yield each._replace(is_certain=False)


def _obstacles(pod_sets: Sequence[PodSetContainers], directory: Directory, as_written: bool) -> Iterator[Obstacle]:
    groups: dict[object, list[Member]] = {}
    # By pod set, the pods that may join any rendezvous, because there is no telling what they run.
    undecided: dict[str, int] = {}
    for pods, containers in pod_sets:
        members = [member for container in containers for member in _members(container, directory, as_written)]
        if sum(bool(container.launches) for container in containers) > 1:
            # The containers of one pod share its addresses, and may well meet there.
            members = [member for member in members if not addresses.is_own(member.host)]
        launches = sum(len(container.launches) for container in containers)
        if not members or launches > len(members) or any(member.may_join_any for member in members):
            undecided[pods.name] = pods.count * max(launches, 1)
        for member in members:
            groups.setdefault(_meeting_place(member), []).append(member)
    launching = {member.pods.name: member.pods.count for members in groups.values() for member in members}
    in_all, undecided_in_all = sum(launching.values()), sum(undecided.values())
    for members in groups.values():
        # Of several launches in one container, one follows the other.
        members = list({member.container.path: member for member in reversed(members)}.values())[::-1]
        own = {member.pods.name for member in members}
        others = undecided_in_all - sum(undecided.get(name, 0) for name in own)
        has_neighbours = in_all > sum(launching[name] for name in own)
        yield from _Rendezvous(members, others, has_neighbours, directory).obstacles()


def _members(container: Container, directory: Directory, as_written: bool) -> Iterator[Member]:
    # A script that starts launchers in the background may start several nodes in each pod.
    if len(container.launches) > 1 and any(launch.command.is_in_background for launch in container.launches):
        return
    for read in container.launches:
        launch = read.as_written if as_written else read
        if (nodes := launch.nodes) and launch.backend in (*_BACKENDS, UNKNOWN):
            host = launch.host_and_port[0] if launch.backend in _BACKENDS else UNKNOWN
            target = directory.find(host)
            if addresses.is_own(host) and container.pods.per_job == 1 and not launch(Setting.RANK).number:
                # A leader may call itself localhost.
                target = Target(container.pods, JOB_INDEX if container.pods.jobs > 1 else "0")
            yield Member(container, launch, nodes, host, target)


def _meeting_place(member: Member) -> object:
    if member.nodes.most == 1 and addresses.is_own(member.host):
        return member.container.path, "alone"
    run_id = member.launch(Setting.RUN_ID).text
    if member.target:
        return member.target, run_id
    is_shared = not addresses.is_own(member.host) and UNKNOWN not in member.host
    return "" if is_shared else member.pods.name, member.host, run_id


class _Rendezvous:
    """The launches that use one address."""

    def __init__(self, members: list[Member], others: int, has_neighbours: bool, directory: Directory) -> None:
        self._members, self._first, self._directory = members, members[0], directory
        self._launch, self._nodes = self._first.launch, self._first.nodes
        self._title = self._launch.launcher.title
        self._pods = sum(member.pod_count for member in members)
        # How many pods may join besides, and whether there are any that are known to go elsewhere.
        self._others, self._has_neighbours = others, has_neighbours

    def obstacles(self) -> Iterator[Obstacle]:
        if other := next((member for member in self._members if member.nodes.most != self._nodes.most), None):
            yield from self._of_disagreement(other)
            return
        if self._nodes.most == 1:
            yield from self._of_single_node()
            return
        yield from self._of_address()
        if of_count := list(self._of_count()):
            yield from of_count
        elif self._launch.backend == "static" and not self._launch.is_standalone:
            yield from itertools.islice(self._of_ranks(), 1)

    def _of_disagreement(self, other: Member) -> Iterator[Obstacle]:
        """At different ports, they may be two rendezvous."""
        if other.launch.host_and_port == self._launch.host_and_port and self._launch.backend == "static":
            message = (
                f'these pods are told of {plural(other.nodes.most, "node")}, and those of "{self._first.pods.name}" of '
                f"{self._nodes.most}; set {setting_to(other.launch, Setting.NODES, self._pods)} in both"
            )
            yield other.obstacle(LaunchCause.NODES, other.launch(Setting.NODES), message)

    def _of_single_node(self) -> Iterator[Obstacle]:
        """Pods that each train alone are sound, unless something shows that they were meant to work together."""
        first, launch, pods = self._first, self._launch, self._pods
        if launch.is_standalone or pods == 1 or launch.program is None:
            return
        given = launch(Setting.NODES)
        if launch.launcher is not TORCHRUN:
            if given.path and first.target and self._ranks(first) == range(pods) and not first.is_per_job:
                message = (
                    f"{given.name} is 1, and {pods} pods each get a rank; set {setting_to(launch, Setting.NODES, pods)}"
                )
                yield first.obstacle(LaunchCause.NODES, given, message)
            return
        late = (word for word in launch.program[1:] if word.text.startswith("--"))
        if not given.name and (word := next((w for w in late if _is_nodes_option(w)), None)):
            message = (
                f"torchrun passes all that follows {launch.program[0].shown} on to it, so each of the {pods} pods "
                f"trains alone; move {word.shown} and torchrun's other options before {launch.program[0].shown}"
            )
            yield first.obstacle(LaunchCause.COMMAND, word, message)
            return
        rank, run_id = launch(Setting.RANK).text, launch(Setting.RUN_ID).text
        is_ranked = launch.backend == "static" and (differs_by_pod(rank) or differs_by_job(rank))
        is_shared = bool(first.target) and not addresses.is_own(first.host) and not differs_by_pod(first.host + run_id)
        remedy = f"set {setting_to(launch, Setting.NODES, pods)}"
        if (is_ranked and not first.is_per_job) or (is_shared and UNKNOWN not in run_id):
            message = f"torchrun is told of 1 node, and {pods} pods run it, so they do not train together; {remedy}"
            yield first.obstacle(LaunchCause.NODES, given, message)
        elif not given.name and addresses.is_own(first.host) and first.pods.job_path and not _may_be_a_sweep(first):
            message = (
                f"torchrun has no --nnodes, so each of the {pods} pods runs the same training alone; {remedy} with a "
                "rendezvous address, or add --standalone if that is meant"
            )
            yield first.obstacle(LaunchCause.NODES, given, message)

    def _of_address(self) -> Iterator[Obstacle]:
        first, launch = self._first, self._launch
        if addresses.is_own(first.host) or (first.target and differs_by_pod(first.target.pod)):
            yield from self._of_own_address()
        elif first.target is None and self._names_no_pod():
            is_certain = launch.launcher is TORCHRUN and self._rank_zero() is not None
            yield addresses.no_such_pod(first.container, launch, (self._rank_zero() or first).pods, is_certain)
        for member in self._members if self._pods + self._others > 1 else ():
            if member.target and not addresses.is_own(member.host):
                yield from addresses.lookup_obstacles(member.container, member.launch, member.target)
        if self._nodes.least == 1:
            return
        run_id = launch(Setting.RUN_ID)
        if differs_by_pod(run_id.text) and self._pods > 1:
            message = (
                f"each pod has another {run_id.name}, so each waits in a rendezvous of its own; "
                "use one value for the whole job, such as its name"
            )
            yield first.obstacle(LaunchCause.RENDEZVOUS, run_id, message, is_certain=launch.backend == "c10d")
        ports = {port: member for member in self._members if number_in(port := member.launch.host_and_port[1])}
        if len(ports) > 1 and self._pods <= self._nodes.most:
            one, other, *_ = ports
            message = f'these pods meet at port {other}, and those of "{ports[one].pods.name}" at {one}; use one port'
            yield ports[other].obstacle(LaunchCause.RENDEZVOUS, ports[other].launch.address, message)

    def _names_no_pod(self) -> bool:
        """If this job's pods are too few by themselves, the rest may be those of the job that the address names.

        That cannot be so if rank 0, which serves the rendezvous, is here.
        """
        first = self._first
        if UNKNOWN in first.host.partition(".")[0] or addresses.has_own_names(first.pods):
            return False
        is_complete = self._pods >= self._nodes.most or first.host.startswith(f"{first.pods.owner.name}-")
        is_complete = is_complete or self._rank_zero() is not None
        return is_complete and self._directory.is_like_a_pods(first.host, first.pods)

    def _is_alone_at_own_address(self) -> bool:
        first = self._first
        if self._nodes.least == 1 or not (addresses.is_own(first.host) or first.target):
            return False
        if first.target and addresses.is_own(first.host):
            return len(self._members) == 1 and not self._others and (self._pods > 1 or self._has_neighbours)
        return len(self._members) == 1 and (self._pods > 1 or self._has_neighbours or bool(self._others))

    def _of_own_address(self) -> Iterator[Obstacle]:
        first, launch = self._first, self._launch
        if not self._is_alone_at_own_address() or (first.target and self._pods == 1):
            return
        address, waits = launch.address, f"each pod waits alone for {self._nodes.least} nodes"
        example = first.pods.host_name() if first.pods.owner.naming and self._pods > 1 else "the first pod's name"
        uses_endpoint = launch.backend == "c10d" or (address.name and address is launch.settings.get(Setting.ENDPOINT))
        if uses_endpoint and Setting.ENDPOINT in launch.launcher.variables:
            port = number_in(launch.host_and_port[1]) or 29400
            remedy = f"set {setting_to(launch, Setting.ENDPOINT, f'{example}:{port}')}"
        else:
            remedy = f"set {setting_to(launch, Setting.HOST, example)}"
        if launch.is_standalone:
            message = f"with {address.name}, {waits}; remove it, and set --rdzv-backend=c10d and {remedy[4:]}"
        elif address.name:
            message = f"the rendezvous is at {shown(first.host)}, so {waits}; {remedy}"
        elif launch.backend == "c10d":
            message = f"with no --rdzv-endpoint, c10d meets at localhost, so {waits}; {remedy}"
        else:
            unread = (
                "torchrun does not read MASTER_ADDR, and " if "MASTER_ADDR" in launch.command.variables.values else ""
            )
            message = f"{unread}with no --master-addr the rendezvous is at 127.0.0.1, so {waits}; {remedy}"
        # Pods on one node's network share its loopback and its address.
        yield first.obstacle(LaunchCause.RENDEZVOUS, address, message, not first.pods.spec.get("hostNetwork"))

    def _of_count(self) -> Iterator[Obstacle]:
        first, launch, pods, nodes = self._first, self._launch, self._pods, self._nodes
        given, runs = launch(Setting.NODES), "runs" if pods == 1 else "run"
        noun = "node" if launch.launcher.starts else "process"
        if not launch.launcher.starts and (not given.path or self._may_start_several_processes()):
            return
        wanted = f"{nodes.least} {noun}{'es' if noun == 'process' else 's'}"
        remedy = f"set {setting_to(launch, Setting.NODES, pods)}"
        if pods + self._others < nodes.least and self._is_closed():
            message = f"{self._title} waits for {wanted}, and only {plural(pods, 'pod')} {runs} it"
            at_once = " at a time" if first.pods.completions > first.pods.per_job else ""
            if ":" in given.text and launch.backend == "static":
                remedy = f"a range counts as its maximum unless --rdzv-backend is c10d; {remedy}"
            # Without the address of one of these pods, the rest are more likely to come from another job.
            is_certain = first.target is not None and not addresses.is_own(first.host)
            remedy += f", or {self._how_to_have(nodes.least)}"
            yield first.obstacle(LaunchCause.NODES, given, f"{message}{at_once}; {remedy}", is_certain)
        elif pods > nodes.most and launch.backend == "static" and self._has_one_address():
            message = (
                f"{self._title} takes {wanted}, and {pods} pods run it; {remedy}, or {self._how_to_have(nodes.most)}"
            )
            yield first.obstacle(LaunchCause.NODES, given, message)

    def _has_one_address(self) -> bool:
        """A value that cannot be known may divide the pods into several groups."""
        host, ports = self._first.host, {member.launch(Setting.PORT) for member in self._members}
        is_port_fixed = all(is_literal(port.text) or not port.path for port in ports)
        is_port_fixed = is_port_fixed and len({member.launch.host_and_port[1] for member in self._members}) == 1
        return is_port_fixed and UNKNOWN not in self._launch.address.text and not addresses.is_own(host)

    def _is_closed(self) -> bool:
        """Whether nothing suggests that pods from elsewhere make up the number."""
        first = self._first
        if self._has_neighbours and (first.target is None or addresses.is_own(first.host)):
            return False
        if first.target or addresses.is_own(first.host) or self._names_no_pod():
            return True
        # With an unknown address, ranks that start at 0 show that the rendezvous is here.
        return UNKNOWN in first.host and (self._launch.backend != "static" or self._rank_zero() is not None)

    def _may_start_several_processes(self) -> bool:
        """A program that reads the variables by itself may count one process for each GPU."""
        gpus, wanted = gpus_of(self._first.container), self._nodes.least
        if self._launch.launcher is TORCH_ENV and Setting.RANK not in self._launch.settings:
            return wanted % self._pods == 0
        return wanted % self._pods == 0 if gpus is None else gpus > 1 and wanted == self._pods * gpus

    def _how_to_have(self, count: int) -> str:
        pods = self._first.pods
        if pods.owner.path:
            return f"numNodes to {count}"
        is_one_job = len(self._members) == 1 and (pods.jobs == 1 or self._first.is_per_job)
        return f"parallelism and completions to {count}" if pods.job_path and is_one_job else f"run {count} pods"

    def _ranks(self, member: Member) -> range | None:
        """From its first pod's to its last pod's."""
        rank, pods = member.launch(Setting.RANK).text, member.pods
        last_job = 0 if member.is_per_job else pods.jobs - 1
        first, last = (number_in(pods.for_pod(rank, *place)) for place in ((0, 0), (last_job, pods.per_job - 1)))
        return None if first is None or last is None else range(first, last + 1)

    def _rank_zero(self) -> Member | None:
        if self._launch.backend != "static":
            return None
        return next((member for member in self._members if 0 in (self._ranks(member) or ())), None)

    def _of_ranks(self) -> Iterator[Obstacle]:
        if not self._launch.launcher.starts and self._pods != self._nodes.most:
            return
        if self._pods + (self._others if UNKNOWN in self._first.host else 0) > self._nodes.most:
            # They may fall into several groups.
            return
        ranked = []
        for member in self._members:
            rank = member.launch(Setting.RANK)
            if member.launch.launcher is TORCH_ENV and Setting.RANK not in member.launch.settings:
                if not _may_be_a_sweep(member):
                    message = (
                        f"WORLD_SIZE is {self._pods}, and no variable tells a pod its rank, so init_process_group "
                        f"fails unless the program reads {INDEX_VARIABLE}; {_rank_remedy(member)}"
                    )
                    yield member.obstacle(LaunchCause.RANK, member.launch(Setting.NODES), message)
            elif (ranks := self._ranks(member)) is not None:
                ranked.append((ranks, member))
                if len(ranks) < member.pod_count:
                    who = f"all {member.pod_count} pods have rank {ranks[0]}"
                    if len(ranks) > 1:
                        who = f"{member.pod_count} pods share {len(ranks)} ranks"
                    message = f"{who}, so the rendezvous never completes; {_rank_remedy(member)}"
                    yield member.obstacle(LaunchCause.RANK, rank, message, is_certain=True)
                elif ranks[-1] >= self._nodes.most and not member.is_per_job:
                    message = f"a pod has rank {ranks[-1]}, but ranks go from 0 to {self._nodes.most - 1}; count from 0"
                    yield member.obstacle(LaunchCause.RANK, rank, message)
        ranked.sort(key=lambda each: each[0].start)
        for (earlier, other), (ranks, member) in itertools.pairwise(ranked):
            if ranks.start in earlier:
                message = f'a pod of "{other.pods.name}" has rank {ranks.start} too; give each pod a rank of its own'
                yield member.obstacle(LaunchCause.RANK, member.launch(Setting.RANK), message)
        yield from self._of_server()

    def _of_server(self) -> Iterator[Obstacle]:
        """Rank 0 serves the rendezvous, wherever the address points."""
        first, target, zero = self._first, self._first.target, self._rank_zero()
        if target is None or zero is None or addresses.is_own(first.host) or not (target.job + target.pod).isdigit():
            return
        if (target.pods, target.job, target.pod) != (zero.pods, "0", "0"):
            message = (
                f"rank 0 serves the rendezvous, and {shown(first.host)} is another pod; use {zero.pods.host_name()}"
            )
            is_certain = bool(zero.launch(Setting.RANK).name)
            yield first.obstacle(LaunchCause.RENDEZVOUS, self._launch.address, message, is_certain)


def _is_nodes_option(word: Value) -> bool:
    return TORCHRUN.options.get(option_named(TORCHRUN, word.text.partition("=")[0])) is Setting.NODES


def _may_be_a_sweep(member: Member) -> bool:
    """Whether the container is given anything by which its pods could tell themselves apart."""
    container = member.container
    variables = container.kubelet.variables
    text = container.text + "".join(value.text for value in variables.values.values() if value.path)
    has_index = differs_by_pod(text) or differs_by_job(text) or INDEX_VARIABLE in text or "HOSTNAME" in text.upper()
    is_unknown = any(not word.is_known for word in member.launch.program or ())
    return has_index or is_unknown or variables.may_have_others or member.pods.completions > member.pods.per_job


def _rank_remedy(member: Member) -> str:
    launch, pods = member.launch, member.pods
    option = launch.launcher.option_for(Setting.RANK)
    if pods.jobs > 1 and not member.is_per_job:
        if pods.per_job == 1:
            return f"give {option} the annotation {JOBSET_PREFIX}job-index, through a variable with a fieldRef"
        return f"use one Job of {pods.count} pods, or have a shell work out job index * {pods.per_job} + pod index"
    if not pods.is_indexed:
        return "give each pod a rank of its own"
    if option.startswith("--"):
        return f"set {option}=$({INDEX_VARIABLE})"
    return f"give {option} the annotation batch.kubernetes.io/job-completion-index with a fieldRef"
