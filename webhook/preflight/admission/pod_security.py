"""The Pod Security Standards, as the API server enforces them at the level and version in a namespace's labels."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from webhook.kube.errors import FieldError
from webhook.kube.pods import Container, containers_of
from webhook.paths import Json, list_at, lookup, map_at, text_at

_LEVEL_LABEL = "pod-security.kubernetes.io/enforce"
_VERSION_LABEL = "pod-security.kubernetes.io/enforce-version"
_VERSION = re.compile(r"v1\.(0|[1-9][0-9]{0,8})")
# The newest version of the standards that changed anything. The API server's own is unknown, so this stands for
# "latest". Since 1.34 the standards have only become more lenient, so this errs towards saying nothing.
_LATEST = 37

_BASELINE_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP"),
    *("SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_RESTRICTED_VOLUMES = frozenset(
    {
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "image",
        "persistentVolumeClaim",
        "projected",
        "secret",
    }
)
# These two give the minor version from which each value is allowed.
_SELINUX_TYPES = {"": 0, "container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}
_SYSCTLS = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
    "net.ipv4.tcp_notsent_lowat": 37,
    "net.ipv4.tcp_slow_start_after_idle": 37,
}
_HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)
_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_POD_SECCOMP_ANNOTATION = "seccomp.security.alpha.kubernetes.io/pod"
_CONTAINER_SECCOMP_ANNOTATION = "container.seccomp.security.alpha.kubernetes.io/"
_CONTEXT = "securityContext"


class Standard(NamedTuple):
    is_restricted: bool
    # The minor version of Kubernetes whose rules apply.
    version: int

    def __str__(self) -> str:
        level = "restricted" if self.is_restricted else "baseline"
        return level if self.version == _LATEST else f"{level}:v1.{self.version}"

    def restricts_since(self, version: int) -> bool:
        return self.is_restricted and self.version >= version


def enforced_standard(namespace: Json | None) -> Standard | None:
    """None if pods are free. The API server reads an unknown level as restricted, and an unknown version as latest."""
    level = lookup(namespace, ("metadata", "labels", _LEVEL_LABEL))
    if level is None or level == "privileged":
        return None
    pinned = _VERSION.fullmatch(text_at(namespace, "metadata", "labels", _VERSION_LABEL))
    return Standard(level != "baseline", min(int(pinned[1]), _LATEST) if pinned else _LATEST)


def violations(template: Json, standard: Standard) -> Iterator[FieldError]:
    """Each message goes on from the name of the standard, as in "forbids hostPID; remove it".

    No default that the API server gives a pod changes the answer, so the template is read as it was written. The
    token's volume is of an allowed type, and ports become host ports only under hostNetwork, which is itself forbidden.
    """
    spec = template.get("spec") or {}
    containers = list(containers_of(spec))
    has_own_users = standard.version >= 35 and spec.get("hostUsers") is False
    is_exempt_as_windows = standard.version >= 25 and text_at(spec, "os", "name") == "windows"

    yield from _pod_violations(spec, standard)
    yield from _annotation_violations(map_at(template, "metadata", "annotations"), containers, standard)
    for holder in (Container(("spec",), spec), *containers):
        yield from _profile_violations(holder, standard, is_exempt_as_windows)
        if standard.is_restricted and not has_own_users:
            yield from _root_violations(holder, standard)
    for container in containers:
        yield from _host_violations(container, standard, has_own_users)
        yield from _privilege_violations(container, standard, is_exempt_as_windows)
    if standard.is_restricted and not has_own_users:
        yield from _unless_set(spec, containers, "runAsNonRoot", "runAsNonRoot: true")
    if standard.restricts_since(19) and not is_exempt_as_windows:
        yield from _unless_set(spec, containers, "seccompProfile", "seccompProfile: {type: RuntimeDefault}")


def _pod_violations(spec: Json, standard: Standard) -> Iterator[FieldError]:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(field) is True:
            yield FieldError(("spec", field), f"forbids {field}; remove it")
    for index, volume in enumerate(spec.get("volumes") or ()):
        for source, settings in volume.items():
            is_forbidden = source not in _RESTRICTED_VOLUMES if standard.is_restricted else source == "hostPath"
            if is_forbidden and type(settings) is dict:
                message = f"forbids {source} volumes; use a PersistentVolumeClaim or an emptyDir"
                yield FieldError(("spec", "volumes", index, source), message)
    for index, sysctl in enumerate(list_at(spec, _CONTEXT, "sysctls")):
        name = text_at(sysctl, "name")
        if not _is_allowed(name, _SYSCTLS, standard):
            yield FieldError(("spec", _CONTEXT, "sysctls", index, "name"), f"forbids the sysctl {name}; remove it")


def _is_allowed(value: str, allowed_since: dict[str, int], standard: Standard) -> bool:
    return value in allowed_since and allowed_since[value] <= standard.version


def _annotation_violations(annotations: Json, containers: list[Container], standard: Standard) -> Iterator[FieldError]:
    """Profiles were chosen by annotation before there were fields for them."""
    seccomp_keys = set()
    if standard.version < 19:
        seccomp_keys = {_CONTAINER_SECCOMP_ANNOTATION + text_at(container.fields, "name") for container in containers}
        seccomp_keys.add(_POD_SECCOMP_ANNOTATION)
    for key in annotations:
        profile = text_at(annotations, key)
        if profile == "runtime/default" or profile.startswith("localhost/"):
            continue
        if (key.startswith(_APPARMOR_ANNOTATION) and profile) or (key in seccomp_keys and profile != "docker/default"):
            yield FieldError(("metadata", "annotations", key), f'forbids the profile "{profile}"; use runtime/default')


def _profile_violations(holder: Container, standard: Standard, is_exempt_as_windows: bool) -> Iterator[FieldError]:
    """These hold for the pod's security context and for each container's."""
    context, path = map_at(holder.fields, _CONTEXT), (*holder.path, _CONTEXT)
    if not context:
        return
    profiles = ["appArmorProfile"]
    # The restricted rule for seccomp takes the place of the baseline one, so a pod that is exempt from it has none.
    if standard.version >= 19 and not (standard.is_restricted and is_exempt_as_windows):
        profiles.append("seccompProfile")
    for field in profiles:
        profile_type = text_at(context, field, "type")
        if context.get(field) is not None and profile_type not in ("RuntimeDefault", "Localhost"):
            message = f'forbids the {field} type "{profile_type}"; use RuntimeDefault or Localhost'
            yield FieldError((*path, field, "type"), message)
    for field in ("user", "role"):
        if text_at(context, "seLinuxOptions", field):
            yield FieldError((*path, "seLinuxOptions", field), f"forbids an SELinux {field}; remove it")
    selinux_type = text_at(context, "seLinuxOptions", "type")
    if not _is_allowed(selinux_type, _SELINUX_TYPES, standard):
        yield FieldError((*path, "seLinuxOptions", "type"), f"forbids the SELinux type {selinux_type}; use container_t")
    if lookup(context, ("windowsOptions", "hostProcess")) is True:
        yield FieldError((*path, "windowsOptions", "hostProcess"), "forbids hostProcess; remove it")


def _root_violations(holder: Container, standard: Standard) -> Iterator[FieldError]:
    context, path = map_at(holder.fields, _CONTEXT), (*holder.path, _CONTEXT)
    if context.get("runAsNonRoot") is False:
        yield FieldError((*path, "runAsNonRoot"), "forbids runAsNonRoot: false; set it to true")
    if standard.version >= 23 and context.get("runAsUser") == 0:
        yield FieldError((*path, "runAsUser"), "forbids runAsUser: 0; choose another user")


def _host_violations(container: Container, standard: Standard, has_own_users: bool) -> Iterator[FieldError]:
    for index, port in enumerate(container.fields.get("ports") or ()):
        if port.get("hostPort"):
            yield FieldError((*container.path, "ports", index, "hostPort"), "forbids host ports; remove hostPort")
    if standard.version >= 34:
        for handler in _HANDLERS:
            for action in ("httpGet", "tcpSocket"):
                if text_at(container.fields, *handler, action, "host"):
                    message = "forbids a host in probes and lifecycle hooks; remove it"
                    yield FieldError((*container.path, *handler, action, "host"), message)
    proc_mount = lookup(container.fields, (_CONTEXT, "procMount"))
    if proc_mount not in (None, "Default") and (standard.is_restricted or not has_own_users):
        yield FieldError((*container.path, _CONTEXT, "procMount"), f"forbids procMount: {proc_mount}; remove it")


def _privilege_violations(container: Container, standard: Standard, is_exempt_as_windows: bool) -> Iterator[FieldError]:
    context, path = map_at(container.fields, _CONTEXT), (*container.path, _CONTEXT)
    if context.get("privileged") is True:
        yield FieldError((*path, "privileged"), "forbids privileged containers; remove privileged")
    if standard.is_restricted and is_exempt_as_windows:
        return
    if standard.restricts_since(8) and context.get("allowPrivilegeEscalation") is not False:
        yield FieldError(
            (*path, "allowPrivilegeEscalation"), f"needs allowPrivilegeEscalation: false in {container.title}"
        )
    allowed: tuple[str, ...] = _BASELINE_CAPABILITIES
    if standard.restricts_since(22):
        allowed = ("NET_BIND_SERVICE",)
        if "ALL" not in list_at(context, "capabilities", "drop"):
            yield FieldError(
                (*path, "capabilities", "drop"), f"needs capabilities: {{drop: [ALL]}} in {container.title}"
            )
    for index, capability in enumerate(list_at(context, "capabilities", "add")):
        if capability not in allowed:
            yield FieldError((*path, "capabilities", "add", index), f"forbids the capability {capability}; remove it")


def _unless_set(spec: Json, containers: list[Container], field: str, setting: str) -> Iterator[FieldError]:
    """The pod or else every container must set the field. One line in the pod mends all, so that is what is named."""
    if lookup(spec, (_CONTEXT, field)) is not None:
        return
    if any(lookup(container.fields, (_CONTEXT, field)) is None for container in containers):
        yield FieldError(("spec", _CONTEXT, field), f"needs {setting} in the pod or in every container")
