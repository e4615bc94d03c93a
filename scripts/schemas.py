"""The built-in schemas, from the kubeflow-trainer-api models and schema_limits.yaml.

The models give names, types and required fields. Their defaults and enums are left out: most belong to built-in kinds,
and a CRD that embeds those types does not have them.
"""

import datetime
import json
import re
import typing
from pathlib import Path

import pydantic
import yaml
from kubeflow_trainer_api import models

from webhook.kube.list_keys import LIST_KEYS
from webhook.paths import Json

HERE = Path(__file__).parent
KINDS = {
    "JobSet": models.JobsetV1alpha2JobSetSpec,
    "TrainJob": models.TrainerV1alpha1TrainJobSpec,
    "TrainingRuntime": models.TrainerV1alpha1TrainingRuntimeSpec,
    "ClusterTrainingRuntime": models.TrainerV1alpha1TrainingRuntimeSpec,
}
SCALARS = {str: "string", int: "integer", bool: "boolean", float: "number", datetime.datetime: "string"}


def short_name(model: type[pydantic.BaseModel]) -> str:
    """`PodSpec` for `IoK8sApiCoreV1PodSpec`. Both Job and JobSet have a SuccessPolicy, so Job's gets a prefix."""
    if model is models.IoK8sApiBatchV1SuccessPolicy:
        return "JobSuccessPolicy"
    return re.sub(r"^.*?V1(alpha\d|beta\d)?|^IoK8sApimachineryPkg(ApiResource|UtilIntstr)", "", model.__name__, count=1)


def schema_of(annotation: typing.Any, definitions: Json, limits: Json) -> Json:
    """The schema of a field's type. A model becomes a `$ref`, and its own schema is added to `definitions`."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Union, typing.Annotated):
        return schema_of(arguments[0], definitions, limits)
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0], definitions, limits)}
    if origin is dict:
        values = schema_of(arguments[1], definitions, limits)
        return {"type": "object", "additionalProperties": values} if values else {"type": "object"}
    if annotation is typing.Any:
        return {}
    if annotation in SCALARS:
        return {"type": SCALARS[annotation]}
    assert issubclass(annotation, pydantic.BaseModel), annotation
    name = short_name(annotation)
    if name in limits["replace"]:
        definitions[name] = limits["replace"][name]
    elif name not in definitions:
        # The placeholder ends the recursion in a model that contains itself.
        definitions[name] = {}
        definitions[name] = define(name, annotation, definitions, limits)
    return {"$ref": name}


def define(name: str, model: type[pydantic.BaseModel], definitions: Json, limits: Json) -> Json:
    fields = {field.alias or key: field for key, field in model.model_fields.items()}
    properties = {key: schema_of(field.annotation, definitions, limits) for key, field in fields.items()}
    schema = {"type": "object", "properties": properties}
    if required := sorted(key for key, field in fields.items() if field.is_required()):
        schema["required"] = required
    for key, field in properties.items():
        if field.get("type") == "integer":
            field["format"] = "int64" if key in limits["int64"] else "int32"
        if field.get("type") == "array" and key in LIST_KEYS and "$ref" in field["items"]:
            field |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": list(LIST_KEYS[key])}
    return overlay(schema, limits["overlay"].pop(name, {}))


def overlay(schema: Json, extra: Json) -> Json:
    """A JSON merge patch, in which a key that starts with a dot stands for a property."""
    for written_key, value in extra.items():
        holder = schema["properties"] if written_key.startswith(".") else schema
        key = written_key.removeprefix(".")
        if value is None:
            del holder[key]
        elif isinstance(value, dict):
            overlay(holder.setdefault(key, {}), value)
        else:
            holder[key] = value
    return schema


def generate() -> str:
    limits = yaml.safe_load((HERE / "schema_limits.yaml").read_text())
    definitions: Json = {}
    for kind, spec in KINDS.items():
        properties = {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": schema_of(spec, definitions, limits),
        }
        definitions[kind] = overlay({"type": "object", "properties": properties}, limits["overlay"].pop(kind, {}))
    assert not limits["overlay"], f"no such models: {list(limits['overlay'])}"
    lines = [
        f"{json.dumps(name)}:{json.dumps(definitions[name], separators=(',', ':'))}" for name in sorted(definitions)
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"
