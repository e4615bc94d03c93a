"""The schemas in use: the built-in ones for the four kinds, and the user's CRDs over them."""

import functools
import os
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from webhook.cel import CompileError, Program, compile_expression
from webhook.cluster.interface import JOBSETS, TRAINING_KINDS, Resource
from webhook.manifests.document import Document, InputError
from webhook.paths import Json, lookup
from webhook.text import nearest

RULES = "x-kubernetes-validations"

_HERE = os.path.dirname(__file__)


class Schema(NamedTuple):
    resource: Resource
    root: Json
    is_builtin: bool


def builtin_definitions() -> Json:
    """schemas.json with each `$ref` replaced by what it names."""
    with open(os.path.join(_HERE, "schemas.json"), "rb") as file:
        definitions: Json = orjson.loads(file.read())

    def link(schema: Json) -> Json:
        linked = dict(linked_definition(schema["$ref"])) if "$ref" in schema else {}
        for key, value in schema.items():
            if key == "properties":
                linked[key] = {name: link(field) for name, field in value.items()}
            elif key in ("items", "additionalProperties"):
                linked[key] = link(value)
            elif key != "$ref":
                linked[key] = value
        return linked

    @functools.cache
    def linked_definition(name: str) -> Json:
        return link(definitions[name])

    return {kind: linked_definition(kind) for kind in TRAINING_KINDS if kind in definitions}


@functools.cache
def compiled_rule(source: str) -> Program | None:
    """An expression of a schema, compiled when an object first needs it. None if we cannot compile it."""
    try:
        return compile_expression(source, {"self": None, "oldSelf": None})
    except CompileError:
        return None


def _require_rules(schema: Any) -> None:
    """Raises KeyError, TypeError or AttributeError unless each rule under `schema` has the form of one."""
    if type(schema) is dict:
        for rule in schema.get(RULES) or []:
            if type(rule["rule"]) is not str or type(rule.get("messageExpression") or "") is not str:
                raise TypeError
        children = [schema.get("items"), schema.get("additionalProperties"), *(schema.get("properties") or {}).values()]
        for child in children:
            _require_rules(child)


@functools.cache
def _builtin_schemas() -> list[Schema]:
    return [Schema(TRAINING_KINDS[kind], root, is_builtin=True) for kind, root in builtin_definitions().items()]


def pod_spec_schema() -> Json:
    (jobset,) = (schema.root for schema in _builtin_schemas() if schema.resource == JOBSETS)
    node: Json = jobset["properties"]["spec"]["properties"]["replicatedJobs"]["items"]
    for field in ("template", "spec", "template", "spec"):
        node = node["properties"][field]
    return node


def _from_crd(crd: Document) -> Iterable[Schema]:
    try:
        spec = crd.value["spec"]
        for version in spec["versions"]:
            if version.get("served", True):
                names = spec["names"]
                namespaced = spec.get("scope") != "Cluster"
                resource = Resource(spec["group"], (version["name"],), names["plural"], names["kind"], namespaced)
                root = version["schema"]["openAPIV3Schema"]
                _require_rules(root)
                yield Schema(resource, root, is_builtin=False)
    except (KeyError, TypeError, AttributeError):
        problem = "this CRD needs spec.group, spec.names and spec.versions, each version with a name and a schema"
        raise crd.error(("spec",), problem) from None


class Catalog:
    def __init__(self, crds: Iterable[Document] = ()) -> None:
        from_crds = [schema for crd in crds for schema in _from_crd(crd)]
        replaced = {(schema.resource.group, schema.resource.kind) for schema in from_crds}
        builtin = _builtin_schemas()
        kept = [schema for schema in builtin if (schema.resource.group, schema.resource.kind) not in replaced]
        self._schemas = {(schema.resource.api_version, schema.resource.kind): schema for schema in kept + from_crds}

    def find(self, manifest: Json) -> Schema | None:
        return self._schemas.get((manifest["apiVersion"], manifest["kind"]))

    def probably_meant(self, manifest: Json) -> list[Resource]:
        """For a manifest that has no schema, the resources whose kind and group differ only slightly from its own."""
        group = manifest["apiVersion"].rpartition("/")[0]
        kind = unicodedata.normalize("NFKC", manifest["kind"]).lower()
        resources = [schema.resource for schema in self._schemas.values()]
        # A group may gain kinds that we do not know, so only a near miss counts as a mistake.
        kinds_in_group = [resource.kind.lower() for resource in resources if resource.group == group]
        kind = nearest(kind, kinds_in_group, cutoff=0.8) or kind
        same_kind = [resource for resource in resources if resource.kind.lower() == kind]
        if kinds_in_group:
            return same_kind
        if not group:
            return [resource for resource in same_kind if resource.kind in TRAINING_KINDS]
        return [resource for resource in same_kind if nearest(group, [resource.group])]


def only_crds(documents: list[Document], path: str) -> list[Document]:
    """An install bundle holds more than its CRDs, so other kinds are passed over."""
    crds = [document for document in documents if lookup(document.value, ("kind",)) == "CustomResourceDefinition"]
    if not crds:
        raise InputError("holds no CustomResourceDefinition; --crds takes files or folders of CRDs", path)
    return crds
