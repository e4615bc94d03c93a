"""Containers, init containers and sidecars, with their probes, hooks and mounts."""

from webhook.kube.errors import FieldError
from webhook.paths import Json, lookup
from webhook.preflight.structure import environment, network, resources, security
from webhook.preflight.structure.names import DNS_LABEL, PATH_WITHOUT_CLIMBING, RELATIVE_PATH, matching
from webhook.preflight.structure.network import PORT_NUMBER, port_number_or_name
from webhook.preflight.structure.rules import (
    FLAG,
    NOT_NEGATIVE,
    POSITIVE,
    TEXT,
    TEXTS,
    FieldErrors,
    Relation,
    Rule,
    Value,
    between,
    choice,
    containers_of,
    each,
    exclusive,
    names_of,
    quoted,
    struct,
    unknown_name,
)

_DEFAULT_GRACE_SECONDS = 30
_HEADER = struct({"name": matching("[-A-Za-z0-9]+", "letters, digits and '-'")}, required=("name",))
_ACTIONS: dict[str, Rule] = {
    "exec": struct({"command": TEXTS}, required=("command",)),
    "httpGet": struct(
        {"port": port_number_or_name, "scheme": choice("HTTP", "HTTPS"), "httpHeaders": each(_HEADER)},
        required=("port",),
    ),
    "tcpSocket": struct({"port": port_number_or_name}, required=("port",)),
}


def _probe(success_threshold: Value, grace_period: Value) -> Rule:
    counts = ("initialDelaySeconds", "timeoutSeconds", "periodSeconds", "failureThreshold")
    fields = {
        **_ACTIONS,
        "grpc": struct({"port": PORT_NUMBER}, required=("port",)),
        **dict.fromkeys(counts, NOT_NEGATIVE),
        "successThreshold": success_threshold,
        "terminationGracePeriodSeconds": grace_period,
    }
    return struct(fields, one_of=(*_ACTIONS, "grpc"))


# A threshold of 0 counts as unset, and so becomes 1.
_RESTARTING_PROBE = _probe(between(0, 1)._replace(wanted="1 in a liveness or startup probe"), POSITIVE)
_NO_GRACE_PERIOD = Value(int, lambda seconds: False, "none in a readiness probe, which stops no container")
# A sleep of 0 seconds is allowed from 1.33 on.
_HOOK = struct({**_ACTIONS, "sleep": struct({"seconds": NOT_NEGATIVE})}, one_of=(*_ACTIONS, "sleep"))
PROBES_AND_HOOKS: dict[str, Rule] = {
    "livenessProbe": _RESTARTING_PROBE,
    "startupProbe": _RESTARTING_PROBE,
    "readinessProbe": _probe(NOT_NEGATIVE, _NO_GRACE_PERIOD),
    "lifecycle": struct({"postStart": _HOOK, "preStop": _HOOK}),
}


def only_a_sidecar_has_probes(init_container: Json) -> FieldErrors:
    if init_container.get("restartPolicy") == "Always":
        return
    for field in PROBES_AND_HOOKS:
        if init_container.get(field) is not None:
            message = f"an init container can have a {field} only as a sidecar; remove it, or set restartPolicy: Always"
            yield FieldError((field,), message)


def sleeps_fit_grace_period(pod_spec: Json) -> FieldErrors:
    for path, container in containers_of(pod_spec):
        if not container.get("lifecycle"):
            continue
        grace = pod_spec.get("terminationGracePeriodSeconds")
        if grace is None:
            grace = _DEFAULT_GRACE_SECONDS
        for hook in ("postStart", "preStop"):
            sleep = lookup(container, ("lifecycle", hook, "sleep"))
            if sleep is not None and (sleep.get("seconds") or 0) > grace:
                message = (
                    f"a hook may sleep for at most terminationGracePeriodSeconds, {grace}; lower it, or raise that"
                )
                yield FieldError((*path, "lifecycle", hook, "sleep", "seconds"), message)


def _has_one_sub_path(mount: Json) -> FieldErrors:
    if mount.get("subPath") and mount["subPathExpr"]:
        yield exclusive(("subPath", "subPathExpr"))


def _can_be_recursively_read_only(mount: Json) -> FieldErrors:
    if mount["recursiveReadOnly"] not in ("Enabled", "IfPossible"):
        return
    if not mount.get("readOnly"):
        yield FieldError(("recursiveReadOnly",), "this needs readOnly: true; set that, or remove this")
    if mount.get("mountPropagation") not in (None, "None"):
        yield FieldError(("recursiveReadOnly",), "this excludes any mountPropagation but None; remove one of them")


_MOUNT = struct(
    {
        "name": TEXT,
        "mountPath": TEXT,
        "readOnly": FLAG,
        "subPath": RELATIVE_PATH,
        "subPathExpr": RELATIVE_PATH,
        "mountPropagation": choice("None", "HostToContainer", "Bidirectional").even_if_empty(),
        "recursiveReadOnly": choice("Disabled", "IfPossible", "Enabled").even_if_empty(),
    },
    required=("name", "mountPath"),
    if_set={"subPathExpr": _has_one_sub_path, "recursiveReadOnly": _can_be_recursively_read_only},
)
MOUNTS = each(_MOUNT, unique=("mountPath",))
DEVICES = each(
    struct({"name": TEXT, "devicePath": PATH_WITHOUT_CLIMBING}, required=("name", "devicePath")), unique=("devicePath",)
)


def propagation_is_allowed(container: Json) -> FieldErrors:
    for index, mount in enumerate(container["volumeMounts"]):
        if mount.get("mountPropagation") == "Bidirectional" and not lookup(
            container, ("securityContext", "privileged")
        ):
            message = "only a privileged container may use Bidirectional; use HostToContainer"
            yield FieldError(("volumeMounts", index, "mountPropagation"), message)


def devices_are_apart(container: Json) -> FieldErrors:
    mounts = container.get("volumeMounts") or ()
    used = names_of(mounts)
    paths = {mount.get("mountPath") for mount in mounts}
    for index, device in enumerate(container["volumeDevices"]):
        name, path = device.get("name"), device.get("devicePath")
        if name and name in used:
            message = f"the container already uses volume {quoted(name)} as a mount or a device; keep one use"
            yield FieldError(("volumeDevices", index, "name"), message)
        if path and path in paths:
            yield FieldError(
                ("volumeDevices", index, "devicePath"), f"{quoted(path)} is a mountPath too; use another path"
            )
        used.add(name)


def volumes_exist(pod_spec: Json) -> FieldErrors:
    volumes = {volume["name"]: volume for volume in pod_spec.get("volumes") or () if volume.get("name")}
    for path, container in containers_of(pod_spec):
        for field in ("volumeMounts", "volumeDevices"):
            for index, use in enumerate(container.get(field) or ()):
                name = use.get("name")
                if name and name not in volumes:
                    message = unknown_name("volume", name, volumes, "add it to volumes")
                    yield FieldError((*path, field, index, "name"), message)
                elif name and field == "volumeDevices" and not _is_claim(volumes[name]):
                    message = "only a persistentVolumeClaim or ephemeral volume can be a device; mount this one"
                    yield FieldError((*path, field, index, "name"), message)


def _is_claim(volume: Json) -> bool:
    return volume.get("persistentVolumeClaim") is not None or volume.get("ephemeral") is not None


_FIELDS: dict[str, Rule] = {
    "name": DNS_LABEL,
    "image": TEXT,
    "imagePullPolicy": choice("Always", "IfNotPresent", "Never"),
    "terminationMessagePolicy": choice("File", "FallbackToLogsOnError"),
    # Any value passes, because 1.34 drops those that it does not know.
    "restartPolicy": TEXT,
    "env": environment.ENV,
    "envFrom": environment.ENV_FROM,
    "ports": network.PORTS,
    "resources": resources.CONTAINER_RESOURCES,
    "resizePolicy": resources.RESIZE_POLICY,
    "volumeMounts": MOUNTS,
    "volumeDevices": DEVICES,
    "securityContext": security.CONTAINER_CONTEXT,
    **PROBES_AND_HOOKS,
}


def _containers(*relations: Relation) -> Rule:
    if_set = {"volumeMounts": propagation_is_allowed, "volumeDevices": devices_are_apart}
    return each(struct(_FIELDS, required=("name", "image"), always=relations, if_set=if_set), unique=("name",))


CONTAINERS = _containers()
INIT_CONTAINERS = _containers(only_a_sidecar_has_probes)


def init_containers_have_own_names(pod_spec: Json) -> FieldErrors:
    taken = names_of(pod_spec.get("containers"))
    for index, container in enumerate(pod_spec["initContainers"]):
        if container.get("name") in taken:
            message = f"a container is named {quoted(container['name'])} too; rename one of them"
            yield FieldError(("initContainers", index, "name"), message)


def has_no_ephemeral_containers(pod_spec: Json) -> FieldErrors:
    if pod_spec["ephemeralContainers"]:
        yield FieldError(("ephemeralContainers",), "these can only be added to a running pod; remove them")


def images_are_trimmed(pod_spec: Json) -> FieldErrors:
    for path, container in containers_of(pod_spec):
        if (image := container.get("image")) and image != image.strip():
            yield FieldError((*path, "image"), f"{quoted(image)} has white space around it; remove that")
