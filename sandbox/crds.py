"""The CRDs of a test cluster: upstream's if a folder with them is named, else ones made from our own schemas."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from webhook.cli.policy_reports import CLUSTER_POLICY_REPORTS, POLICY_REPORTS
from webhook.cluster import inventory
from webhook.cluster.interface import FLAVORS, TRAINING_KINDS, WORKLOADS, Resource
from webhook.crds.catalog import builtin_definitions
from webhook.kinds.model import Kind
from webhook.paths import Json

# A folder with `crds/` (of JobSet, Trainer and Kueue) and `cel/conformance.jsonl`. They are not ours to ship.
UPSTREAM_VARIABLE = "UPSTREAM_FIXTURES"
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_QUEUE_KINDS = (
    inventory.LOCAL_QUEUES,
    inventory.CLUSTER_QUEUES,
    inventory.COHORTS,
    inventory.TOPOLOGIES,
    inventory.ADMISSION_CHECKS,
    inventory.WORKLOAD_PRIORITY_CLASSES,
)


def upstream(name: str) -> Path | None:
    """None unless the folder is named and has that part. scripts/upstream_crds.py makes one with only the CRDs."""
    folder = os.environ.get(UPSTREAM_VARIABLE)
    part = Path(folder).resolve(strict=True) / name if folder else None
    return part if part and part.exists() else None


def _definition(resource: Resource, schema: Json, scale: tuple[str, ...] | None = None) -> Json:
    version = {"name": resource.versions[0], "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    subresources: Json = {"status": {}} if resource.kind in ("JobSet", "TrainJob", "Workload") else {}
    if scale:
        subresources["scale"] = {"specReplicasPath": f".{'.'.join(scale)}", "statusReplicasPath": ".status.replicas"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version | ({"subresources": subresources} if subresources else {})],
        },
    }


def location(scratch: Path) -> Path:
    """A file or folder for `kubectl apply -f` and `--crds`."""
    if folder := upstream("crds"):
        return folder
    schemas = [(TRAINING_KINDS[kind], schema) for kind, schema in builtin_definitions().items()]
    items = [_definition(*pair) for pair in (*schemas, (WORKLOADS, _ANYTHING), (FLAVORS, _ANYTHING))]
    (file := scratch / "crds.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return file


def of_queues(scratch: Path) -> list[Path]:
    """Files with the CRDs of Kueue's queues and of what they name."""
    return [_file_for(resource, scratch) for resource in _QUEUE_KINDS]


def of_reports(scratch: Path) -> list[Path]:
    """Files with the CRDs of PolicyReport and ClusterPolicyReport."""
    return [_file_for(resource, scratch) for resource in (POLICY_REPORTS, CLUSTER_POLICY_REPORTS)]


def of_kinds(kinds: Iterable[Kind], scratch: Path) -> list[Path]:
    """Files with the CRDs of those kinds that Kubernetes itself does not have."""
    return [_file_for(kind.resource, scratch, kind.scale) for kind in kinds if "." in kind.resource.group]


def _file_for(resource: Resource, scratch: Path, scale: tuple[str, ...] | None = None) -> Path:
    """A CRD that upstream's folder lacks gets a stand-in, which takes any fields."""
    folders = [folder for folder in (upstream("crds"), upstream("more-crds")) if folder]
    file = next(filter(Path.exists, (folder / f"{resource.plural}.yaml" for folder in folders)), None)
    if file is None:
        file = scratch / f"{resource.plural}-crd.json"
        file.write_text(json.dumps(_definition(resource, _ANYTHING, scale)))
    return file
