"""Trainer's JAX plugin: the variables by which the processes find their coordinator."""

from webhook.paths import Json
from webhook.trainjob.builders import JobSetBuilder
from webhook.trainjob.plugins import common
from webhook.trainjob.sources import from_plugin

VARIABLES = ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "JAX_COORDINATOR_ADDRESS")

_SOURCE = from_plugin("jax")


def apply(builder: JobSetBuilder, settings: Json) -> None:
    if (container := builder.container_to_configure) is None:
        return
    env = common.variables(
        {
            "JAX_NUM_PROCESSES": builder.num_nodes,
            "JAX_PROCESS_ID": common.POD_INDEX,
            "JAX_COORDINATOR_ADDRESS": f"{common.first_node(builder)}:{common.PORT}",
        }
    )
    container.add(("env",), env, _SOURCE)
    common.open_port(container, _SOURCE)
