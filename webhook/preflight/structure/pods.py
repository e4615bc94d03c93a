"""A pod template with the annotations that Kubernetes reads, and the further rules that only a Pod must meet.

The syntax of nodeSelector and the least activeDeadlineSeconds are left to the policies that hold for runtimes too.
"""

import itertools
import re
from typing import NamedTuple

import orjson

from webhook.kube.errors import FieldError
from webhook.paths import Json, lookup
from webhook.preflight.structure import containers, network, placement, resources, security, volumes
from webhook.preflight.structure.names import (
    DNS_LABEL,
    DNS_SUBDOMAIN,
    METADATA_FIELDS,
    QUALIFIED_NAME,
    Labels,
    annotations_fit,
    descends,
)
from webhook.preflight.structure.rules import (
    FLAG,
    MAX_ERRORS,
    MAX_INT32,
    NUMBER,
    TEXT,
    TEXTS,
    FieldErrors,
    Value,
    are_enough,
    below,
    choice,
    container_names,
    containers_of,
    each,
    quoted,
    struct,
    unknown_name,
)

_MIRROR = "kubernetes.io/config.mirror"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"
_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
_LOCAL = "localhost/"
_PROFILES = "runtime/default, unconfined or localhost/NAME"


class _Profile(NamedTuple):
    """A seccomp or AppArmor profile that is set in a field, and the annotation that would set it too."""

    annotation: str
    field: Json | None


def _is_json_list(text: str) -> bool:
    try:
        return type(orjson.loads(text)) in (list, type(None))
    except orjson.JSONDecodeError:
        return False


def _problem(key: str, value: str, pod_spec: Json, containers: set[str]) -> str | None:
    if key == _MIRROR and not pod_spec.get("nodeName"):
        return "this marks a kubelet's own pod, which needs a nodeName; remove it"
    if key == _DELETION_COST:
        is_number = re.fullmatch(r"0|[1-9][0-9]{0,9}|-[0-9]{1,99}", value)
        if not is_number or not -MAX_INT32 - 1 <= int(value) <= MAX_INT32:
            return f"{quoted(value)} is not valid; use a whole number of 32 bits, with no '+' or leading zero"
    if key == _TOLERATIONS and value and not _is_json_list(value):
        return "this must be a JSON list of tolerations; move them to spec.tolerations"
    if key == _POD_SECCOMP or key.startswith(_CONTAINER_SECCOMP):
        is_local = value.startswith(_LOCAL) and descends(value.removeprefix(_LOCAL))
        if not is_local and value not in ("runtime/default", "docker/default", "unconfined"):
            return f"{quoted(value)} is not a seccomp profile; use {_PROFILES}"
    if key.startswith(_APP_ARMOR):
        if (name := key.removeprefix(_APP_ARMOR)) not in containers:
            return unknown_name("container", name, containers, "remove the annotation")
        if value not in ("", "runtime/default", "unconfined") and not value.startswith(_LOCAL):
            return f"{quoted(value)} is not an AppArmor profile; use {_PROFILES}"
    return None


def _profiles(pod_spec: Json, annotations: Json) -> list[_Profile]:
    profiles = [_Profile(_POD_SECCOMP, lookup(pod_spec, ("securityContext", "seccompProfile")))]
    for _, container in containers_of(pod_spec):
        name, context = container.get("name"), container.get("securityContext") or {}
        profiles.append(_Profile(f"{_CONTAINER_SECCOMP}{name}", context.get("seccompProfile")))
        app_armor = context.get("appArmorProfile") or lookup(pod_spec, ("securityContext", "appArmorProfile"))
        profiles.append(_Profile(f"{_APP_ARMOR}{name}", app_armor))
    return [profile for profile in profiles if annotations.get(profile.annotation) is not None]


def _spellings(field: Json) -> tuple[str, ...]:
    return {
        "Unconfined": ("unconfined",),
        "RuntimeDefault": ("runtime/default", "docker/default"),
        "Localhost": (f"{_LOCAL}{field.get('localhostProfile')}",),
    }.get(field.get("type") or "", ())


def annotations_suit_pod(template: Json) -> FieldErrors:
    annotations, pod_spec = template["metadata"].get("annotations") or {}, template.get("spec") or {}
    known = {key: value for key, value in annotations.items() if "kubernetes.io/" in key and value is not None}
    if not known:
        return
    containers = container_names(pod_spec)
    for key, value in known.items():
        if problem := _problem(key, value, pod_spec, containers):
            yield FieldError(("metadata", "annotations", key), problem)
    for key, field in _profiles(pod_spec, known):
        if field and (spellings := _spellings(field)) and known[key] not in spellings:
            message = f"the securityContext sets another profile, {quoted(spellings[0])}; remove the annotation"
            yield FieldError(("metadata", "annotations", key), message)


_EXCLUSIVE_FINALIZERS = {"orphan", "foregroundDeletion"}
_STANDARD_FINALIZERS = {"kubernetes", *_EXCLUSIVE_FINALIZERS}


def _old_account_field_is_valid(pod_spec: Json) -> FieldErrors:
    """It counts only if the field that replaced it is not set."""
    if pod_spec["serviceAccount"] and not pod_spec.get("serviceAccountName"):
        yield from below(("serviceAccount",), DNS_SUBDOMAIN(pod_spec["serviceAccount"]))


_SPEC = struct(
    {
        "containers": containers.CONTAINERS,
        "initContainers": containers.INIT_CONTAINERS,
        "volumes": volumes.VOLUMES,
        "resources": resources.POD_RESOURCES,
        "resourceClaims": resources.POD_CLAIMS,
        "overhead": resources.overhead,
        "affinity": placement.AFFINITY,
        "tolerations": placement.TOLERATIONS,
        "topologySpreadConstraints": placement.SPREAD_CONSTRAINTS,
        "schedulingGates": each(struct({"name": QUALIFIED_NAME}, required=("name",)), unique=("name",)),
        "readinessGates": each(struct({"conditionType": QUALIFIED_NAME}, required=("conditionType",))),
        "nodeName": DNS_SUBDOMAIN,
        "priorityClassName": DNS_SUBDOMAIN,
        "preemptionPolicy": choice("PreemptLowerPriority", "Never").even_if_empty(),
        "runtimeClassName": DNS_SUBDOMAIN.even_if_empty(),
        "serviceAccountName": DNS_SUBDOMAIN,
        "serviceAccount": TEXT,
        "restartPolicy": TEXT,
        "activeDeadlineSeconds": Value(int, MAX_INT32.__ge__, f"at most {MAX_INT32}"),
        "terminationGracePeriodSeconds": NUMBER,
        "hostname": DNS_LABEL,
        "subdomain": DNS_LABEL,
        "hostAliases": network.HOST_ALIASES,
        "dnsPolicy": choice("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
        "dnsConfig": network.DNS_CONFIG,
        "securityContext": security.POD_CONTEXT,
        "os": security.OS,
        **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "hostUsers", "shareProcessNamespace"), FLAG),
    },
    required=("containers",),
    always=[
        containers.volumes_exist,
        network.host_ports_differ,
        containers.sleeps_fit_grace_period,
        resources.container_resources_suit_pod,
        security.proc_is_masked_on_host,
        security.host_processes_agree,
    ],
    if_set={
        "initContainers": containers.init_containers_have_own_names,
        "ephemeralContainers": containers.has_no_ephemeral_containers,
        "resources": resources.pod_resources_cover_containers,
        "serviceAccount": _old_account_field_is_valid,
        "dnsPolicy": network.has_a_name_server,
        "hostNetwork": network.host_ports_match,
        "hostUsers": security.user_namespace_is_possible,
        "shareProcessNamespace": security.has_one_process_namespace,
        "securityContext": security.sysctls_stay_in_pod,
        "os": security.fields_suit_os,
    },
)
_METADATA = struct({**METADATA_FIELDS, "finalizers": TEXTS}, if_set={"annotations": annotations_fit})
TEMPLATE = struct({"metadata": _METADATA, "spec": _SPEC}, required=("spec",), if_set={"metadata": annotations_suit_pod})


def _finalizers_are_valid(finalizers: list[str]) -> FieldErrors:
    for index, name in enumerate(finalizers):
        if found := QUALIFIED_NAME(name):
            yield from below((index,), found)
        elif "/" not in name and name not in _STANDARD_FINALIZERS:
            yield FieldError((index,), f"{quoted(name)} needs a domain in front; use one such as example.com/{name}")
    if _EXCLUSIVE_FINALIZERS.issubset(finalizers):
        yield FieldError((), "orphan and foregroundDeletion exclude each other; keep one")


def _spec_suits_a_pod(pod_spec: Json, labels: Labels) -> FieldErrors:
    yield from containers.images_are_trimmed(pod_spec)
    if pod_spec.get("hostNetwork"):
        yield from network.host_ports_differ(pod_spec, are_all_on_host=True)
    if pod_spec.get("resources"):
        yield from resources.pod_resources_cover_defaults(pod_spec)
    if pod_spec.get("affinity") or pod_spec.get("topologySpreadConstraints"):
        yield from placement.label_keys_can_be_merged(pod_spec, labels)
    if pod_spec.get("nodeName") and pod_spec.get("schedulingGates"):
        yield FieldError(("nodeName",), "a pod with schedulingGates cannot have a node yet; remove one of them")
    if pod_spec.get("overhead") and pod_spec.get("runtimeClassName") is None:
        yield FieldError(("overhead",), "overhead comes from a RuntimeClass, and the pod names none; remove it")


def pod_errors(template: Json, labels: Labels) -> list[FieldError]:
    """What only the Pod is refused for. TEMPLATE has checked the types, and `labels` are all that the Pod gets."""
    errors = below(("spec",), itertools.islice(_spec_suits_a_pod(template.get("spec") or {}, labels), MAX_ERRORS))
    if finalizers := (template.get("metadata") or {}).get("finalizers"):
        errors += below(("metadata", "finalizers"), itertools.islice(_finalizers_are_valid(finalizers), MAX_ERRORS))
    return errors


def bare_pod_errors(template: Json) -> list[FieldError]:
    """All that a Pod with no Job around it would be refused for, at most once for each field. Raises WrongType."""
    errors = list(TEMPLATE(template))
    if not are_enough(errors):
        errors += pod_errors(template, (template.get("metadata") or {}).get("labels") or {})
    return list({error.path: error for error in reversed(errors)}.values())[::-1]
