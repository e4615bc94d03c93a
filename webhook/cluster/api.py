"""Calls to an API server. Objects stay plain JSON."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

import orjson
import urllib3

from webhook import __version__
from webhook.cluster.credentials import Credentials
from webhook.cluster.interface import AnswerTooLarge, ReadFailed, Resource
from webhook.cluster.kubeconfig import NoCredentials
from webhook.cluster.logins import Login
from webhook.paths import Json, lookup

# A page is parsed whole, and a process keeps the memory that its largest page took.
_PAGE_SIZE = 50
# An API server answers so when it is busy, or is still filling its cache of a kind that nobody had asked for.
TOO_MANY_REQUESTS = 429
_UNAUTHORIZED = 401
_MAX_PAUSE = 2
_MAX_RETRY_AFTER = 300
_JSON = "application/json"
# There is no fallback on whole objects: an API server that cannot leave a Secret's data out must refuse.
_METADATA = f"{_JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_METADATA_LIST = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Refused(ReadFailed):
    """The API server answered with an error."""

    def __init__(
        self, message: str, status: int, retry_after: object = None, reason: str = "", continue_token: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        # The server's own words.
        self.reason = reason
        # With this, a list that has expired can go on.
        self.continue_token = continue_token
        # For how many seconds the server asks to be left alone.
        self.retry_after = min(float(str(retry_after)), _MAX_RETRY_AFTER) if str(retry_after).isdecimal() else 0

    @property
    def is_about_rights(self) -> bool:
        return self.status in (401, 403)


class TimedOut(ReadFailed):
    """The API server was silent for too long, or had not finished by the deadline."""


def path_of(resource: Resource, version: str, namespace: str = "", name: str = "") -> str:
    root = f"/apis/{resource.group}/{version}" if resource.group else f"/api/{version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and resource.namespaced else ""
    return f"{root}{scope}/{resource.plural}" + (f"/{quote(name, safe='')}" if name else "")


class Api:
    """Every call ends by its `deadline`, a reading of time.monotonic, and raises ReadFailed if it has no answer."""

    def __init__(
        self,
        credentials: Credentials,
        waiting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
        max_silence: float = math.inf,
    ) -> None:
        # This goes around each wait for the API server, so that a server can let another review run meanwhile.
        self.waiting = waiting
        self._credentials = credentials
        # In seconds. It holds for the headers and for each part of the body, however far off the deadline is.
        self._max_silence = max_silence
        # A pool's connections have all shown the same client certificate, so a renewed one gets a new pool.
        self._pool_for = functools.lru_cache(maxsize=1)(credentials.new_pool)
        self._failures: list[ReadFailed] | None = None

    @contextlib.contextmanager
    def noting_failures(self) -> Iterator[list[ReadFailed]]:
        """Gives a list of the calls that fail in the block, whoever catches the error. It is for a single thread."""
        self._failures = []
        try:
            yield self._failures
        finally:
            self._failures = None

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, deadline: float, body: Any = None, content_type: str = _JSON, accept: str = _JSON
    ) -> Iterator[Any]:
        what = f"{method} {path.partition('?')[0]}"
        login = Login()
        try:
            login = self._credentials.login.current(deadline)
            headers = self._credentials.headers(login)
            headers.update({"Accept": accept, "Content-Type": content_type, "User-Agent": f"traingate/{__version__}"})
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            response = self._pool_for(login.certificate).request(
                method,
                self._credentials.server + path,
                body=None if body is None else orjson.dumps(body),
                headers=headers,
                timeout=urllib3.Timeout(total=left, connect=min(left, 5), read=min(left, self._max_silence)),
                retries=False,
                preload_content=False,
            )
            try:
                if response.status == _UNAUTHORIZED:
                    self._credentials.login.note_rejection(login)
                if response.status >= 300:
                    message, token = _status(response)
                    reason = login.hidden_in(message)[:2000]
                    retry_after = response.headers.get("Retry-After")
                    raise Refused(
                        f"the API server refused {what}: {reason[:400]}", response.status, retry_after, reason, token
                    )
                yield response
            except BaseException:
                # What is left of the body must not be taken for the next answer.
                response.close()
                raise
            finally:
                response.release_conn()
        except NoCredentials as error:
            raise ReadFailed(f"there are no credentials for {what}: {error}") from None
        except (urllib3.exceptions.HTTPError, OSError, orjson.JSONDecodeError) as error:
            problem = login.hidden_in(str(error))
            if "timed out" in problem.lower():
                raise TimedOut(f"the API server did not answer {what}: it timed out") from None
            raise ReadFailed(f"the API server did not answer {what}: {problem.rpartition('): ')[2][:200]}") from None

    def call(
        self, method: str, path: str, deadline: float, body: Any = None, content_type: str = _JSON, accept: str = _JSON
    ) -> Json:
        try:
            return self._call_patiently(method, path, deadline, body, content_type, accept)
        except ReadFailed as error:
            if self._failures is not None:
                self._failures.append(error)
            raise

    def _call_patiently(
        self, method: str, path: str, deadline: float, body: Any, content_type: str, accept: str
    ) -> Json:
        pause = 0.05
        with self.waiting():
            while True:
                try:
                    return self._call_once(method, path, deadline, body, content_type, accept)
                except Refused as error:
                    if error.status != TOO_MANY_REQUESTS or time.monotonic() + pause > deadline:
                        raise
                    # A review has only seconds, and cannot always wait for as long as the server would like.
                    asked = min(error.retry_after, (deadline - time.monotonic()) / 4)
                time.sleep(max(pause, asked))
                pause = min(2 * pause, _MAX_PAUSE)

    def _call_once(self, method: str, path: str, deadline: float, body: Any, content_type: str, accept: str) -> Json:
        with self._open(method, path, deadline, body, content_type, accept) as response:
            return _body(response, deadline)

    def get_at_most(self, path: str, deadline: float, max_bytes: int) -> Json:
        """One call, which is given up as soon as its answer is too long."""
        with self.waiting(), self._open("GET", path, deadline) as response:
            return _body(response, deadline, max_bytes)

    def get(self, path: str, deadline: float, accept: str = _JSON) -> Json | None:
        """None if the object, or its whole kind, does not exist."""
        try:
            return self.call("GET", path, deadline, accept=accept)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def pages(
        self,
        path: str,
        deadline: float,
        size: int = _PAGE_SIZE,
        only_metadata: bool = False,
        selector: str = "",
        fields: str = "",
    ) -> Iterator[Json]:
        """The pages of a list. There are none if the kind is not installed."""
        query = {key: value for key, value in (("labelSelector", selector), ("fieldSelector", fields)) if value}
        accept = _METADATA_LIST if only_metadata else _JSON
        while page := self.get(f"{path}?{urlencode(query | {'limit': size})}", deadline, accept):
            # The items of a built-in kind's list come without their kind.
            identity = {"apiVersion": page.get("apiVersion"), "kind": str(page.get("kind")).removesuffix("List")}
            yield page | {"items": [identity | item for item in page.get("items") or ()]}
            if not (token := page["metadata"].get("continue")):
                return
            query |= {"continue": token}

    def watch(self, path: str, version: str, seconds: int) -> Iterator[Json]:
        """Events after `version`, until the server ends the watch."""
        return self._events(path, version, seconds, _JSON)

    def watch_metadata(self, path: str, version: str, seconds: int) -> Iterator[Json]:
        return self._events(path, version, seconds, _METADATA)

    def _events(self, path: str, version: str, seconds: int, accept: str) -> Iterator[Json]:
        query = urlencode(
            {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        )
        with self._open("GET", f"{path}?{query}", time.monotonic() + seconds + 15, accept=accept) as response:
            pending = b""
            while chunk := response.read1(1 << 16):
                *lines, pending = (pending + chunk).split(b"\n")
                yield from map(orjson.loads, filter(None, lines))


def _body(response: Any, deadline: float, max_bytes: int | None = None) -> Json:
    body = bytearray()
    while chunk := response.read1(1 << 16):
        body += chunk
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        if max_bytes is not None and len(body) > max_bytes:
            raise AnswerTooLarge
    answer: Json = orjson.loads(body)
    return answer


def _status(response: Any) -> tuple[str, str]:
    """The message of an error, and its token for continuing a list."""
    try:
        status = orjson.loads(response.read(1 << 16))
        return str(status["message"]), str(lookup(status, ("metadata", "continue")) or "")
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return f"HTTP {response.status}", ""
