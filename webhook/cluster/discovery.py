"""What a cluster says of its own kinds: the resource that serves each, and the fields that it has."""

from typing import NamedTuple
from urllib.parse import quote

from webhook.cluster.api import Api
from webhook.cluster.interface import ReadFailed, Resource, spec_fields_of
from webhook.cluster.recent import RecentAnswers
from webhook.paths import lookup

# A kind that is served keeps its plural and its scope.
_RESOURCE_SECONDS = 600


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._recent: RecentAnswers[Resource | None] = RecentAnswers(_RESOURCE_SECONDS)

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        return self._recent.get((api_version, kind), lambda: self._ask(api_version, kind, deadline))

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
_FIELDS_SECONDS = 10


class _Published(NamedTuple):
    # The index gives each document an address that holds a hash of its content.
    address: str
    fields: frozenset[str]


class OpenApi:
    """A group's document runs to megabytes, so it is read again only if the small index says that it has changed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._recent: RecentAnswers[frozenset[str]] = RecentAnswers(_FIELDS_SECONDS)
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
