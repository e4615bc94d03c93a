"""Trainer's JAX plugin: the variables by which the processes find their coordinator."""

from webhook.paths import Json
from webhook.trainjob.builders import JobSetDraft
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import from_plugin

VARIABLES = ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")

_SOURCE = from_plugin("jax")


def apply(draft: JobSetDraft, settings: Json) -> None:
    if (container := draft.container_to_configure) is None:
        return
    env = common.variables(
        {
            "JAX_NUM_PROCESSES": draft.num_nodes,
            "JAX_PROCESS_ID": common.POD_INDEX,
            "JAX_COORDINATOR_ADDRESS": f"{common.first_node(draft)}:{common.PORT}",
        }
    )
    container.add(("env",), env, _SOURCE)
    common.open_port(container, _SOURCE)
