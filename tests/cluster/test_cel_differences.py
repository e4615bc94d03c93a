"""The API server gives what tests/cel/beside_cel_python.yaml says that it gives."""

import re

import yaml

from sandbox import ROOT
from sandbox.processes import wait_for
from tests.cluster.harness import succeeded
from tests.manifests import admission_policy

LISTED = yaml.safe_load((ROOT / "tests/cel/beside_cel_python.yaml").read_text(encoding="utf-8"))
DIFFERENCES = {source: value for examples in LISTED["differences"].values() for source, value, _ in examples}
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
# The API server drops the warnings of one response that come after the first 4,096 characters.
WARNINGS_PER_REQUEST = 30
TYPE_NAME = "type(v) == bool ? 'bool' : type(v) == int ? 'int' : type(v) == string ? 'str' : 'other'"


def reporting_policy(name, sources):
    """It warns of the type and value of each expression. If a messageExpression fails, `message` takes its place."""
    validations = [
        {
            "expression": "false",
            "messageExpression": f"[dyn({source})].map(v, '#{number} ' + ({TYPE_NAME}) + ' ' + string(v))[0]",
            "message": f"#{number} error",
        }
        for number, source in enumerate(sources)
    ]
    match, binding = {"objectSelector": {"matchLabels": {"policy": name}}}, {"validationActions": ["Warn"]}
    return admission_policy(name, *validations, on=("", "configmaps"), match=match, binding=binding)


def refused(cluster, sources):
    """Those that fail as the policy is loaded, when types are checked and constants are computed."""
    policy, _ = reporting_policy("all", sources)
    answer = cluster.call("POST", f"{POLICIES}?dryRun=All", policy)
    assert answer.status == 422, answer.body
    fields = [cause["field"] for cause in answer.json()["details"]["causes"]]
    return [sources[int(re.fullmatch(r"spec\.validations\[(\d+)\]\.messageExpression", field)[1])] for field in fields]


def reports(cluster, name, sources):
    config_map = {"metadata": {"name": "any", "labels": {"policy": name}}}

    def warnings():
        answer = cluster.call("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", config_map)
        return answer.headers.get_all("Warning")

    found = [re.search(r'#(\d+) (.*)"$', warning) for warning in wait_for(warnings, f"policy {name}")]
    return {sources[int(match[1])]: match[2] for match in found}


def as_reported(value):
    if value == "error":
        return value
    return f"{type(value).__name__} {str(value).lower() if type(value) is bool else value}"


def test_the_api_server_gives_each_listed_value(bare_cluster):
    expected = {source: as_reported(value) for source, value in (DIFFERENCES | LISTED["agreed"]).items()}
    found = dict.fromkeys(refused(bare_cluster, list(expected)), "error")
    loaded = [source for source in expected if source not in found]
    starts = range(0, len(loaded), WARNINGS_PER_REQUEST)
    batches = {f"cel-{start}": loaded[start : start + WARNINGS_PER_REQUEST] for start in starts}
    for name, sources in batches.items():
        policy, binding = reporting_policy(name, sources)
        succeeded(bare_cluster.call("POST", POLICIES, policy))
        succeeded(bare_cluster.call("POST", BINDINGS, binding))
    for name, sources in batches.items():
        found |= reports(bare_cluster, name, sources)
    assert found == expected
