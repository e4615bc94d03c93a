"""Checks the field names in a policy's expressions, and in its tests, against the schemas."""

import functools
from collections.abc import Iterator, Mapping

from webhook import view
from webhook.cel import Program, Shape, layouts
from webhook.cel.field_names import FieldFinder, UnknownField, unknown_keys
from webhook.cel.layouts import SCALAR, UNKNOWN, Layout, Spot, StructLayout, WrittenMap, either, list_of, map_of, struct
from webhook.cel.syntax import Expr
from webhook.cluster.interface import CLUSTER_RUNTIMES, JOBS, JOBSETS, NAMESPACES, TRAINING_KINDS, TRAINJOBS
from webhook.crds.layouts import CRON_JOBS, any_object, definition, known_objects, object_of
from webhook.paths import Json, Path, format_path, lookup
from webhook.text import suggestion

# The parts of the view that show a part of a manifest as it is, and their types in the schemas.
_MANIFEST_PARTS = {
    "jobSet": "JobSetSpec",
    "jobs.spec": "ReplicatedJob",
    "jobs.jobSpec": "JobSpec",
    "pods.metadata": "ObjectMeta",
    "pods.spec": "PodSpec",
    # It has every field of a Container, and one more.
    "containers.spec": "EphemeralContainer",
    "volumes.spec": "Volume",
    "dependencies.spec": "DependsOn",
    "failureRules.spec": "FailurePolicyRule",
    "volumeClaims.spec": "PersistentVolumeClaim",
    "changes.jobSpec": "JobSpec",
    "stepJobs.spec": "ReplicatedJob",
    "initializers.spec": "ModelInitializer",
    "trainerEnv.spec": "EnvVar",
    "patches.template": "JobSetTemplatePatch",
    "patchedContainers.spec": "ContainerPatch",
}
# A request for one of these holds the whole object. Any other subresource has a kind of its own, such as Scale.
_WHOLE_OBJECT_SUBRESOURCES = ("", "status", "ephemeralcontainers", "resize")


def variable_layouts(policy: Json, environment: Mapping[str, Shape]) -> dict[str, Layout]:
    """`policy` is a document that meets its schema, and `environment` has the variables of its format."""
    spec = policy["spec"]
    known = {"namespaceObject": known_objects()[NAMESPACES]}
    if "workload" in environment:
        objects = either(map(_object_named, spec.get("kinds", TRAINING_KINDS)))
        # Config can add no param, but it can put any keys into one that is a map.
        known["params"] = struct(dict.fromkeys(spec.get("params", ()), UNKNOWN))
        known["workload"] = known["oldWorkload"] = view_layout()
    else:
        rules = spec.get("matchConstraints", {}).get("resourceRules", ())
        objects = either(layout for rule in rules for layout in _objects_matched(rule)) or UNKNOWN
        if param_kind := spec.get("paramKind"):
            known["params"] = object_of(param_kind["apiVersion"], param_kind["kind"])
    known["object"] = known["oldObject"] = objects
    return {name: known.get(name) or layouts.from_shape(shape) for name, shape in environment.items()}


def defaults_of_item(item: Layout) -> Layout:
    """What `defaults` may name for an item of the view: the fields of its `spec`, with or without that key."""
    return either(map(_defaults_of_item, item))


# One form must always give the same layout, or a literal that many mutations share would be gone through for each.
@functools.lru_cache(maxsize=64)
def _defaults_of_item(item: layouts.Form) -> Layout:
    if not isinstance(item, StructLayout) or isinstance(item, WrittenMap) or "spec" not in item.fields:
        return UNKNOWN
    own = {name: item.fields[name] for name in ("metadata", "spec") if name in item.fields}
    return either([struct(own), item.fields["spec"]])


def defaults_of_object(objects: Layout) -> Layout:
    """The fields of a JobSet's spec also mean the JobSet that a runtime holds or a TrainJob becomes."""
    known = known_objects()
    has_jobset = any(known[resource] <= objects for resource in TRAINING_KINDS.values())
    return either([objects, known[JOBSETS]]) if has_jobset else objects


def _object_named(name: str) -> Layout:
    """For an entry of `kinds`. A user's own kind may have the name of one of Kubernetes' that is not built in."""
    for resource in (*TRAINING_KINDS.values(), JOBS, CRON_JOBS):
        if name in (resource.kind, resource.full_name):
            return known_objects()[resource]
    return any_object()


def _objects_matched(rule: Json) -> Iterator[Layout]:
    """A rule often lists several groups and resources together, and most of their pairs do not exist."""
    known = known_objects()
    groups, versions = set(rule.get("apiGroups", ())), set(rule.get("apiVersions", ()))
    if groups - {"*"} - {resource.group for resource in known}:
        yield any_object()
    for entry in rule.get("resources", ()):
        plural, _, subresource = entry.partition("/")
        found = [
            layout
            for resource, layout in known.items()
            if resource.plural == plural
            and not groups.isdisjoint(("*", resource.group))
            and not versions.isdisjoint(("*", *resource.versions))
        ]
        yield from found
        # Other groups have `jobs` too, such as Volcano's.
        if not found or subresource not in _WHOLE_OBJECT_SUBRESOURCES or ("*" in groups and plural == JOBS.plural):
            yield any_object()


@functools.cache
def view_layout() -> Layout:
    """The view's own shape, with what the schemas say of the parts that the shape leaves open."""
    layout = layouts.from_shape(view.SHAPE)
    for path, name in _MANIFEST_PARTS.items():
        layout = layouts.with_field(layout, path.split("."), definition(name))
    job, pod = (layouts.items_of(layouts.field_of(layout, name) or UNKNOWN) for name in ("jobs", "pods"))
    others = {
        "parent": known_objects()[TRAINJOBS],
        "runtime": known_objects()[CLUSTER_RUNTIMES],
        "jobsByName": map_of(job),
        "podsByJob": map_of(pod),
        "coordinators.target": job,
        "stepJobs.pod": pod,
        "kueue": map_of(list_of(struct({"name": SCALAR, "nodeLabels": map_of(SCALAR), "spot": SCALAR}))),
    }
    for path, part in others.items():
        layout = layouts.with_field(layout, path.split("."), part)
    return layout


def mistake_in_path(manifest: Json, path: Path) -> str | None:
    """Why the path can lead to nothing in this object. Its last step may be a list item that is not there."""
    layout = object_of(manifest["apiVersion"], manifest["kind"])
    for depth, step in enumerate(path):
        holder = format_path(path[:depth]) or manifest["kind"]
        is_present = lookup(manifest, path[: depth + 1]) is not None
        if isinstance(step, str):
            field = layouts.field_of(layout, step)
            if field is None and not is_present:
                names = [name for form in layout if isinstance(form, StructLayout) for name in form.fields]
                return f"{holder} has no field '{step}'{suggestion(step, names)}"
            layout = field or UNKNOWN
        elif is_present or depth == len(path) - 1:
            layout = layouts.items_of(layout)
        else:
            return f"{holder} has no item {step}; correct the index, or expect null for the item itself"
    return None


# Finding the line and the nearest name of a mistake takes far longer than finding the mistake.
_MAX_WARNINGS = 20


class FieldCheck:
    """It remembers the layout of each expression's result, so no variable and no `forEach` is gone through twice."""

    def __init__(self, policy: Json, environment: Mapping[str, Shape]) -> None:
        self._policys_variables: dict[str, Layout] = {}
        self._variables = variable_layouts(policy, environment)
        # The compiler refuses a variable that the policy does not have.
        self._variables["variables"] = layouts.struct(self._policys_variables, others=UNKNOWN)
        self._results: dict[Program, Layout] = {}
        self._unknown: dict[Spot, UnknownField] = {}
        self._merged: set[tuple[layouts.Form, Layout]] = set()

    def check(self, path: Path, tree: Expr, program: Program, each: Program | None) -> None:
        item = layouts.items_of(self._results.get(each, UNKNOWN)) if each else UNKNOWN
        finder = FieldFinder(path, self._variables | {"item": item})
        self._results[program] = finder.layout(tree)
        self._unknown |= {field.spot: field for field in finder.unknown}
        if path[-1] == "defaults":
            target = defaults_of_item(item) if each else defaults_of_object(self._variables["object"])
            self._unknown |= {field.spot: field for field in unknown_keys(self._results[program], target, self._merged)}

    def name_variable(self, name: str, program: Program) -> None:
        self._policys_variables[name] = self._results.get(program, UNKNOWN)

    def warnings(self) -> Iterator[tuple[Spot, str]]:
        unknown = list(self._unknown.values())
        for field in unknown[:_MAX_WARNINGS]:
            yield field.spot, field.describe()
        if rest := unknown[_MAX_WARNINGS:]:
            yield rest[0].spot, f"{len(rest)} more of the fields from here on are unknown; fix the others to see them"
