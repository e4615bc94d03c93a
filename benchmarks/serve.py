"""Reviews per second over TLS, beside `opa run --server`."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import everything
from benchmarks.load import apply_load
from benchmarks.measuring import DATA, ON_SERVER_CORE, Row, expect, in_turns, review
from sandbox import binaries
from sandbox.client import Client
from sandbox.processes import LOOPBACK, Process, free_port
from sandbox.server import TRAINGATE, Server
from webhook.paths import Json, with_value

# Short turns keep a drift in the machine's speed from favouring either side.
_SECONDS, _ROUNDS = 2, 13
_CONTAINER = ("spec", "replicatedJobs", 0, "template", "spec", "template", "spec", "containers", 0)
_SECRET = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "mlrun-auth-secrets.x", "key": "k"}}}]


def faulty_reviews() -> dict[str, Json]:
    """One for each of the four rules, which breaks only that."""
    new, changed = review("CREATE"), review("UPDATE")
    return {
        "ttl": with_value(new, ("request", "object", "spec", "ttlSecondsAfterFinished"), 5),
        "secret": with_value(new, ("request", "object", *_CONTAINER, "env"), _SECRET),
        "immutable": with_value(changed, ("request", "object", *_CONTAINER, "image"), "other"),
        "name": with_value(new, ("request", "object", "metadata", "name"), "n" * 60),
    }


def _with_differing_templates(sent: Json) -> Json:
    """The sample's replicated jobs share one template, whose fields traingate checks only once."""
    for job in sent["request"]["object"]["spec"]["replicatedJobs"]:
        job["template"]["spec"]["template"]["spec"]["containers"][0]["command"].append(job["name"])
    return sent


@contextlib.contextmanager
def _running(name: str, command: list[object], port: int, beside: Server) -> Iterator[int]:
    process = Process([*ON_SERVER_CORE, *command], beside.folder / f"{name}.log")
    try:
        process.wait_until(lambda: Client(LOOPBACK, port, beside.context).call("GET", "/health"), f"{name} was ready")
        yield port
    finally:
        process.stop()


def _opa(beside: Server) -> contextlib.AbstractContextManager[int]:
    port, tls = free_port(), beside.tls
    flags = [f"--addr={LOOPBACK}:{port}", f"--tls-cert-file={tls}/tls.crt", f"--tls-private-key-file={tls}/tls.key"]
    # Its default of a log line for each request would be held against it, since traingate logs no plain admission.
    flags += ["--log-level=error", "--skip-version-check"]
    return _running("OPA", [binaries.find("opa"), "run", "--server", *flags, DATA / "rules.rego"], port, beside)


def _bare_flask(beside: Server) -> contextlib.AbstractContextManager[int]:
    port, tls = free_port(), beside.tls
    flags = [f"--bind={LOOPBACK}:{port}", f"--certfile={tls}/tls.crt", f"--keyfile={tls}/tls.key"]
    flags += ["--threads=16", "--no-control-socket", f"--chdir={DATA.parent}"]
    return _running("gunicorn", [sys.executable, "-m", "gunicorn", *flags, "bare_flask:app"], port, beside)


def run(folder: Path) -> Iterator[Row]:
    pinned = (*ON_SERVER_CORE, *TRAINGATE)
    with (
        Server(folder, "--no-cluster", "--no-builtin", f"--policies={DATA}/rules.yaml", command=pinned) as four,
        Server(folder, "--no-cluster", command=pinned) as builtin,
        Server(folder, "--no-cluster", everything.PACK, command=pinned) as pack,
        _opa(four) as opa,
        _bare_flask(four) as bare,
    ):
        for rule, faulty in faulty_reviews().items():
            for port, path in ((four.port, "/validate"), (opa, "/"), (builtin.port, "/validate")):
                allowed = Client(LOOPBACK, port, four.context).call("POST", path, faulty).json()["response"]["allowed"]
                # The built-in policies only warn of a short TTL.
                expect(allowed is (port == builtin.port and rule == "ttl"), f"another verdict on rule {rule}")
        for measure, port, sent, target in (
            ("Flask and gunicorn with no rules", bare, review("UPDATE"), 0),
            ("four rules", four.port, review("UPDATE"), 1.7),
            ("built-in policies on a CREATE", builtin.port, review("CREATE"), 0.6),
            ("the same with the whole pack", pack.port, review("CREATE"), 0.6),
            ("built-in policies, no two templates alike", builtin.port, _with_differing_templates(review("CREATE")), 0),
        ):
            load = functools.partial(apply_load, folder, review=sent, seconds=_SECONDS)
            turns = [functools.partial(load, port, "/validate?timeout=5s"), functools.partial(load, opa, "/")]
            loads = in_turns(turns, _ROUNDS)
            ours, theirs = (median(one.per_second for one in own) for own in loads)
            result = f"{ours:,.0f}/s, OPA {theirs:,.0f}/s, {ours / theirs:.2f}x"
            yield Row(measure, result, f"at least {target}x" if target else "", ours / theirs >= target)
            ours, theirs = (median(one.p99_ms for one in own) for own in loads)
            goal = "no worse" if port == four.port else ""
            yield Row(f"{measure}, p99", f"{ours:.1f} ms, OPA {theirs:.1f} ms", goal, ours <= theirs)
        load = functools.partial(
            apply_load, folder, path="/mutate?timeout=5s", review=review("CREATE"), seconds=_SECONDS
        )
        loads = in_turns([functools.partial(load, builtin.port), functools.partial(load, pack.port)], _ROUNDS)
        plain, packed = (median(one.per_second for one in own) for own in loads)
        yield Row("built-in policies, /mutate", f"{plain:,.0f}/s")
        result = f"{packed:,.0f}/s, {plain / packed:.2f}x as long"
        yield Row("the same with the whole pack", result, "at most 4x", plain / packed <= 4)
