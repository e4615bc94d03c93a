"""The preemption modes, the annotations that choose one, and how spot nodes are told from the others."""

import enum
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from webhook.paths import Json, Path


class Mode(enum.StrEnum):
    ALLOW = "allow"
    CONSTRAIN = "constrain"
    PREVENT = "prevent"
    NONE = "none"


# CEL and JSON take only plain strings.
MODES = tuple(mode.value for mode in Mode)
# Under these modes a pod needs the spot tolerations.
SPOT_MODES = (Mode.ALLOW, Mode.CONSTRAIN)

_GKE_SPOT = "cloud.google.com/gke-spot"
_GKE_PROVISIONING = "cloud.google.com/gke-provisioning"
_GKE_PREEMPTIBLE = "cloud.google.com/gke-preemptible"
_EKS_CAPACITY = "eks.amazonaws.com/capacityType"
_KARPENTER_CAPACITY = "karpenter.sh/capacity-type"
_AKS_PRIORITY = "kubernetes.azure.com/scalesetpriority"


class Markers(NamedTuple):
    """A node is spot if it has any of `labels`. `tolerations` are for the taints that spot nodes may carry."""

    labels: Mapping[str, tuple[str, ...]] = {}
    tolerations: tuple[Json, ...] = ()
    # Labels that no spot node has. An on-demand node need not have any, so they serve only to rule out Kueue's flavors.
    on_demand_labels: Mapping[str, tuple[str, ...]] = {}

    def is_spot(self, key: str, value: object) -> bool:
        return value in self.labels.get(key, ())

    def only_on_spot(self, key: str) -> bool:
        """Whether the key alone gives a spot node away, unlike `capacity-type`, which every node has."""
        return key == _AKS_PRIORITY or self.labels.get(key) == ("true",)


class Preemption(NamedTuple):
    """The configuration in force for one namespace."""

    default_mode: str = Mode.NONE.value
    allowed_modes: tuple[str, ...] = MODES
    markers: Markers = Markers()
    # Whether a policy is in force that has pods patched to their mode.
    is_applied: bool = True


def _toleration(key: str, value: str) -> Json:
    return {"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}


_KARPENTER = Markers(
    labels={_KARPENTER_CAPACITY: ("spot",)}, on_demand_labels={_KARPENTER_CAPACITY: ("on-demand", "reserved")}
)
PROVIDERS = {
    "gke": Markers(
        labels={_GKE_SPOT: ("true",), _GKE_PROVISIONING: ("spot",), _GKE_PREEMPTIBLE: ("true",)},
        tolerations=(_toleration(_GKE_SPOT, "true"),),
        on_demand_labels={_GKE_SPOT: ("false",), _GKE_PROVISIONING: ("standard",), _GKE_PREEMPTIBLE: ("false",)},
    ),
    # Autopilot refuses a pod whose node affinity has a key that is not on its list, and of these it lists only one.
    "gke-autopilot": Markers(
        labels={_GKE_SPOT: ("true",)},
        tolerations=(_toleration(_GKE_SPOT, "true"),),
        on_demand_labels={_GKE_SPOT: ("false",)},
    ),
    "eks": Markers(labels={_EKS_CAPACITY: ("SPOT",)}, on_demand_labels={_EKS_CAPACITY: ("ON_DEMAND",)}),
    # Auto Mode provisions by Karpenter's label, and does not support that of managed node groups.
    "eks-auto-mode": _KARPENTER,
    "karpenter": _KARPENTER,
    "aks": Markers(
        labels={_AKS_PRIORITY: ("spot",)},
        tolerations=(_toleration(_AKS_PRIORITY, "spot"),),
        on_demand_labels={_AKS_PRIORITY: ("regular",)},
    ),
}


def combine(parts: Sequence[Markers]) -> Markers:
    """A label that one part calls spot and another calls on demand is spot."""
    labels = _merged(part.labels for part in parts)
    tolerations: list[Json] = []
    for part in parts:
        tolerations += [toleration for toleration in part.tolerations if toleration not in tolerations]
    on_demand_labels = {}
    for key, values in _merged(part.on_demand_labels for part in parts).items():
        if kept := tuple(value for value in values if value not in labels.get(key, ())):
            on_demand_labels[key] = kept
    return Markers(labels, tuple(tolerations), on_demand_labels)


def _merged(parts: Iterable[Mapping[str, tuple[str, ...]]]) -> dict[str, tuple[str, ...]]:
    merged: dict[str, tuple[str, ...]] = {}
    for part in parts:
        for key, values in part.items():
            merged[key] = tuple(dict.fromkeys((*merged.get(key, ()), *values)))
    return merged


MODE_ANNOTATION: Path = ("metadata", "annotations", "traingate.dev/preemption")


class ModeRequest(NamedTuple):
    """A preemption annotation. Its value may be any text."""

    # None for an annotation on the object itself.
    pod_set: str | None
    mode: str
    path: Path
    # The mode that a TrainJob's runtime has chosen, which is final.
    runtimes_mode: str | None = None


def chosen_modes(requests: Iterable[ModeRequest]) -> dict[str | None, str]:
    """By pod set, and under None for the whole object."""
    return {request.pod_set: request.runtimes_mode or request.mode for request in requests}


def chosen_or(default_mode: str, requests: Iterable[ModeRequest], names: Collection[str]) -> dict[str, str]:
    chosen = chosen_modes(requests)
    return {name: chosen.get(name, chosen.get(None, default_mode)) for name in names}
