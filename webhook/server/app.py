"""The HTTP routes."""

import functools
import re
from collections.abc import Callable
from typing import Any

import flask
from werkzeug.exceptions import HTTPException

from webhook.cel import EvalError
from webhook.cel.times import SECOND, Duration
from webhook.server.admission import BadReview
from webhook.server.metrics import CONTENT_TYPE, Metrics
from webhook.server.reviewing import Reviewer

# The API server takes objects of up to 3 MiB, and the review of an update holds two.
MAX_BODY = 7 * 2**20
# The API server's default and its maximum.
_DEFAULT_TIMEOUT, _MAX_TIMEOUT = 10.0, 30.0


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
) -> flask.Flask:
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

    return app
