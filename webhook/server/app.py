"""The HTTP routes."""

import functools
import io
import re
from collections.abc import Callable, Iterable
from typing import Any

import flask
from werkzeug.exceptions import HTTPException

from webhook.cel import EvalError
from webhook.cel.times import SECOND, Duration
from webhook.server.admission import BadReview
from webhook.server.exchange import Application, Environ
from webhook.server.metrics import CONTENT_TYPE, Metrics
from webhook.server.reviewing import Reviewer

# The API server takes objects of up to 3 MiB, and the review of an update holds two.
MAX_BODY = 7 * 2**20
# The API server's default and its maximum.
_DEFAULT_TIMEOUT, _MAX_TIMEOUT = 10.0, 30.0
_PHASES = {"/mutate": "mutate", "/validate": "validate"}


@functools.lru_cache(maxsize=64)
def _timeout(query: str) -> float:
    """The seconds in `?timeout=5s`."""
    match = re.search(r"(?:^|&)timeout=([^&]{1,30})", query)
    try:
        seconds = Duration.parse(match[1]).nanos / SECOND if match else 0
    except EvalError:
        seconds = 0
    return min(seconds, _MAX_TIMEOUT) if seconds > 0 else _DEFAULT_TIMEOUT


def create_app(
    reviewer: Reviewer,
    metrics: Metrics,
    why_not_ready: Callable[[], str | None],
    why_untrusted: Callable[[Any], str | None],
) -> Application:
    """`why_untrusted` takes the client's socket."""
    app = flask.Flask("traingate", static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY

    def text(body: str, status: int = 200) -> flask.Response:
        return flask.Response(f"{body}\n", status, mimetype="text/plain")

    @app.post("/<any(mutate, validate):phase>")
    def review(phase: str) -> flask.Response:
        environ = flask.request.environ
        if reason := why_untrusted(environ.get("gunicorn.socket")):
            flask.abort(403, reason)
        try:
            answer = reviewer.review(phase, flask.request.get_data(), _timeout(environ["QUERY_STRING"]))
        except BadReview as error:
            flask.abort(400, str(error))
        return flask.Response(answer, mimetype="application/json")

    @app.get("/healthz")
    def health() -> flask.Response:
        return text("ok")

    @app.get("/readyz")
    def readiness() -> flask.Response:
        reason = why_not_ready()
        return text(reason, 503) if reason else text("ok")

    @app.get("/metrics")
    def exposition() -> flask.Response:
        return flask.Response(metrics.render(), content_type=CONTENT_TYPE)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> flask.Response:
        metrics.count_refusal(error.code or 400)
        too_large = f"a review may have at most {MAX_BODY >> 20} MiB"
        return text(too_large if error.code == 413 else str(error.description), error.code or 400)

    def shortcut(environ: Environ, start_response: Any) -> Iterable[bytes]:
        """Flask's request context costs as much as a review, so a sound one is answered before it is set up."""
        phase, body = _PHASES.get(environ["PATH_INFO"]), environ["wsgi.input"]
        # Only `exchange` gives the body of a POST already read.
        if phase and type(body) is io.BytesIO and not why_untrusted(environ["gunicorn.socket"]):
            try:
                answer = reviewer.review(phase, body.getvalue(), _timeout(environ["QUERY_STRING"]))
            except BadReview:
                return app(environ, start_response)
            start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(answer)))])
            return (answer,)
        return app(environ, start_response)

    return shortcut
