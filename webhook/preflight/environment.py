"""What is known about an object's surroundings."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from webhook.cel import Meter
from webhook.cluster.reads import Reads
from webhook.deadline import NO_DEADLINE, Deadline
from webhook.preflight.settings import NodeSettings, ResourceSettings
from webhook.scheduling.modes import Preemption
from webhook.workload.model import Workload


class TenantsBudget(NamedTuple):
    """What the NamespacedPolicies of one review share."""

    meter: Meter
    # The bytes that each of their lookups gave.
    looked_up: dict[object, int]
    # Whether the meter has to last for the rest of the review, and not for one stage.
    is_last: bool = False


class Prediction(NamedTuple):
    """A workload whose templates have what the cluster's own mutating policies will do to its Jobs and Pods."""

    # Each has the containers that a controller adds in its pod templates.
    as_written: Workload
    # This has what is done to its Jobs, and the next also what is then done to its Pods.
    jobs: Workload
    pods: Workload
    # False if one of the policies could not be run, or failed.
    is_whole: bool


class Environment(NamedTuple):
    reads: Reads
    namespace: str
    preemption: Preemption
    # The writer's key in Config's `controllers`, or "" for a user.
    writer: str
    # Config's `nodes`.
    nodes: NodeSettings = NodeSettings()
    # Config's `kueue.resources`, or None if it does not say.
    kueue: ResourceSettings | None = None
    deadline: Deadline = NO_DEADLINE
    # None unless the review runs NamespacedPolicies.
    tenants_budget: TenantsBudget | None = None
    # Whether policies' messages need a public form too, since the caller is not authenticated.
    needs_public_forms: bool = False
    # Whether the view is for a mutation, which may point at any container in a pod's `spec` by its index.
    is_mutating: bool = False
    # What the table of writes says of the write under review.
    is_edit: bool = False
    gets_preflight: bool = True
    # Empty unless the cluster has mutating policies for Pods or Jobs.
    predictions: Mapping[Workload, Prediction] = MappingProxyType({})
