"""What several plugins share: the address of the first node, and what a node's resources come to."""

from typing import Any

from webhook.kube.quantities import as_quantity
from webhook.paths import Json, Named
from webhook.trainjob.builders import NODE, TRAINER_STEP, Builder, JobSetBuilder
from webhook.trainjob.sources import ValueSource

PORT = 29500
# The protocol is the default of JobSet's CRD, which is filled in before any webhook sees the JobSet.
TRAINER_PORT: Json = {"containerPort": PORT, "protocol": "TCP"}
# As a value for `variables`, this stands for the pod's index in its job.
POD_INDEX: Json = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}


def variables(values: dict[str, str | int | Json]) -> list[Json]:
    env: list[Json] = []
    for name, value in values.items():
        env.append({"name": name, "valueFrom": value} if type(value) is dict else {"name": name, "value": str(value)})
    return env


def first_node(builder: JobSetBuilder) -> str:
    """The host name that plugins give out, whatever the runtime calls its job and its subdomain."""
    return f"{builder.name}-{NODE}-0-0.{builder.name}"


def open_port(container: Builder, source: ValueSource) -> None:
    """Trainer takes two ports with no name to be the same port, so this replaces the first such port too."""
    ports = container.value.get("ports") or []
    same = (index for index, port in enumerate(ports) if port.get("containerPort") == PORT or not port.get("name"))
    position = next(same, len(ports))
    container.set(("ports",), [*ports[:position], TRAINER_PORT, *ports[position + 1 :]])
    container.sources_at(("ports",)).replaced(Named(str(PORT)), source)


def whole_number(value: Any) -> int | None:
    """For `numProcPerNode`, which before Trainer 2.2 could also be a word such as "auto"."""
    return value if type(value) is int else None


def words(value: Any) -> list[str]:
    """A command or its arguments. What has the wrong type is left for the schema to report."""
    return [word for word in value if type(word) is str] if type(value) is list else []


def gpus_per_node(builder: JobSetBuilder) -> int:
    """Any resource with "gpu" in its name counts. Requests come before limits."""
    resources = _node_resources(builder)
    for field in ("requests", "limits"):
        amounts = (amount for name, amount in (resources.get(field) or {}).items() if "gpu" in name.lower())
        if gpus := _rounded_up(next(amounts, 0)):
            return gpus
    return 0


def cpus_per_node(builder: JobSetBuilder) -> int:
    resources = _node_resources(builder)
    requested, limit = (_rounded_up((resources.get(field) or {}).get("cpu")) for field in ("requests", "limits"))
    return requested or limit


def _node_resources(builder: JobSetBuilder) -> Json:
    """Plugins read the TrainJob's resources alone if it has any, although the container gets the runtime's as well."""
    resources: Json | None = builder.trainer.get("resourcesPerNode")
    if resources is not None:
        return resources
    for job in builder.jobs:
        if (job.name == NODE or job.step == TRAINER_STEP) and NODE in job.containers:
            return job.containers[NODE].original.get("resources") or {}
    return {}


def _rounded_up(amount: Any) -> int:
    quantity = as_quantity(amount)
    return 0 if quantity is None else -(-quantity.nanos // 10**9)
