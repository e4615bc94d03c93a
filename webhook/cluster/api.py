"""Calls to an API server, and how long a command waits for them. Objects stay plain JSON."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode

import orjson
import urllib3

from webhook import __version__
from webhook.cluster.interface import AnswerTooLarge, Frozen, ReadFailed, Resource, Selection
from webhook.cluster.kubeconfig import NoCredentials
from webhook.paths import Json, lookup

if TYPE_CHECKING:
    from webhook.cluster.credentials import Credentials

# A page is parsed whole, and a process keeps the memory that its largest page took. One object can have a megabyte, so
# a page that has too many bytes is asked for again with fewer objects.
_PAGE_OBJECTS, _PAGE_BYTES = 50, 2**20
# These would otherwise end a value in a field selector.
_ESCAPES = str.maketrans({character: "\\" + character for character in "\\,="})
# An API server answers so when it is busy, or is still filling its cache of a kind that nobody had asked for.
TOO_MANY_REQUESTS = 429
_UNAUTHORIZED = 401
_MAX_PAUSE = 2
# A socket takes no endless timeout. This is longer than any watch lasts.
_MAX_SILENCE = 3600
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

    @property
    def leaves_a_gap(self) -> bool:
        """What does not exist is an answer, and what an account may not read is its administrator's choice."""
        return self.status not in (403, 404) and not self.continue_token


class TimedOut(ReadFailed):
    """The API server was silent for too long, or had not finished by the deadline."""


def path_of(resource: Resource, version: str, namespace: str = "", name: str = "") -> str:
    root = f"/apis/{resource.group}/{version}" if resource.group else f"/api/{version}"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and resource.namespaced else ""
    return f"{root}{scope}/{resource.plural}" + (f"/{quote(name, safe='')}" if name else "")


def list_path(resource: Resource, version: str, selection: Selection) -> str:
    """Where the selected objects are listed and watched."""
    by_name = selection.name and f"metadata.name={selection.name.translate(_ESCAPES)}"
    query = {"fieldSelector": by_name, "labelSelector": selection.labels}
    return _with_query(path_of(resource, version, selection.namespace), query)


def _with_query(path: str, query: Mapping[str, object]) -> str:
    """Leaves out the parameters that are empty."""
    encoded = urlencode({key: value for key, value in query.items() if value})
    return f"{path}{'&' if '?' in path else '?'}{encoded}" if encoded else path


class Api:
    """Every call ends by its `deadline`, a reading of time.monotonic, and raises ReadFailed if it has no answer."""

    def __init__(
        self,
        credentials: "Credentials",
        waiting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
        max_silence: float = _MAX_SILENCE,
    ) -> None:
        # This goes around each wait for the API server, so that a server can let another review run meanwhile.
        self.waiting = waiting
        self._credentials = credentials
        # In seconds. It holds for the headers and for each part of the body, however far off the deadline is.
        self._max_silence = max_silence
        # A pool's connections have all shown the same client certificate, so each new login gets a new pool.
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
        try:
            login = self._credentials.login(deadline)
        except NoCredentials as error:
            raise ReadFailed(f"there are no credentials for {what}: {error}") from None
        headers = self._credentials.headers(login)
        try:
            headers.update({"Accept": accept, "Content-Type": content_type, "User-Agent": f"traingate/{__version__}"})
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            response = self._pool_for(login).request(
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
                    self._credentials.note_rejection(login)
                if response.status >= 300:
                    message, token = _status(response)
                    reason = _without_token(message, headers)[:2000]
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
        except (urllib3.exceptions.HTTPError, OSError, orjson.JSONDecodeError) as error:
            if _is_timeout(error):
                raise TimedOut(f"the API server did not answer {what}: it timed out") from None
            problem = _without_token(str(error), headers)
            raise ReadFailed(f"the API server did not answer {what}: {problem.rpartition('): ')[2][:200]}") from None

    def call(
        self,
        method: str,
        path: str,
        deadline: float,
        body: Any = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        max_bytes: int | None = None,
    ) -> Json:
        """Raises AnswerTooLarge as soon as the answer is longer than `max_bytes`."""

        def call_once() -> Json:
            with self._open(method, path, deadline, body, content_type, accept) as response:
                return _body(response, deadline, max_bytes)

        try:
            with self.waiting():
                return _patiently(call_once, deadline)
        except ReadFailed as error:
            if self._failures is not None:
                self._failures.append(error)
            raise

    def get(self, path: str, deadline: float, accept: str = _JSON, max_bytes: int | None = None) -> Json | None:
        """None if the object, or its whole kind, does not exist."""
        try:
            return self.call("GET", path, deadline, accept=accept, max_bytes=max_bytes)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def pages(self, path: str, deadline: float, only_metadata: bool = False) -> Iterator[Json]:
        """The pages of a list. There are none if the kind is not installed."""
        accept = _METADATA_LIST if only_metadata else _JSON
        limit, token = _PAGE_OBJECTS, ""
        while True:
            address = _with_query(path, {"limit": limit, "continue": token})
            try:
                page = self.get(address, deadline, accept, _PAGE_BYTES if limit > 1 else None)
            except AnswerTooLarge:
                limit = max(limit // 8, 1)
                continue
            if page is None and token:
                raise ReadFailed(f"the API server stopped serving {path.partition('?')[0]} in the middle of the list")
            if page is None:
                return
            # The items of a built-in kind's list come without their kind.
            identity = {"apiVersion": page.get("apiVersion"), "kind": str(page.get("kind")).removesuffix("List")}
            yield page | {"items": [identity | item for item in page.get("items") or ()]}
            if not (token := page["metadata"].get("continue")):
                return
            if limit < _PAGE_OBJECTS and len(orjson.dumps(page)) < _PAGE_BYTES // 4:
                limit = min(2 * limit, _PAGE_OBJECTS)

    def watch(self, path: str, version: str, seconds: int, only_metadata: bool = False) -> Iterator[Json]:
        """Events after `version`, until the server ends the watch."""
        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        accept, deadline = _METADATA if only_metadata else _JSON, time.monotonic() + seconds + 15
        with self._open("GET", _with_query(path, query), deadline, accept=accept) as response:
            pending = b""
            while chunk := response.read1(1 << 16):
                *lines, pending = (pending + chunk).split(b"\n")
                yield from map(orjson.loads, filter(None, lines))


def _is_timeout(error: BaseException) -> bool:
    # For the sake of old programs, urllib3 makes a refused connection a subclass of its TimeoutError.
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return False
    if isinstance(error, TimeoutError | urllib3.exceptions.TimeoutError):
        return True
    # A ProxyError or a ProtocolError has the error that caused it among its arguments.
    return any(_is_timeout(cause) for cause in error.args if isinstance(cause, BaseException))


def _without_token(text: str, headers: Mapping[str, str]) -> str:
    """A server or a gateway may quote the token back."""
    token = headers.get("Authorization", "").partition(" ")[2]
    # To replace a placeholder such as "t" would only garble the text.
    return text.replace(token, "[hidden]") if len(token) > 3 else text


def _patiently(call: Callable[[], Json], deadline: float) -> Json:
    """Calls again for as long as the API server says that it is too busy."""
    pause = 0.05
    while True:
        try:
            return call()
        except Refused as error:
            if error.status != TOO_MANY_REQUESTS or time.monotonic() + pause > deadline:
                raise
            # A review has only seconds, and cannot always wait for as long as the server would like.
            asked = min(error.retry_after, (deadline - time.monotonic()) / 4)
        time.sleep(max(pause, asked))
        pause = min(2 * pause, _MAX_PAUSE)


def _body(response: Any, deadline: float, max_bytes: int | None = None) -> Json:
    body = bytearray()
    while chunk := response.read1(1 << 16):
        body += chunk
        if time.monotonic() > deadline:
            raise TimeoutError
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


# With the time that a command takes to start, this stays within half a minute.
SILENCE_SECONDS = 20
# An API server itself gives up on a request after this long. Each page of a list is a request of its own.
REQUEST_SECONDS = 60


class CommandApi(Api):
    """A command has no deadline, so each call has limits of its own. The first call to pass them raises Frozen."""

    def __init__(self, credentials: "Credentials") -> None:
        super().__init__(credentials, max_silence=SILENCE_SECONDS)

    def call(
        self,
        method: str,
        path: str,
        deadline: float,
        body: Any = None,
        content_type: str = _JSON,
        accept: str = _JSON,
        max_bytes: int | None = None,
    ) -> Json:
        deadline = min(deadline, time.monotonic() + REQUEST_SECONDS)
        try:
            return super().call(method, path, deadline, body, content_type, accept, max_bytes)
        except TimedOut as error:
            remedy = "see whether `kubectl get --raw /readyz` gets an answer"
            if "?dryRun=" in path:
                remedy += ", and if so, which admission webhook is slow"
            raise Frozen(f"{error}; {remedy}") from None

    def get(self, path: str, deadline: float, accept: str = _JSON, max_bytes: int | None = None) -> Json | None:
        """A list expires after about five minutes. It then goes on from where it was, with the objects as they are."""
        try:
            return super().get(path, deadline, accept, max_bytes)
        except Refused as error:
            if not error.continue_token:
                raise
            collection, _, query = path.partition("?")
            renewed = dict(parse_qsl(query)) | {"continue": error.continue_token}
            return super().get(f"{collection}?{urlencode(renewed)}", deadline, accept, max_bytes)
