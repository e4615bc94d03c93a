"""Runs each of the policy's checks on what the workload's containers would run."""

from collections.abc import Iterator

from webhook.cluster.interface import JOBS
from webhook.launch.containers import Container, PodSetContainers, containers_by_pod_set
from webhook.launch.pods import RAY_KINDS
from webhook.paths import Json
from webhook.preflight.environment import Environment
from webhook.preflight.gangs import gangs_of
from webhook.preflight.launch import command_lines, devices, finishing
from webhook.preflight.launch.addresses import Directory
from webhook.preflight.launch.causes import SUMMARIES
from webhook.preflight.launch.mpi import mpi_obstacles
from webhook.preflight.launch.options import option_obstacles
from webhook.preflight.launch.ray import ray_obstacles
from webhook.preflight.launch.rendezvous import rendezvous_obstacles
from webhook.preflight.model import Finder, Obstacle
from webhook.text import public
from webhook.workload.model import Workload
from webhook.workload.relations import has_controlling_owner


def find_obstacles(workload: Workload, environment: Environment) -> list[Obstacle]:
    # The peers of such a Job's pods may be in its owner's other Jobs, so alone it would seem to have too few.
    if workload.kind.resource.identity == JOBS.identity and has_controlling_owner(workload.manifest):
        return []
    is_ray = workload.kind.name in RAY_KINDS
    if not is_ray and not any(_has_anything_to_judge(pod_set.spec) for pod_set in workload.pod_sets):
        return []
    # Nothing here reads the cluster.
    return [each._replace(message=public(each.message)) for each in _obstacles(workload, environment)]


def _has_anything_to_judge(pod_spec: Json) -> bool:
    """Most of the work is spared for pods that just run their image."""
    containers = pod_spec.get("containers") or ()
    return any(
        each.get("command") or each.get("args") or command_lines.has_references(each) or devices.asks_for_tpus(each)
        for each in containers
    )


def _obstacles(workload: Workload, environment: Environment) -> Iterator[Obstacle]:
    everyone = containers_by_pod_set(workload)
    running = [each for each in everyone if each.pods.count]
    has_launches = False
    for pod_set in running:
        for container in workload.deadline.during(pod_set.containers):
            yield from _in_container(container)
        yield from devices.tpu_obstacles(pod_set)
        yield from finishing.sidecar_obstacles(pod_set)
        if pod_set.has_launches:
            has_launches = True
            yield from finishing.spot_obstacles(workload, environment, pod_set)
    if has_launches:
        directory = Directory([each.pods for each in everyone])
        yield from workload.deadline.during(rendezvous_obstacles(_possible_peers(workload, running), directory))
    yield from finishing.success_obstacles(running)
    yield from mpi_obstacles(workload, running)
    yield from ray_obstacles(workload, everyone)


def _in_container(container: Container) -> Iterator[Obstacle]:
    of_options = [each for launch in container.launches for each in option_obstacles(container, launch)]
    yield from of_options
    # What is said of a launcher's value is more exact than what is said of any variable's.
    told = {each.path for each in of_options}
    yield from (each for each in command_lines.command_obstacles(container) if each.path not in told)
    yield from command_lines.missing_launcher(container)
    yield from devices.shared_memory_obstacles(container)
    for launch in container.launches:
        yield from devices.process_obstacles(container, launch)
        yield from devices.interface_obstacles(container, launch)


def _possible_peers(workload: Workload, running: list[PodSetContainers]) -> list[PodSetContainers]:
    """All but the pod sets, such as initializers, that start no launcher and have finished before others start."""
    if all(each.has_launches for each in running):
        return running
    gangs = gangs_of(workload) or {}
    awaited = {name for gang in gangs.values() for name, must_finish in gang.waits_for.items() if must_finish}
    return [each for each in running if each.has_launches or each.pods.name not in awaited]


FINDER = Finder(SUMMARIES, find_obstacles)
