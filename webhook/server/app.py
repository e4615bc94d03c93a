"""The HTTP routes."""

import functools
import urllib.parse
from collections.abc import Callable
from typing import IO, Any

import flask
from gunicorn.http.errors import ParseException
from werkzeug import exceptions

from webhook.cel import EvalError
from webhook.cel.times import SECOND, Duration
from webhook.server.admission import BadReview, uid_at_start_of
from webhook.server.fair_queuing import LARGE, Overloaded
from webhook.server.metrics import CONTENT_TYPE, Metrics
from webhook.server.ping import DIGEST_PATH
from webhook.server.reviewing import Arrival, Caller, Reviewer

# The API server takes objects of up to 3 MiB, and the review of an update holds two.
MAX_BODY = 7 * 2**20
_TOO_LARGE = f"a review may have at most {MAX_BODY >> 20} MiB"
# The API server's default and its maximum.
_DEFAULT_TIMEOUT, _MAX_TIMEOUT = 10.0, 30.0


class _NoRoom(Exception):
    """A large review could not be taken in, and only its uid is known."""

    def __init__(self, uid: str) -> None:
        self.uid = uid


def create_app(
    reviewer: Reviewer,
    metrics: Metrics,
    asked_at: Callable[[], float],
    why_not_ready: Callable[[], str | None],
    why_untrusted: Callable[[], str | None] | None,
) -> flask.Flask:
    """Without `why_untrusted` anyone may ask, and nobody is authenticated."""
    app = flask.Flask("traingate", static_folder=None)

    def review(phase: str) -> flask.Response:
        environ = flask.request.environ
        if why_untrusted and (reason := why_untrusted()):
            raise exceptions.Forbidden(reason)
        caller = Caller(environ.get("REMOTE_ADDR", ""), is_authenticated=why_untrusted is not None)
        try:
            arrival = _receive(environ, reviewer, asked_at())._replace(caller=caller)
        except BadReview as error:
            raise exceptions.BadRequest(str(error)) from None
        except _NoRoom as refused:
            return flask.Response(reviewer.refuse(phase, refused.uid, caller), content_type="application/json")
        return flask.Response(reviewer.review(phase, arrival), content_type="application/json")

    @app.post("/mutate")
    def mutate() -> flask.Response:
        return review("mutate")

    @app.post("/validate")
    def validate() -> flask.Response:
        return review("validate")

    @app.get("/healthz")
    def health() -> flask.Response:
        return _text("ok")

    @app.get("/readyz")
    def readiness() -> flask.Response:
        reason = why_not_ready()
        return _text(reason, 503) if reason else _text("ok")

    @app.get(DIGEST_PATH)
    def digest() -> flask.Response:
        return flask.jsonify(digest=reviewer.digest)

    @app.get("/metrics")
    def exposition() -> flask.Response:
        return flask.Response(metrics.render(), content_type=CONTENT_TYPE)

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> flask.Response:
        response = _text(str(error.description), error.code or 400)
        response.headers.extend([header for header in error.get_headers() if header[0] != "Content-Type"])
        metrics.count_refusal(response.status_code)
        return response

    return app


def _text(body: str, status: int = 200) -> flask.Response:
    return flask.Response(f"{body}\n", status, mimetype="text/plain")


def _receive(environ: dict[str, Any], reviewer: Reviewer, started: float) -> Arrival:
    """Flask's own limit on a body is not used, because it cuts a chunked one short in silence."""
    timeout = _timeout(environ["QUERY_STRING"])
    if int(environ.get("CONTENT_LENGTH") or 0) > MAX_BODY:
        raise exceptions.RequestEntityTooLarge(_TOO_LARGE)
    body = _read(environ["wsgi.input"], LARGE + 1)
    if len(body) <= LARGE:
        return Arrival.of(body, timeout, started)
    try:
        with reviewer.queuing.receiving_large_body(timeout):
            body += _read(environ["wsgi.input"], MAX_BODY + 1 - len(body))
            if len(body) > MAX_BODY:
                raise exceptions.RequestEntityTooLarge(_TOO_LARGE)
            return Arrival.of(body, timeout, started)
    except Overloaded as error:
        if uid := uid_at_start_of(body):
            # The API server reads no answer until it has sent the rest.
            for _ in range(MAX_BODY // LARGE):
                _read(environ["wsgi.input"], LARGE)
            raise _NoRoom(uid) from None
        raise exceptions.ServiceUnavailable(str(error), retry_after=1) from None


def _read(stream: IO[bytes], most: int) -> bytes:
    try:
        return stream.read(most)
    except ParseException:
        raise exceptions.BadRequest("the body is not valid chunked encoding") from None
    except OSError:
        raise exceptions.BadRequest("the body ended early") from None


@functools.lru_cache(maxsize=64)
def _timeout(query: str) -> float:
    """The seconds in `?timeout=5s`."""
    try:
        seconds = Duration.parse(dict(urllib.parse.parse_qsl(query)).get("timeout", "0")).nanos / SECOND
    except EvalError:
        seconds = 0
    return min(seconds, _MAX_TIMEOUT) if seconds > 0 else _DEFAULT_TIMEOUT
