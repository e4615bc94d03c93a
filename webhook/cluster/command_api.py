"""How long a command waits for an API server: for as long as it goes on answering, and not much longer."""

import time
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
