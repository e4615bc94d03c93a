"""Ports, the host's network, and DNS."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Any

from webhook.kube.errors import FieldError
from webhook.paths import Json, lookup
from webhook.preflight.structure.names import DNS_SUBDOMAIN, matching
from webhook.preflight.structure.rules import TEXT, FieldErrors, Value, between, choice, containers_of, each, struct

_MAX_SEARCH_CHARACTERS = 2048
_SEARCH_LABEL = r"_?[a-z0-9][-_a-z0-9]*+(?<![-_])"

PORT_NUMBER = between(1, 65535)
_PORT_NAME = matching(
    r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]++(-[a-z0-9]++)*+",
    "a name of at most 15 lower-case letters, digits and single inner dashes, with at least one letter",
)
PORTS = each(
    struct(
        {
            "name": _PORT_NAME,
            "containerPort": PORT_NUMBER,
            "hostPort": between(0, 65535),
            "hostIP": TEXT,
            "protocol": choice("TCP", "UDP", "SCTP"),
        },
        required=("containerPort",),
    ),
    unique=("name",),
)


def port_number_or_name(port: Any) -> Sequence[FieldError]:
    if type(port) is not str:
        return PORT_NUMBER(port)
    if port.isdecimal():
        return [FieldError((), "a port in quotes is taken for a name; remove the quotes")]
    return _PORT_NAME(port) if port else ()


def _is_address(text: str) -> bool:
    # Unlike Python, most releases take numbers with leading zeros, and none takes a zone.
    try:
        ipaddress.ip_address(re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text))
    except ValueError:
        return False
    return "%" not in text


def _searches_fit(config: Json) -> FieldErrors:
    if len(" ".join(config["searches"])) > _MAX_SEARCH_CHARACTERS:
        yield FieldError(
            ("searches",), f"the searches may have {_MAX_SEARCH_CHARACTERS} characters in all; remove some"
        )


_ADDRESS = Value(str, _is_address, "an IP address, such as 10.9.8.7")
# Underscores and a lone dot are allowed from 1.33 on.
_SEARCH = matching(rf"\.|(?=.{{1,253}}\.?\Z){_SEARCH_LABEL}(\.{_SEARCH_LABEL})*+\.?", DNS_SUBDOMAIN.wanted)
DNS_CONFIG = struct(
    {
        "nameservers": each(_ADDRESS, at_most=3),
        "searches": each(_SEARCH, at_most=32),
        "options": each(struct({"name": TEXT}, required=("name",))),
    },
    if_set={"searches": _searches_fit},
)
HOST_ALIASES = each(struct({"ip": _ADDRESS, "hostnames": each(DNS_SUBDOMAIN)}, required=("ip",)))


def has_a_name_server(pod_spec: Json) -> FieldErrors:
    if pod_spec["dnsPolicy"] == "None" and not lookup(pod_spec, ("dnsConfig", "nameservers")):
        yield FieldError(
            ("dnsConfig", "nameservers"), "dnsPolicy None needs a name server; add one, or use another policy"
        )


def host_ports_match(pod_spec: Json) -> FieldErrors:
    if not pod_spec["hostNetwork"]:
        return
    for position, container in enumerate(pod_spec.get("containers") or ()):
        for index, port in enumerate(container.get("ports") or ()):
            if port.get("hostPort") and port["hostPort"] != port.get("containerPort"):
                message = "with hostNetwork, hostPort must equal containerPort; remove it"
                yield FieldError(("containers", position, "ports", index, "hostPort"), message)


def host_ports_differ(pod_spec: Json, are_all_on_host: bool = False) -> FieldErrors:
    """Containers share the node's ports, while each init container is looked at alone."""
    shared: set[tuple[object, ...]] = set()
    for path, container in containers_of(pod_spec):
        taken = shared if "containers" in path else set()
        for index, port in enumerate(container.get("ports") or ()):
            field = "containerPort" if are_all_on_host and not port.get("hostPort") else "hostPort"
            binding = port.get(field), port.get("protocol") or "TCP", port.get("hostIP") or ""
            if port.get(field) and binding in taken:
                message = f"the pod already takes port {port[field]} of the node; use another port"
                yield FieldError((*path, "ports", index, field), message)
            taken.add(binding)
