"""The object that reaches admission when a client sends a file, or sends back what it has read."""

import copy
import json

from tests.stateful.kinds import kind_of
from tests.stateful.upstream import dig

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
SET_BY_THE_SERVER = ("uid", "namespace", "deletionTimestamp")
_POD_LISTS = {"containers": "name", "env": "name", "volumes": "name", "volumeMounts": "mountPath"}
# Ray's worker groups and a pod's tolerations have no key, so each is replaced whole.
_SCHEMAS_LISTS = _POD_LISTS | {"replicatedJobs": "name", "runtimePatches": "manager"}


def client_side(file, stored, previous):
    """kubectl merges the lists of a built-in kind by key, and replaces those of a custom resource."""
    sent = _three_way(file, stored, previous, _POD_LISTS if file["apiVersion"] == "batch/v1" else {})
    dig(sent, "metadata", "annotations")[LAST_APPLIED] = json.dumps(file)
    return sent


def server_side(file, stored, previous):
    """The apply is forced. What a webhook has added belongs to no manager, so it stays."""
    return _three_way(file, stored, previous, _SCHEMAS_LISTS)


def replace(file, stored, previous):
    """The file takes the place of everything, traingate's annotations included."""
    kept = (*SET_BY_THE_SERVER, "finalizers", "ownerReferences")
    metadata = {key: value for key, value in (stored or file)["metadata"].items() if key in kept}
    return copy.deepcopy(file | {"metadata": file["metadata"] | metadata})


CLIENTS = {"kubectl apply": client_side, "kubectl apply --server-side": server_side, "kubectl replace": replace}


def _three_way(new, stored, previous, keys, field=""):
    """None stands for an absent field. One that the previous file had, and the new one has not, is removed."""
    if stored is None or (new is None and previous is None):
        return copy.deepcopy(new if stored is None else stored)
    if isinstance(stored, list) and field in keys:
        lists = ({item[keys[field]]: item for item in items or ()} for items in (new, stored, previous))
        new, stored, previous = lists
        names = [name for name in new | stored if name in new or name not in previous]
        return [_three_way(new.get(name), stored.get(name), previous.get(name), keys) for name in names] or None
    if isinstance(stored, dict) and (new is not None or field in ("metadata", "labels", "annotations", "runPolicy")):
        new, previous = new or {}, previous or {}
        merged = {key: _three_way(new.get(key), stored.get(key), previous.get(key), keys, key) for key in stored | new}
        return {key: value for key, value in merged.items() if value is not None}
    return copy.deepcopy(new)


def exported(stored):
    """What `kubectl get -o yaml` saves, once a user has taken out the fields that others set."""
    file = copy.deepcopy(stored)
    for key in (*SET_BY_THE_SERVER, "finalizers", "ownerReferences"):
        file["metadata"].pop(key, None)
    file["metadata"].get("annotations", {}).pop(LAST_APPLIED, None)
    return file


def as_go_writes(manifest):
    """An operator's update has each struct even if it is empty, and each quantity as a string."""
    for pod in kind_of(manifest).pods(manifest).values():
        for container in pod["containers"]:
            for amounts in dig(container, "resources").values():
                amounts.update({name: str(amount) for name, amount in amounts.items()})
