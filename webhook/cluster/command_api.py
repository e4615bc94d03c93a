"""How long a command waits for an API server: for as long as it goes on answering, and not much longer."""

import time
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlencode

from webhook.cluster.api import Api, Refused, TimedOut
from webhook.cluster.credentials import Credentials
from webhook.cluster.interface import Frozen
from webhook.paths import Json

# With the time that a command takes to start, this stays within half a minute.
SILENCE_SECONDS = 20
# An API server itself gives up on a request after this long. Each page of a list is a request of its own.
REQUEST_SECONDS = 60
_JSON = "application/json"


class CommandApi(Api):
    """A command has no deadline, so each call has limits of its own. The first call to pass them raises Frozen."""

    def __init__(self, credentials: Credentials) -> None:
        super().__init__(credentials, max_silence=SILENCE_SECONDS)

    def call(
        self, method: str, path: str, deadline: float, body: Any = None, content_type: str = _JSON, accept: str = _JSON
    ) -> Json:
        try:
            return super().call(method, path, _for_one_request(deadline), body, content_type, accept)
        except TimedOut as error:
            raise _frozen(error, path) from None

    def get_at_most(self, path: str, deadline: float, max_bytes: int) -> Json:
        try:
            return super().get_at_most(path, _for_one_request(deadline), max_bytes)
        except TimedOut as error:
            raise _frozen(error, path) from None

    def get(self, path: str, deadline: float, accept: str = _JSON) -> Json | None:
        """A list expires after about five minutes. It then goes on from where it was, with the objects as they are."""
        try:
            return super().get(path, deadline, accept)
        except Refused as error:
            if error.status != HTTPStatus.GONE or not error.continue_token:
                raise
            collection, _, query = path.partition("?")
            renewed = dict(parse_qsl(query)) | {"continue": error.continue_token}
            return super().get(f"{collection}?{urlencode(renewed)}", deadline, accept)


def _for_one_request(deadline: float) -> float:
    return min(deadline, time.monotonic() + REQUEST_SECONDS)


def _frozen(error: TimedOut, path: str) -> Frozen:
    remedy = "see whether `kubectl get --raw /readyz` gets an answer"
    if "?dryRun=" in path:
        remedy += ", and if so, which admission webhook is slow"
    return Frozen(f"{error}; {remedy}")
