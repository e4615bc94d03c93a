"""Metrics, log lines and audit annotations."""

import json
import re

from sandbox import ROOT
from sandbox.server import Server
from tests.manifests import FORBIDDEN, MODE, POD, TTL, config, jobset, namespaced_policy, policy


def test_one_log_line_for_a_denial_a_warning_or_a_patch_and_none_for_an_admission(server):
    before, name = len(server.log_lines()), 'a\n"b\u2028\x1b'
    secret = {f"{POD}.containers[0].env": [{"name": "TOKEN", "value": "hunter2"}]}
    writes = [("/validate", {}), ("/validate", {TTL: 5}), ("/validate", {TTL: 30}), ("/mutate", {MODE: "allow"})]
    uids = [server.review(path, jobset(secret | changes))["uid"] for path, changes in writes]
    server.review("/validate", jobset(secret, name))
    *lines, odd = server.log_lines()[before:]
    assert [line["message"] for line in lines] == ["denied", "warned", "patched"]
    assert [(line["uid"], line["user"]) for line in lines] == [(uid, "alice") for uid in uids[1:]]
    assert odd["name"] == name
    assert "hunter2" not in server.process.log.read_text()


def test_metrics_count_and_take_no_label_from_a_request(server):
    labels = {"phase": "validate", "kind": "JobSet", "operation": "CREATE", "verdict": "denied"}

    def counts():
        return server.metric("reviews_total", **labels), server.metric("findings_total", policy="ttl", action="Deny")

    before = counts()
    server.review("/validate", jobset({TTL: 5}))
    assert counts() == (before[0] + 1, before[1] + 1)
    server.review("/validate", jobset({"kind": "Invented"}))
    server.review("/mutate", jobset({MODE: "allow"}))
    server.call("GET", "/invented")
    text = server.call("GET", "/metrics").body.decode()
    assert "nvented" not in text
    documented = set(re.findall(r"traingate_\w+", (ROOT / "docs/reference/metrics.md").read_text()))
    needing_a_cluster = (
        "events_total",
        "cache_confirmed_timestamp_seconds",
        "cache_namespaces_over_budget",
        "cache_stale",
        "inventory_visible",
    )
    assert documented == {*re.findall(r"# TYPE (\w+)", text), *(f"traingate_{name}" for name in needing_a_cluster)}


def test_a_namespaces_own_policies_count_as_one(tmp_path, write):
    rule = {"name": "no", "expression": "false", "action": "Warn", "message": "noted"}
    file = write("own.yaml", *(namespaced_policy(name, validations=[rule]) for name in ("first", "second")))
    with Server(tmp_path, f"--policies={file}") as server:
        server.review("/validate", jobset())
        assert server.metric("findings_total", policy="default:*", action="Warn") == 2


def test_audit_findings_and_used_exceptions_go_to_the_audit_log(tmp_path, write):
    rule = {"name": "no", "expression": "false", "action": "Audit", "message": "noted"}
    exception = {"policy": "forbidden-secrets", "namespace": "default", "reason": "migration"}
    flags = (
        "-p",
        write("p.yaml", policy(validations=[rule])),
        "-c",
        write("c.yaml", config({"exceptions": [exception]})),
    )
    with Server(tmp_path, *flags) as server:
        response = server.review("/validate", jobset({f"{POD}.imagePullSecrets": FORBIDDEN}))
    assert response["allowed"]
    assert "warnings" not in response
    assert {key: json.loads(value) for key, value in response["auditAnnotations"].items()} == {
        "findings": [{"policy": "mine", "rule": "no", "field": None, "message": "noted"}],
        "exceptions": [{"policy": "forbidden-secrets", "reason": "migration"}],
    }
