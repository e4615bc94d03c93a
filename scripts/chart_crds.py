"""The chart's CRDs, made from the JSON Schema that policy files are checked against."""

import json
from pathlib import Path
from typing import Any

from webhook.cluster.interface import Resource
from webhook.paths import Json
from webhook.policy.in_cluster import NAMESPACED_POLICIES, POLICIES

_SCHEMA = Path(__file__).parent.parent / "webhook/policy/schemas/policy.json"
_OPEN = {"x-kubernetes-preserve-unknown-fields": True}
_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_READY = '.status.conditions[?(@.type=="Ready")]'

_CONDITION = {
    "type": "object",
    "required": ["type", "status"],
    "properties": dict.fromkeys(("type", "status", "reason", "message"), _STRING)
    | {"observedGeneration": _INTEGER, "lastTransitionTime": _STRING | {"format": "date-time"}},
}
_STATUS = {
    "type": "object",
    "properties": {
        "observedGeneration": _INTEGER,
        "conditions": {
            "description": "Ready says whether this generation has loaded.",
            "type": "array",
            "items": _CONDITION,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
        "warnings": {"description": "What is probably a mistake.", "type": "array", "items": _STRING},
        "kinds": _STRING | {"description": "What the version in force is about."},
        "validations": _INTEGER | {"description": "How many the version in force has."},
        "mutations": _INTEGER | {"description": "How many the version in force has."},
        "lastGood": {
            "description": "The version in force. It stays so if a later one does not load.",
            "type": "object",
            "properties": {"generation": _INTEGER, "spec": {"type": "object"} | _OPEN},
        },
    },
}
_COLUMNS = [
    {"name": "Ready", "type": "string", "jsonPath": f"{_READY}.status"},
    {"name": "Kinds", "type": "string", "jsonPath": ".status.kinds"},
    {"name": "Validations", "type": "integer", "jsonPath": ".status.validations"},
    {"name": "Mutations", "type": "integer", "jsonPath": ".status.mutations"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Message", "type": "string", "jsonPath": f"{_READY}.message"},
    {"name": "Description", "type": "string", "jsonPath": ".spec.description", "priority": 1},
]
_ABOUT = {
    POLICIES: ("tgpol", "Validates and mutates training jobs in every namespace."),
    NAMESPACED_POLICIES: ("tgnpol", "Validates and mutates the training jobs of its own namespace."),
}


def _lenient(schema: Json) -> Json:
    """Types and descriptions, for `kubectl explain`. The API server would drop a misspelt key, so it keeps them all."""
    lenient: dict[str, Any] = {"type": schema.get("type", "string")}
    if "description" in schema:
        lenient["description"] = schema["description"]
    if "items" in schema:
        lenient["items"] = _lenient(schema["items"])
    if "properties" in schema:
        lenient["properties"] = {name: _lenient(field) for name, field in schema["properties"].items()}
    return lenient | _OPEN if lenient["type"] == "object" else lenient


def _spec_of_crd(resource: Resource) -> Json:
    short_name, description = _ABOUT[resource]
    spec = _lenient(json.loads(_SCHEMA.read_text())["properties"]["spec"])
    root = {"description": description, "type": "object", "properties": {"spec": spec, "status": _STATUS}}
    version = {
        "name": resource.versions[0],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _COLUMNS,
        "schema": {"openAPIV3Schema": root},
    }
    names = {"kind": resource.kind, "plural": resource.plural, "shortNames": [short_name], "categories": ["traingate"]}
    scope = "Namespaced" if resource.namespaced else "Cluster"
    return {"group": resource.group, "names": names, "scope": scope, "versions": [version]}


def generate() -> str:
    return json.dumps({resource.full_name: _spec_of_crd(resource) for resource in _ABOUT}, indent=1) + "\n"
