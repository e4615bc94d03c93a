"""`workload.launches`: each launcher that a container would start."""

from webhook.launch.containers import Container, containers_by_pod_set
from webhook.launch.launchers import Launch
from webhook.launch.values import is_literal
from webhook.view.fields import Field, Located, View, record


def _launches(view: View) -> list[Located]:
    containers = (container for each in containers_by_pod_set(view.workload) for container in each.containers)
    return [_item(container, launch) for container in containers for launch in container.launches]


def _item(container: Container, launch: Launch) -> Located:
    host, port = launch.host_and_port
    endpoint = f"{host}:{port}" if port and is_literal(port) else host
    return Located(
        launch.command.words[0].path,
        job=container.pods.name,
        container=container.name,
        launcher=launch.launcher.name,
        nodes=launch.nodes.least if launch.nodes else None,
        processesPerNode=launch.processes_per_node,
        endpoint=endpoint if host and is_literal(host) else None,
    )


_LAUNCH = record("job", "container", "launcher", "nodes", "processesPerNode", "endpoint", "path")

FIELDS = {"launches": Field(_launches, [_LAUNCH], needs_runtime=True)}
