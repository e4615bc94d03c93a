"""A dry-run create through a real API server: bare, with the four rules as its own policy, and through traingate."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from benchmarks import everything
from benchmarks.measuring import DATA, Row, expect, review
from benchmarks.serve import faulty_reviews
from sandbox.cluster import Cluster
from sandbox.processes import wait_for
from sandbox.server import Server, unregister
from webhook.paths import Json

_PATH = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/ml/jobsets?dryRun=All"
_CALLS, _ROUNDS = 400, 3
_MOST_TIMES_BARE = 1.4


def _native_policy() -> list[Json]:
    rules = yaml.safe_load((DATA / "rules.yaml").read_text())["spec"]["validations"]
    match = {"apiGroups": ["jobset.x-k8s.io"], "apiVersions": ["*"], "resources": ["jobsets"], "operations": ["*"]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [match]},
            "validations": [{"expression": rule["expression"]} for rule in rules],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": "bench", "validationActions": ["Deny"]},
    }
    identity = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "bench"}}
    return [identity | {"kind": kind, "spec": spec} for kind, spec in specs.items()]


def _latencies(cluster: Cluster, enforces: bool) -> list[float]:
    faulty, sound = faulty_reviews()["secret"]["request"]["object"], json.dumps(review()["request"]["object"]).encode()
    wait_for(lambda: (cluster.call("POST", _PATH, faulty).status != 201) == enforces, "the set-up to take effect")
    client, headers = cluster.connect()
    latencies = []
    with contextlib.closing(client):
        for _ in range(20 + _CALLS):
            started = time.perf_counter()
            expect(client.call("POST", _PATH, sound, headers).status == 201, "the JobSet to be admitted")
            latencies.append(1000 * (time.perf_counter() - started))
    return latencies[20:]


def run(folder: Path) -> Iterator[Row]:
    with contextlib.ExitStack() as running:
        cluster = running.enter_context(Cluster(folder))
        cluster.kubectl("create", "namespace", "ml")
        everything.install(cluster, ["ml"])

        def native() -> list[float]:
            cluster.kubectl("apply", given=_native_policy())
            latencies = _latencies(cluster, True)
            cluster.kubectl("delete", given=_native_policy())
            return latencies

        def webhook(*flags: str) -> Callable[[], list[float]]:
            def measure() -> list[float]:
                with Server(folder, f"--kubeconfig={cluster.kubeconfig}", *flags) as server:
                    server.register(cluster)
                    latencies = _latencies(cluster, True)
                    unregister(cluster)
                    return latencies

            return measure

        # Each set-up starts only once the last one has stopped denying.
        setups = {
            "ValidatingAdmissionPolicy, four rules": native,
            "both webhooks, four rules": webhook("--no-builtin", f"--policies={DATA}/rules.yaml"),
            "both webhooks, built-in policies": webhook(),
            "both webhooks, everything on": webhook(*everything.FLAGS),
        }
        samples: dict[str, list[float]] = {name: [] for name in ("no webhook", *setups)}
        for _ in range(_ROUNDS):
            for name, measure in setups.items():
                samples[name] += measure()
                samples["no webhook"] += _latencies(cluster, False)
        bare = statistics.median(samples["no webhook"])
        for name, latencies in samples.items():
            percentiles = statistics.quantiles(latencies, n=100)
            times = percentiles[49] / bare
            result = f"p50 {percentiles[49]:.1f} ms ({times:.2f}x), p99 {percentiles[98]:.1f} ms"
            target = f"at most {_MOST_TIMES_BARE}x" if name.startswith("both webhooks") else ""
            yield Row(name, result, target, times <= _MOST_TIMES_BARE)
