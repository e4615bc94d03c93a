"""What a cluster says of its own kinds: the resource that serves each, and the fields that it has."""

import time
from typing import NamedTuple
from urllib.parse import quote

from webhook.cluster.api import Api
from webhook.cluster.interface import ReadFailed, Resource, spec_fields_of
from webhook.cluster.recent import RecentAnswers
from webhook.paths import lookup

# A kind that is served keeps its plural and its scope. One that is not may be installed at any moment.
_SECONDS_IF_SERVED = 600
_SECONDS_IF_ABSENT = 2
# Tenants' policies choose the keys.
_MAX_KNOWN = 1024


class _Discovered(NamedTuple):
    resource: Resource | None
    # A reading of `time.monotonic`.
    expires: float


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], _Discovered] = {}

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        known = self._known.get((api_version, kind))
        if known is None or known.expires < time.monotonic():
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            resource = self._ask(api_version, kind, deadline)
            seconds = _SECONDS_IF_SERVED if resource else _SECONDS_IF_ABSENT
            known = self._known[api_version, kind] = _Discovered(resource, time.monotonic() + seconds)
        return known.resource

    def _ask(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        group, _, version = api_version.rpartition("/")
        root = f"/apis/{quote(group, safe='')}" if group else "/api"
        for entry in (self._api.get(f"{root}/{quote(version, safe='')}", deadline) or {}).get("resources") or ():
            # A name with a slash is a subresource, such as pods/status.
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(group, (version,), entry["name"], kind, entry["namespaced"])
        return None


# The fields come from the OpenAPI v3 documents, which every account may read, unlike the CRDs themselves.

_INDEX = "/openapi/v3"
# After a CRD is upgraded, the answer can be out of date for this long.
_SECONDS = 10


class _Published(NamedTuple):
    # The index gives each document an address that holds a hash of its content.
    address: str
    fields: frozenset[str]


class OpenApi:
    """A group's document runs to megabytes, so it is read again only if the small index says that it has changed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._recent: RecentAnswers[frozenset[str]] = RecentAnswers(_SECONDS)
        self._published: dict[Resource, _Published] = {}

    def spec_fields(self, resource: Resource, deadline: float) -> frozenset[str]:
        return self._recent.get(resource, lambda: self._read(resource, deadline))

    def _read(self, resource: Resource, deadline: float) -> frozenset[str]:
        group_path = f"apis/{resource.api_version}"
        address = lookup(self._api.call("GET", _INDEX, deadline), ("paths", group_path, "serverRelativeURL"))
        last = self._published.get(resource)
        if last is not None and last.address == address:
            return last.fields
        document = self._api.get(f"{_INDEX}/{group_path}", deadline)
        identity = {"group": resource.group, "version": resource.versions[0], "kind": resource.kind}
        for schema in (lookup(document, ("components", "schemas")) or {}).values():
            if identity in schema.get("x-kubernetes-group-version-kind", ()):
                fields = spec_fields_of(schema)
                if address:
                    self._published[resource] = _Published(address, fields)
                return fields
        raise ReadFailed(f"the API server has not published the schema of {resource.kind} yet")
