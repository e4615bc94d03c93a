"""The objects that policies look up, or take as params, in a real cluster: from a watch where there is one."""

import logging
import time
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import urlencode

from webhook.cluster.api import Api, Refused, path_of
from webhook.cluster.discovery import Discovery
from webhook.cluster.interface import Forbidden, Readable, ReadFailed, Resource
from webhook.cluster.mirror import Mirror
from webhook.cluster.trimming import as_policies_see_it, has_secret_data, page_size
from webhook.paths import Json

log = logging.getLogger("traingate")

_DISCOVERY_SECONDS = 2
# How long a kind that could not be found is left alone. Reviews read it directly meanwhile.
_PAUSE_SECONDS = 10
# These would otherwise end a value in a field selector.
_ESCAPES = str.maketrans({character: "\\" + character for character in "\\,="})


class LiveLookups:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.discovery = Discovery(api)
        # By resource and namespace. Reviews read this while `follow` runs, so it is replaced and never changed.
        self._mirrors: dict[tuple[Resource, str], Mirror] = {}
        self._resources: dict[Readable, Resource] = {}
        self._next_discovery: dict[Readable, float] = {}

    def follow(self, wanted: Iterable[Readable]) -> None:
        """Watches these from now on, and no others. It is to be called again and again, as kinds may come later."""
        found = {readable: resource for readable in wanted if (resource := self._resource_of(readable))}
        scopes = {(resource, readable.namespace if resource.namespaced else "") for readable, resource in found.items()}
        scopes = {
            (resource, namespace) for resource, namespace in scopes if not namespace or (resource, "") not in scopes
        }
        mirrors = {scope: self._mirrors.get(scope) or self._new_mirror(*scope) for scope in scopes}
        for scope in self._mirrors.keys() - scopes:
            self._mirrors[scope].stop()
        self._resources, self._mirrors = found, mirrors

    def _resource_of(self, readable: Readable) -> Resource | None:
        if readable in self._resources:
            return self._resources[readable]
        if time.monotonic() < self._next_discovery.get(readable, 0):
            return None
        self._next_discovery[readable] = time.monotonic() + _PAUSE_SECONDS
        try:
            return self.discovery.resource_of(
                readable.api_version, readable.kind, time.monotonic() + _DISCOVERY_SECONDS
            )
        except ReadFailed as error:
            log.debug("cannot watch %s yet: %s", readable.kind, error)
            return None

    def _new_mirror(self, resource: Resource, namespace: str) -> Mirror:
        mirror = Mirror(
            self._api, resource, as_policies_see_it, True, namespace=namespace, only_metadata=has_secret_data(resource)
        )
        mirror.start()
        return mirror

    def look_up(
        self, resource: Resource, namespace: str, name: str, deadline: float, max_bytes: int | None
    ) -> list[Json]:
        if name and resource.namespaced and not namespace:
            return []
        mirror = self._mirrors.get((resource, "")) or self._mirrors.get((resource, namespace))
        if mirror is not None and mirror.is_visible and max_bytes is None:
            if not name:
                return mirror.store.items(namespace)
            # What the mirror lacks is read directly, since an object and the job that needs it often arrive together.
            if (copy := mirror.get(namespace, name)) is not None:
                return [copy]
        try:
            found = self._list(resource, namespace, name, deadline, max_bytes)
        except Refused as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            remedy = "an administrator can grant list and watch on them (in the chart, with rbac.reads)"
            raise Forbidden(f"traingate may not read {resource.full_name}; {remedy}") from None
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [as_policies_see_it(item | identity) for item in found]

    def _list(
        self, resource: Resource, namespace: str, name: str, deadline: float, max_bytes: int | None
    ) -> list[Json]:
        """One object is listed as well, so that the rights which a watch needs are all that is needed."""
        path = path_of(resource, resource.versions[0], namespace)
        fields = f"metadata.name={name.translate(_ESCAPES)}" if name else ""
        if max_bytes is not None:
            return (
                self._api.get_at_most(f"{path}?{urlencode({'fieldSelector': fields})}", deadline, max_bytes)["items"]
                or []
            )
        pages = self._api.pages(path, deadline, page_size(resource), has_secret_data(resource), fields=fields)
        return [item for page in pages for item in page["items"]]
