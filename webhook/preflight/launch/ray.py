"""A Ray cluster whose workers cannot join, or that cannot give a task what it was promised."""

import re
from collections.abc import Iterator, Sequence

from webhook.kube.images import parse_image
from webhook.launch.containers import Container, PodSetContainers
from webhook.launch.values import Value, number_in
from webhook.paths import map_at
from webhook.preflight.launch.causes import LaunchCause, obstacle
from webhook.preflight.launch.devices import gpus_of
from webhook.preflight.model import Obstacle
from webhook.text import plural
from webhook.workload.model import Workload

_OFFICIAL_IMAGES = ("rayproject/ray", "rayproject/ray-ml", "rayproject/ray-llm")
_OFFICIAL_TAG = re.compile(
    r"(?P<Ray>[0-9]+\.[0-9]+\.[0-9]+)(\.[0-9a-f]{6})?(-py(?P<Python>3[0-9]+))?(-(cpu|gpu|cu[0-9]+|aarch64))*"
)
_OVERWRITES_COMMAND = "ray.io/overwrite-container-cmd"
_BUILT_IN_RESOURCE = re.compile(r"""["'](CPU|GPU|memory)\\*["']\s*:""")
_OWN_PARAMETERS = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}


def ray_obstacles(workload: Workload, pod_sets: Sequence[PodSetContainers]) -> Iterator[Obstacle]:
    if not pod_sets or not pod_sets[0].pods.owner.is_ray:
        return
    # Ray runs in the first container of the head, which comes first, and in that of each group.
    nodes = [
        each.containers[0]
        for each in pod_sets
        if each.containers and each.pods.pod_set.item_path != each.pods.pod_set.path
    ]
    if not nodes or nodes[0].pods.name != "head":
        return
    for node in nodes:
        yield from _of_versions(nodes[0], node)
        yield from _of_parameters(node)
        holders = (workload.manifest, node.pods.pod_set.template)
        is_own_command = any(_OVERWRITES_COMMAND in map_at(each, "metadata", "annotations") for each in holders)
        if node.never_ends and not is_own_command and "ray start" not in node.text and "KUBERAY_GEN" not in node.text:
            message = "KubeRay runs `ray start` after this command, which never ends; remove the command"
            yield obstacle(LaunchCause.RAY, node, node.words[0], message)
    yield from _of_entrypoint(nodes)


def _versions(node: Container) -> dict[str, str | None]:
    image = parse_image(node.fields.get("image") or "")
    tag = _OFFICIAL_TAG.fullmatch(image.tag) if image.repository in _OFFICIAL_IMAGES and not image.digest else None
    return {"Ray": tag["Ray"], "Python": tag["Python"] and f"3.{tag['Python'][1:]}"} if tag else {}


def _of_versions(head: Container, node: Container) -> Iterator[Obstacle]:
    heads = _versions(head)
    for program, version in _versions(node).items():
        if version and heads.get(program) not in (None, version):
            message = (
                f"the head runs {program} {heads[program]} and these workers {version}, so they cannot join it; "
                "use one version in all images"
            )
            yield obstacle(LaunchCause.RAY, node, Value("", (*node.path, "image")), message)
            return


def _of_parameters(node: Container) -> Iterator[Obstacle]:
    parameters, path = map_at(node.pods.item, "rayStartParams"), (*node.pods.pod_set.item_path, "rayStartParams")
    told, gpus = number_in(str(parameters.get("num-gpus"))), gpus_of(node)
    # A pod without any GPU is told of some on purpose, to try out scheduling.
    if told and gpus and told > gpus:
        message = (
            f"Ray is told of {plural(told, 'GPU')}, and the container asks for {gpus}, so tasks are given GPUs "
            "that are not there; remove num-gpus, which KubeRay takes from the limits"
        )
        yield obstacle(LaunchCause.RAY, node, Value("", (*path, "num-gpus")), message)
    if found := _BUILT_IN_RESOURCE.search(str(parameters.get("resources"))):
        message = f"`ray start` refuses {found[1]} among its custom resources; set {_OWN_PARAMETERS[found[1]]} instead"
        yield obstacle(LaunchCause.RAY, node, Value("", (*path, "resources")), message)


def _gpus_offered(node: Container) -> int | None:
    parameters = map_at(node.pods.item, "rayStartParams")
    if "resources" in node.pods.item or "ray start" in node.text:
        return None
    return number_in(str(parameters["num-gpus"])) if "num-gpus" in parameters else gpus_of(node)


def _of_entrypoint(nodes: Sequence[Container]) -> Iterator[Obstacle]:
    """A group without pods counts, since it may be scaled up."""
    spec = nodes[0].pods.owner.spec
    needed = spec.get("entrypointNumGpus")
    if not isinstance(needed, int | float) or spec.get("clusterSelector"):
        return
    offers = [offer for offer in map(_gpus_offered, nodes) if offer is not None]
    if len(offers) == len(nodes) and needed > max(offers):
        most = f"more than {max(offers)}" if max(offers) else "one"
        message = (
            f"the entrypoint needs {needed} GPU{'' if needed == 1 else 's'}, and no Ray pod has {most}, so the job "
            "stays pending; lower entrypointNumGpus, or give a group enough GPUs"
        )
        yield obstacle(LaunchCause.RAY, nodes[0], Value("", ("spec", "entrypointNumGpus")), message)
