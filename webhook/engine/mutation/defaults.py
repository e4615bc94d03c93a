"""Turning a mutation's `defaults` into the operations that add what the object lacks. What is set already stays.

These are a policy's defaults, which are written to the object. `kinds/defaults.py` has those that the cluster gives.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from webhook.caching import lazy
from webhook.cel import EvalError, Struct
from webhook.cel.values import type_name
from webhook.kube.list_keys import KEY_DEFAULTS, LIST_KEYS
from webhook.kube.pods import CONTAINER_LISTS
from webhook.kube.resources import amounts_of
from webhook.paths import Json, Path, format_pointer, hashable, lookup, pointer_parts
from webhook.trainjob.model import TrainJob
from webhook.workload.json_patch import Patch, deep_copy
from webhook.workload.model import Workload

_TEMPLATE_FIELDS = ("metadata", "spec")
# An item of these lists is filled in field by field. Any other item is one choice: a variable with `valueFrom` must not
# get a `value`, nor a volume a second source.
_LISTS_OF_MERGED_ITEMS = frozenset({*CONTAINER_LISTS, "replicatedJobs", "runtimePatches"})
# Each of these maps is one choice too. A second handler would break a probe, and a further label narrows a selector.
_WHOLE_MAPS = frozenset(
    {"livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop", "seccompProfile", "appArmorProfile"}
    | {"selector", "labelSelector", "requiredDuringSchedulingIgnoredDuringExecution", "secretRef", "coordinator"}
)
_RESOURCE_FIELDS = ("resources", "resourcesPerNode")


class Defaulter:
    """Gives the patches of one mutation, in order. Each takes those before it as made."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    @lazy
    def _document(self) -> Json:
        """The kind's own defaults count as set, because in a cluster they are filled in before traingate is called."""
        return deep_copy(self._workload.defaulted)

    def for_object(self, defaults: Any) -> Patch:
        """A field of the spec that only the inner object has means that object, as it does in a pointer."""
        own, inner = _as_map(defaults), self._workload.kind.inner
        if not own:
            return []
        spec = own.get("spec")
        if inner is None or type(spec) is not dict or inner.spec_fields.isdisjoint(spec):
            return list(_fill(self._document, own, ()))
        held: Json = {"spec": {field: spec[field] for field in spec if field in inner.spec_fields}}
        if isinstance(self._workload, TrainJob):
            held["metadata"] = own.get("metadata")
        for step in reversed(inner.at):
            held = {step: held}
        own = own | {"spec": {field: spec[field] for field in spec if field not in inner.spec_fields} or None}
        return [*_fill(self._document, own, ()), *_fill(self._document, held, ())]

    def for_item(self, item: Any, defaults: Any) -> Patch:
        path = self._place_of(item)
        return list(_fill(lookup(self._document, path), self._as_in_manifest(_as_map(defaults), path), path))

    def _place_of(self, item: Any) -> Path:
        fields = item.fields if isinstance(item, Struct) else item if type(item) is dict else ()
        pointer = item["pointer"] if "pointer" in fields else None
        if type(pointer) is not str:
            raise EvalError("defaults needs items that have a pointer, such as those of workload.pods or .containers")
        path: Path = ()
        value: Any = self._document
        for part in pointer_parts(pointer):
            step = int(part) if type(value) is list and part.isdecimal() and len(part) < 10 else part
            path, value = (*path, step), lookup(value, (step,))
        if not pointer.startswith("/") or type(value) is not dict:
            raise EvalError(f"cannot put defaults at {pointer}: the object has no map there")
        return path

    def _as_in_manifest(self, defaults: Json, path: Path) -> Json:
        """Policies read `item.spec.volumes` of a pod and `item.spec.env` of a container, so both go with or without."""
        outside = {key: value for key, value in defaults.items() if key not in _TEMPLATE_FIELDS}
        if self._workload.kind.path_in_pod_template(path) == ():
            spec = outside | _as_map(defaults.get("spec") or {})
            return {"metadata": defaults.get("metadata"), "spec": spec or None}
        is_added_container = any(
            path == container.field for source in self._workload.kind.pod_sets for container in source.added_containers
        )
        is_item = len(path) > 1 and path[-2] in (*_LISTS_OF_MERGED_ITEMS, "volumes")
        if (is_added_container or is_item) and "spec" in defaults:
            return {key: value for key, value in defaults.items() if key != "spec"} | _as_map(defaults["spec"])
        return defaults


def _as_map(defaults: Any) -> Json:
    if type(defaults) is not dict:
        raise EvalError(f"defaults must give a map, got {type_name(defaults)}")
    return defaults


def _add(path: Path, value: Any) -> Json:
    return {"op": "add", "path": format_pointer(path), "value": value}


def _fill(present: Json, defaults: Json, path: Path) -> Iterator[Json]:
    """The operations that fill the map at `path`. They are also made on `present`, which is a copy."""
    if path and path[-1] in _RESOURCE_FIELDS:
        defaults = _compatible_resources(present, defaults)
    for field, default in defaults.items():
        place, value = (*path, field), present.get(field)
        if default is None or default == [] or (field == "serviceAccountName" and present.get("serviceAccount")):
            continue
        if type(default) is list and (field in LIST_KEYS or field == "tolerations"):
            if value is None or type(value) is list:
                present[field] = value or []
                yield from _fill_list(present[field], default, place)
        elif type(default) is dict and default and field not in _WHOLE_MAPS:
            if value is None or type(value) is dict:
                present[field] = value or {}
                yield from _fill(present[field], default, place)
        elif value is None or value == []:
            present[field] = deep_copy(default)
            yield _add(place, default)


def _fill_list(items: list[Any], defaults: list[Any], path: Path) -> Iterator[Json]:
    field = str(path[-1])
    if not all(type(default) is dict for default in defaults):
        raise EvalError(f"each item of {field} in the defaults must be a map")
    if field == "tolerations":
        yield from _fill_tolerations(items, defaults, path)
        return
    indexes = {_key_of(item, field): index for index, item in enumerate(items) if type(item) is dict}
    for default in defaults:
        if missing := [key for key in LIST_KEYS[field] if default.get(key) is None and key not in KEY_DEFAULTS]:
            raise EvalError(f"each item of {field} in the defaults needs {missing[0]}")
        if _key_of(default, field) not in indexes and not _is_whole_item(default, path):
            continue
        index = indexes.setdefault(_key_of(default, field), len(items))
        if index == len(items):
            items.append(deep_copy(default))
            yield _add((*path, "-"), default)
        elif field in _LISTS_OF_MERGED_ITEMS:
            yield from _fill(items[index], default, (*path, index))


def _is_whole_item(default: Json, path: Path) -> bool:
    """Whether it can be added to the list at `path`. A container without an image only fills in one of its name."""
    if "runtimePatches" in path:
        return True
    if path[-1] == "replicatedJobs":
        containers = lookup(default, ("template", "spec", "template", "spec", "containers"))
        return type(containers) is list and bool(containers) and all(lookup(each, ("image",)) for each in containers)
    return path[-1] not in CONTAINER_LISTS or bool(default.get("image"))


def _key_of(item: Json, field: str) -> Hashable:
    values = [item.get(key) or KEY_DEFAULTS.get(key) for key in LIST_KEYS[field]]
    if field == "volumeMounts":
        # A mount at /dev/shm would hide one at /dev/shm/.
        return str(values[0]).rstrip("/")
    return hashable(values)


def _fill_tolerations(items: list[Any], defaults: list[Json], path: Path) -> Iterator[Json]:
    """Tolerations have no list key. A default gives way to one that speaks of the same taint, as Kubernetes' own do."""
    spoken_of = {_taint_of(item) for item in items if type(item) is dict}
    for default in defaults:
        key, effect = _taint_of(default)
        # An empty key or effect stands for any.
        if spoken_of.isdisjoint({(key, effect), (key, ""), ("", effect), ("", "")}):
            items.append(deep_copy(default))
            yield _add((*path, "-"), default)


def _taint_of(toleration: Json) -> tuple[str, str]:
    return str(toleration.get("key") or ""), str(toleration.get("effect") or "")


def _compatible_resources(present: Json, defaults: Json) -> Json:
    """A limit without a request sets the request too, and a limit below the request would keep the pod from running."""
    requested, limited = amounts_of(present.get("requests")), amounts_of(present.get("limits"))
    too_low = {name for name, limit in amounts_of(defaults.get("limits")).items() if limit < requested.get(name, 0)}
    compatible = dict(defaults)
    for bound, left_out in (("requests", limited.keys()), ("limits", too_low)):
        if type(defaults.get(bound)) is dict:
            compatible[bound] = {name: value for name, value in defaults[bound].items() if name not in left_out} or None
    return compatible
