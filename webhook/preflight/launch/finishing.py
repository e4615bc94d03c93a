"""What keeps a job that has trained from completing, completes it too early, or ends it for good on a spot node."""

import re
from collections.abc import Iterator, Sequence

from webhook.kube.images import parse_image
from webhook.launch.containers import Container, PodSetContainers, endless_init_containers
from webhook.launch.pods import Pods
from webhook.launch.values import Value
from webhook.paths import Path, list_at, lookup, map_at, text_at
from webhook.preflight.environment import Environment
from webhook.preflight.launch.causes import LaunchCause, obstacle
from webhook.preflight.model import Obstacle
from webhook.scheduling.preemption import may_spot
from webhook.workload.model import Workload

# The images of daemons, which run until they are told to stop.
_DAEMONS = ("istio/proxyv2", "linkerd/proxy", "cloud-sql-proxy", "cloudsql-docker/gce-proxy", "fluent/fluent-bit")
_TELLS_TO_STOP = re.compile(r"quitquitquit|shutdown|linkerd-await|scuttle|kubectl|\bp?kill")


def _runs_for_ever(container: Container) -> bool:
    """A failed liveness probe is one way to end a container on purpose."""
    if container.never_ends:
        return "livenessProbe" not in container.fields
    return not container.has_command and parse_image(container.fields.get("image") or "").repository.endswith(_DAEMONS)


def _counts_for_success(pods: Pods) -> bool:
    """Whether the job completes only when these pods have."""
    policy = map_at(pods.owner.spec, "successPolicy") if pods.owner.kind == "JobSet" else {}
    targets = list_at(policy, "targetReplicatedJobs")
    if policy.get("operator") == "Any":
        return (targets or [each.get("name") for each in list_at(pods.owner.spec, "replicatedJobs")]) == [pods.name]
    return pods.job_path is not None and (not targets or pods.name in targets)


def sidecar_obstacles(pod_set: PodSetContainers) -> Iterator[Obstacle]:
    pods, containers = pod_set
    for container in endless_init_containers(pods):
        message = (
            f'init container "{container.name}" never ends, so the other containers never start; '
            "give it restartPolicy: Always, which makes it a sidecar"
        )
        yield obstacle(LaunchCause.SIDECAR, container, Value(""), message)
    if len(containers) < 2 or pods.spec.get("shareProcessNamespace") or not _counts_for_success(pods):
        return
    if not (endless := [container for container in containers if _runs_for_ever(container)]):
        return
    working = [container for container in containers if container.words and not _runs_for_ever(container)]
    if not working or any(_TELLS_TO_STOP.search(container.text) for container in working):
        return
    for container in endless:
        message = (
            f'container "{container.name}" never ends, so the job keeps its pods after "{working[0].name}" has '
            "finished; move it to initContainers, with restartPolicy: Always"
        )
        # Training itself succeeds, and someone may delete the job when it has, so this is never certain.
        yield obstacle(LaunchCause.SIDECAR, container, Value(""), message)


def success_obstacles(pod_sets: Sequence[PodSetContainers]) -> Iterator[Obstacle]:
    """A JobSet in which nothing ends is left alone, since it is there to be worked in."""
    if len(pod_sets) < 2 or (owner := pod_sets[0].pods.owner).kind != "JobSet":
        return
    endless = {
        each.pods.name: each for each in pod_sets if each.containers and all(map(_runs_for_ever, each.containers))
    }
    training = [each.pods.name for each in pod_sets if each.pods.name not in endless and each.has_launches]
    path: Path = (*owner.path, "spec", "successPolicy")
    remedy = f'set successPolicy.targetReplicatedJobs to ["{training[0]}"]' if training else ""
    for name, (pods, containers) in endless.items():
        # A TrainJob has no field for it, so its author could do nothing about this.
        if training and _counts_for_success(pods) and not owner.path:
            message = f'the JobSet completes only when "{name}" does, which never ends; {remedy}'
            yield obstacle(LaunchCause.SUCCESS_POLICY, containers[0], Value("", path), message)
    policy = map_at(owner.spec, "successPolicy")
    targets = list_at(policy, "targetReplicatedJobs")
    for pods, containers in pod_sets:
        for index, other in enumerate(list_at(pods.item, "dependsOn") if containers else ()):
            if text_at(other, "status") != "Complete":
                continue
            if (name := text_at(other, "name")) in endless:
                message = f'"{pods.name}" waits for "{name}" to complete, which never ends; wait for status Ready'
                at = Value("", (*pods.pod_set.item_path, "dependsOn", index, "status"))
                yield obstacle(LaunchCause.SUCCESS_POLICY, containers[0], at, message)
            elif policy.get("operator") == "Any" and (not targets or name in targets):
                message = (
                    f'with operator Any, the JobSet completes as soon as "{name}" does, before "{pods.name}" has run; '
                    f'set successPolicy.targetReplicatedJobs to ["{pods.name}"]'
                )
                yield obstacle(LaunchCause.SUCCESS_POLICY, containers[0], Value("", path), message)


def spot_obstacles(workload: Workload, environment: Environment, pod_set: PodSetContainers) -> Iterator[Obstacle]:
    pods, containers = pod_set
    if pods.owner.kind != "JobSet" or pods.job.get("backoffLimit") != 0 or pods.job.get("podFailurePolicy"):
        return
    policy = map_at(pods.owner.spec, "failurePolicy")
    if policy.get("maxRestarts") or any("Ignore" in text_at(rule, "action") for rule in list_at(policy, "rules")):
        return
    gang = next((c for c in containers if any(launch.nodes and launch.nodes.least > 1 for launch in c.launches)), None)
    settings = environment.preemption
    if gang and may_spot(pods.spec, workload.modes(settings.default_mode)[pods.name], settings):
        where = "in its runtime" if lookup(workload.manifest, ("spec", "runtimeRef")) else "to 3 or more"
        message = (
            "the pods need each other and may run on spot nodes, and with backoffLimit 0 and no restarts the first "
            f"reclaim fails the job for good; set failurePolicy.maxRestarts {where}"
        )
        yield obstacle(LaunchCause.SPOT, gang, Value("", (*pods.owner.path, "spec", "failurePolicy")), message)
