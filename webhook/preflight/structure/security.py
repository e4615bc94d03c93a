"""Security contexts, the namespaces that a pod shares with its node, and what depends on its operating system."""

import re

from webhook.kube.errors import FieldError
from webhook.paths import Json, Path, lookup
from webhook.preflight.structure.names import DNS_SUBDOMAIN, RELATIVE_PATH, matching
from webhook.preflight.structure.rules import (
    FLAG,
    MAX_INT32,
    TEXTS,
    FieldErrors,
    Rule,
    Value,
    between,
    choice,
    containers_of,
    each,
    quoted,
    struct,
)

_LINUX_IN_ANY_CONTEXT = ("appArmorProfile", "seLinuxOptions", "seccompProfile", "runAsUser", "runAsGroup")
_LINUX_IN_POD_CONTEXT = (
    *_LINUX_IN_ANY_CONTEXT,
    "fsGroup",
    "fsGroupChangePolicy",
    "sysctls",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "seLinuxChangePolicy",
)
_LINUX_IN_CONTAINER_CONTEXT = (
    *_LINUX_IN_ANY_CONTEXT,
    "capabilities",
    "readOnlyRootFilesystem",
    "privileged",
    "allowPrivilegeEscalation",
    "procMount",
)
_HOST_PROCESS: Path = ("securityContext", "windowsOptions", "hostProcess")
_NETBIOS_DOMAIN = r'(?!\.)[^\\/:*?"<>|]{1,15}'
_DNS_LABEL = r"[a-zA-Z0-9][-a-zA-Z0-9]{0,62}+(?<!-)"
_USER = r'(?![. ]+\Z)[^]["/\\:;|=,+*?<>@]{1,104}'


def _is_user_name(text: str) -> bool:
    domain, backslash, user = text.rpartition("\\")
    is_domain = len(domain) < 256 and re.fullmatch(rf"{_NETBIOS_DOMAIN}|{_DNS_LABEL}(\.{_DNS_LABEL})*+", domain)
    return bool((is_domain or not backslash) and re.fullmatch(_USER, user) and not re.search(r"[\0-\x1f\x7f]", text))


OS = struct({"name": choice("linux", "windows")}, required=("name",))
WINDOWS_OPTIONS = struct(
    {
        "gmsaCredentialSpecName": DNS_SUBDOMAIN.even_if_empty(),
        "gmsaCredentialSpec": Value(str, lambda text: 0 < len(text) <= 2**16, "1 byte to 64 KiB").even_if_empty(),
        "runAsUserName": Value(str, _is_user_name, "a Windows account, as USER or DOMAIN\\USER").even_if_empty(),
        "hostProcess": FLAG,
    }
)


def fields_suit_os(pod_spec: Json) -> FieldErrors:
    name = pod_spec["os"].get("name")
    holders: list[Path] = [path for path, _ in containers_of(pod_spec)]
    foreign: list[Path] = []
    if name == "linux":
        foreign = [(*holder, "securityContext", "windowsOptions") for holder in [(), *holders]]
    elif name == "windows":
        foreign = [("hostUsers",), ("shareProcessNamespace",), ("resources",)]
        foreign += [(field,) for field in ("hostPID", "hostIPC") if pod_spec.get(field)]
        foreign += [("securityContext", field) for field in _LINUX_IN_POD_CONTEXT]
        foreign += [(*holder, "securityContext", field) for holder in holders for field in _LINUX_IN_CONTAINER_CONTEXT]
    for path in foreign:
        if lookup(pod_spec, path) not in (None, []):
            yield FieldError(path, f"a pod with os {name} cannot set {path[-1]}; remove it")


def host_processes_agree(pod_spec: Json) -> FieldErrors:
    of_pod = lookup(pod_spec, _HOST_PROCESS)
    is_host_process: dict[Path, bool] = {}
    for path, container in containers_of(pod_spec):
        own = lookup(container, _HOST_PROCESS) if "securityContext" in container else None
        if own is not None and of_pod is not None and own != of_pod:
            yield FieldError((*path, *_HOST_PROCESS), "this differs from the pod's hostProcess; remove one of them")
            return
        is_host_process[path] = bool(own or of_pod)
    if not any(is_host_process.values()):
        return
    for other in (path for path, is_one in is_host_process.items() if not is_one):
        yield FieldError((*other, *_HOST_PROCESS), "if one container is a host process, all must be; set this to true")
    if not pod_spec.get("hostNetwork"):
        yield FieldError(("hostNetwork",), "a pod of host processes needs hostNetwork: true; set it")


_ID = between(0, MAX_INT32)
_SYSCTL_PART = r"[a-z0-9][-_a-z0-9]*+(?<![-_])"
_SYSCTL_NAME = matching(
    rf"(?=.{{1,253}}\Z){_SYSCTL_PART}([./]{_SYSCTL_PART})*+", "a lower-case name such as net.core.somaxconn"
)
# The sysctls that would change the node itself if the pod shared that namespace with it.
_SYSCTLS_OF_NAMESPACE = {
    "hostNetwork": r"net[./].*",
    "hostIPC": r"kernel[./](sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)|fs(\.mqueue\.|/mqueue/).*",
}
_APP_ARMOR_NAME = Value(
    str, lambda name: name == name.strip() and 0 < len(name) < 4096, "a profile's name, with no spaces around it"
).even_if_empty()


def _only_localhost_has_a_profile(profile: Json) -> FieldErrors:
    has_profile = profile.get("localhostProfile") is not None
    if profile["type"] == "Localhost" and not has_profile:
        yield FieldError(("localhostProfile",), "type Localhost needs a localhostProfile; set it")
    elif profile["type"] in ("RuntimeDefault", "Unconfined") and has_profile:
        yield FieldError(
            ("localhostProfile",), "only type Localhost has a localhostProfile; remove it, or change the type"
        )


def _profile(name: Value) -> Rule:
    fields = {"type": choice("Localhost", "RuntimeDefault", "Unconfined"), "localhostProfile": name}
    return struct(fields, required=("type",), if_set={"type": _only_localhost_has_a_profile})


def _escalation_can_be_denied(context: Json) -> FieldErrors:
    if context["allowPrivilegeEscalation"]:
        return
    if context.get("privileged"):
        yield FieldError(
            ("allowPrivilegeEscalation",), "this cannot be false in a privileged container; remove one of them"
        )
    if "CAP_SYS_ADMIN" in (lookup(context, ("capabilities", "add")) or ()):
        yield FieldError(("allowPrivilegeEscalation",), "this cannot be false with CAP_SYS_ADMIN; remove one of them")


_SHARED_FIELDS: dict[str, Rule] = {
    "runAsUser": _ID,
    "runAsGroup": _ID,
    "seccompProfile": _profile(RELATIVE_PATH),
    "appArmorProfile": _profile(_APP_ARMOR_NAME),
    "windowsOptions": WINDOWS_OPTIONS,
}
CONTAINER_CONTEXT = struct(
    {
        **_SHARED_FIELDS,
        "privileged": FLAG,
        "allowPrivilegeEscalation": FLAG,
        "capabilities": struct({"add": TEXTS}),
        "procMount": choice("Default", "Unmasked").even_if_empty(),
    },
    if_set={"allowPrivilegeEscalation": _escalation_can_be_denied},
)
POD_CONTEXT = struct(
    {
        **_SHARED_FIELDS,
        "fsGroup": _ID,
        "supplementalGroups": each(_ID),
        "sysctls": each(struct({"name": _SYSCTL_NAME}, required=("name",)), unique=("name",)),
        "fsGroupChangePolicy": choice("Always", "OnRootMismatch").even_if_empty(),
        "supplementalGroupsPolicy": choice("Merge", "Strict").even_if_empty(),
        "seLinuxChangePolicy": choice("Recursive", "MountOption").even_if_empty(),
    }
)


def sysctls_stay_in_pod(pod_spec: Json) -> FieldErrors:
    for index, sysctl in enumerate(pod_spec["securityContext"].get("sysctls") or ()):
        for field, pattern in _SYSCTLS_OF_NAMESPACE.items():
            if pod_spec.get(field) and re.fullmatch(pattern, sysctl.get("name") or ""):
                message = f"with {field}, {quoted(sysctl['name'])} would change the node; remove one of them"
                yield FieldError(("securityContext", "sysctls", index, "name"), message)


def has_one_process_namespace(pod_spec: Json) -> FieldErrors:
    if pod_spec["shareProcessNamespace"] and pod_spec.get("hostPID"):
        yield FieldError(("shareProcessNamespace",), "shareProcessNamespace and hostPID exclude each other; keep one")


def user_namespace_is_possible(pod_spec: Json) -> FieldErrors:
    """hostNetwork is not among these, because a feature gate allows it."""
    if pod_spec["hostUsers"]:
        return
    for field in ("hostPID", "hostIPC"):
        if pod_spec.get(field):
            yield FieldError((field,), f"{field} and hostUsers: false exclude each other; keep one")
    for path, container in containers_of(pod_spec):
        if container.get("volumeDevices"):
            message = "from Kubernetes 1.34 on, a pod with hostUsers: false cannot have devices; remove one of them"
            yield FieldError((*path, "volumeDevices"), message, is_recent=True)


def proc_is_masked_on_host(pod_spec: Json) -> FieldErrors:
    for path, container in containers_of(pod_spec):
        context = container.get("securityContext")
        if context and context.get("procMount") == "Unmasked" and pod_spec.get("hostUsers") is not False:
            message = "Unmasked needs hostUsers: false on the pod; set that, or use Default"
            yield FieldError((*path, "securityContext", "procMount"), message)
