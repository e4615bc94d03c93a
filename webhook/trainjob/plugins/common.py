"""What several plugins share: the address of the first node, and what a node's resources come to."""

from collections.abc import Iterable
from typing import Any

from webhook.kube.quantities import as_quantity
from webhook.paths import Json, Named, lookup
from webhook.trainjob.builders import NODE, TRAINER_STEP, Builder, JobSetBuilder, step_of
from webhook.trainjob.constants import POD_SPEC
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


def node_resources(trainer: Json, jobs: Iterable[Json]) -> Json:
    """What Trainer takes a node to have, from a TrainJob's `spec.trainer` and the replicated jobs.

    It reads the TrainJob's resources alone if it has any, although the container gets the runtime's as well.
    """
    resources: Json | None = trainer.get("resourcesPerNode")
    if resources is not None:
        return resources
    for job in jobs:
        if job.get("name") == NODE or step_of(job) == TRAINER_STEP:
            for container in lookup(job, (*POD_SPEC, "containers")) or ():
                if container.get("name") == NODE:
                    return container.get("resources") or {}
    return {}


def gpus_per_node(builder: JobSetBuilder) -> int:
    return gpus_in(_resources_of(builder))


def cpus_per_node(builder: JobSetBuilder) -> int:
    resources = _resources_of(builder)
    requested, limit = (_rounded_up((resources.get(field) or {}).get("cpu")) for field in ("requests", "limits"))
    return requested or limit


def _resources_of(builder: JobSetBuilder) -> Json:
    return node_resources(builder.trainer, (job.original for job in builder.jobs))


def is_gpu(resource: str) -> bool:
    """This is Trainer's test. `workload.gpus` has a stricter one, which leaves out such names as gpu-mem."""
    return "gpu" in resource.lower()


def gpus_in(resources: Json) -> int:
    """Requests come before limits."""
    for field in ("requests", "limits"):
        amounts = (amount for name, amount in (resources.get(field) or {}).items() if is_gpu(name))
        if gpus := _rounded_up(next(amounts, 0)):
            return gpus
    return 0


def _rounded_up(amount: Any) -> int:
    quantity = as_quantity(amount)
    return 0 if quantity is None else -(-quantity.nanos // 10**9)
