"""The objects that policies look up, or take as params, in a real cluster: from a watch where there is one."""

import logging
import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus

import orjson

from webhook.cluster.api import Api, Refused, list_path
from webhook.cluster.discovery import Discovery
from webhook.cluster.informer import Informer
from webhook.cluster.interface import AnswerTooLarge, Forbidden, Readable, ReadFailed, Resource, Selection
from webhook.cluster.inventory import as_policies_see_it, has_secret_data
from webhook.cluster.store import pack
from webhook.paths import Json

log = logging.getLogger("traingate")

_DISCOVERY_SECONDS = 2
# How long a kind that could not be found is left alone. Reviews read it directly meanwhile.
_PAUSE_SECONDS = 10
# What a review may read in place of a copy. A namespace that is too large for the copy must not fill a worker this way.
_MAX_DIRECT_BYTES = 16 * 2**20


class LiveLookups:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.discovery = Discovery(api)
        # Reviews read this while `follow` runs, so it is replaced and never changed.
        self.informers: dict[tuple[Resource, Selection], Informer] = {}
        self._resources: dict[Readable, Resource] = {}
        self._next_discovery: dict[Readable, float] = {}

    def follow(self, wanted: Iterable[Readable]) -> None:
        """Watches these from now on, and no others. It is to be called again and again, as kinds may come later."""
        found = {readable: resource for readable in wanted if (resource := self._resource_of(readable))}
        scopes = {(resource, readable.selection.of(resource)) for readable, resource in found.items()}
        scopes -= {
            (resource, own)
            for resource, own in scopes
            if any(kind == resource and other != own and other.includes(own) for kind, other in scopes)
        }
        informers = {scope: self.informers.get(scope) or self._new_informer(*scope) for scope in scopes}
        for scope in self.informers.keys() - scopes:
            self.informers[scope].stop()
        self._resources, self.informers = found, informers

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

    def _new_informer(self, resource: Resource, selection: Selection) -> Informer:
        only_metadata = has_secret_data(resource)
        informer = Informer(self._api, resource, as_policies_see_it, selection=selection, only_metadata=only_metadata)
        informer.start()
        return informer

    def look_up(self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None) -> list[Json]:
        if selection.name and resource.namespaced and not selection.namespace:
            return []
        informer = self._informer_with(resource, selection) if max_bytes is None else None
        copies = _copies(informer, selection) if informer else None
        if informer and copies is not None and not informer.is_stale:
            return copies
        try:
            found = self._read(resource, selection, deadline, max_bytes)
            return _within_limit(found, resource) if informer else list(found)
        except ReadFailed as error:
            if copies is not None:
                return copies
            if isinstance(error, Refused) and error.status == HTTPStatus.FORBIDDEN:
                remedy = "an administrator can grant list and watch on them (in the chart, with rbac.reads)"
                raise Forbidden(f"traingate may not read {resource.full_name}; {remedy}") from None
            raise

    def _informer_with(self, resource: Resource, selection: Selection) -> Informer | None:
        informers = self.informers.values()
        return next((one for one in informers if one.resource == resource and one.selection.includes(selection)), None)

    def _read(self, resource: Resource, selection: Selection, deadline: float, max_bytes: int | None) -> Iterator[Json]:
        """One object is listed as well, so that the rights which a watch needs are all that is needed."""
        path = list_path(resource, resource.versions[0], selection)
        pages: Iterable[Json]
        if max_bytes is None:
            pages = self._api.pages(path, deadline, has_secret_data(resource))
        else:
            pages = [self._api.call("GET", path, deadline, max_bytes=max_bytes)]
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        return (as_policies_see_it(item | identity) for page in pages for item in page["items"] or ())


def _copies(informer: Informer, selection: Selection) -> list[Json] | None:
    """None if the informer cannot say."""
    if not informer.is_visible:
        return None
    if not selection.name:
        return informer.store.items(selection.namespace)
    # What the informer lacks is read directly, since an object and the job that needs it often arrive together.
    copy = informer.get(selection.namespace, selection.name)
    return None if copy is None else [copy]


def _within_limit(items: Iterable[Json], resource: Resource) -> list[Json]:
    """They stay serialised until they are known to fit, since they take many times the memory once parsed."""
    packed, size = [], 0
    for item in items:
        packed.append(pack(item))
        if (size := size + len(packed[-1])) > _MAX_DIRECT_BYTES:
            problem = f"the {resource.plural} that it asks for come to over {_MAX_DIRECT_BYTES >> 20} MiB"
            raise AnswerTooLarge(f"{problem}; delete some, or have the policy name those that it needs")
    return [orjson.loads(item) for item in packed]
