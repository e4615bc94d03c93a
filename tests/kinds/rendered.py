"""Shorthands for tests of the rendering."""

from tests.manifests import POD, RUNTIME_POD, at, runtime, trainjob
from webhook.paths import format_path, parse_path
from webhook.trainjob.rendering import render

NODE = f"{POD}.containers[0]"
RUNTIME_NODE = f"{RUNTIME_POD}.containers[0]"
PATCHED_POD = f"spec.runtimePatches[0].trainingRuntimeSpec.template.{POD}"


def rendered(job_changes=None, runtime_changes=None, **options):
    return render(trainjob(job_changes), runtime(runtime_changes), **options)


def env_of(rendering, container=NODE):
    """Each variable's value or source, in order."""
    env = at(rendering.jobset, f"{container}.env") or []
    return {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in env}


def names(rendering, path):
    return [item["name"] for item in at(rendering.jobset, path)]


def origin_of(rendering, path, child=None):
    origin = rendering.origin(parse_path(path), child or rendering.jobset)
    return origin.set_by.name, format_path(origin.path), origin.explanation
