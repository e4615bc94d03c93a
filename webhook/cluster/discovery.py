"""Finds the resource that serves a kind which a policy names."""

import time
from typing import NamedTuple
from urllib.parse import quote

from webhook.cluster.api import Api
from webhook.cluster.interface import Resource

# A kind that is served keeps its plural and its scope. One that is not may be installed at any moment.
_SECONDS_IF_SERVED = 600
_SECONDS_IF_ABSENT = 2
# Tenants' policies choose the keys.
_MAX_KNOWN = 1024


class _Answer(NamedTuple):
    resource: Resource | None
    # A reading of `time.monotonic`.
    expires: float


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[tuple[str, str], _Answer] = {}

    def resource_of(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        known = self._known.get((api_version, kind))
        if known is None or known.expires < time.monotonic():
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            resource = self._ask(api_version, kind, deadline)
            seconds = _SECONDS_IF_SERVED if resource else _SECONDS_IF_ABSENT
            known = self._known[api_version, kind] = _Answer(resource, time.monotonic() + seconds)
        return known.resource

    def _ask(self, api_version: str, kind: str, deadline: float) -> Resource | None:
        group, _, version = api_version.rpartition("/")
        root = f"/apis/{quote(group, safe='')}" if group else "/api"
        for entry in (self._api.get(f"{root}/{quote(version, safe='')}", deadline) or {}).get("resources") or ():
            # A name with a slash is a subresource, such as pods/status.
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(group, (version,), entry["name"], kind, entry["namespaced"])
        return None
