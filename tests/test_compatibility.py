"""What the first release made public keeps working. The expected values are that release's own output.

Anything may be added, so a map must have each released key with its released value, and may have more.
"""

import json
import re
import subprocess
import sys

import click
import jsonschema
import pytest
import yaml

from sandbox import ROOT
from sandbox.server import Server
from tests.manifests import MODE, TTL, at, config, edit, jobset, pod_patch, policy, trainjob
from webhook.cli.main import main
from webhook.policy.loading import builtin_policies
from webhook.view import SHAPE

SAMPLES = ROOT / "tests/data/released"
RELEASED = yaml.safe_load((SAMPLES / "interface.yaml").read_text())
WORKLOADS = yaml.safe_load((SAMPLES / "workloads.yaml").read_text())

# Each metric's type and labels.
METRICS = {
    "traingate_reviews_total": ("counter", {"phase", "kind", "operation", "verdict"}),
    "traingate_findings_total": ("counter", {"policy", "action"}),
    "traingate_patches_total": ("counter", {"kind"}),
    "traingate_review_duration_seconds": ("histogram", {"phase"}),
    "traingate_refused_requests_total": ("counter", {"code"}),
    "traingate_reloads_total": ("counter", {"source", "result"}),
    "traingate_reload_failing": ("gauge", {"source"}),
    "traingate_certificate_expiry_timestamp_seconds": ("gauge", {"certificate"}),
}


def without_additions(actual, released):
    if type(actual) is dict and type(released) is dict:
        return {key: without_additions(actual[key], released[key]) for key in actual if key in released}
    if type(actual) is list and type(released) is list and len(actual) == len(released):
        return list(map(without_additions, actual, released))
    return actual


def key_paths(value, path=""):
    if type(value) is dict:
        for key, inner in value.items():
            yield f"{path}.{key}".lstrip(".")
            yield from key_paths(inner, f"{path}.{key}")
    elif type(value) is list:
        for item in value:
            yield from key_paths(item, f"{path}[]")


@pytest.fixture
def among_samples(monkeypatch):
    monkeypatch.chdir(SAMPLES)


def test_the_fields_of_workload():
    assert set(key_paths(RELEASED["workload"])) <= set(key_paths(SHAPE))


@pytest.mark.parametrize("operation", ["create", "update"])
@pytest.mark.parametrize("kind", WORKLOADS)
def test_the_values_of_workload(traingate, among_samples, kind, operation):
    old = ["--old", f"{kind}-old.yaml"] if operation == "update" else []
    ran = traingate("eval", "workload", "-f", f"{kind}.yaml", "--context", "context.yaml", "-c", "config.yaml", *old)
    released = WORKLOADS[kind][operation]
    assert without_additions(ran.json(), released) == released


def test_the_value_of_unknown_targets(traingate, write):
    """The samples have none, because the pods of such a TrainJob now have the stray container, as Trainer's would."""
    manifest = trainjob({"spec.runtimePatches": [pod_patch({"containers": [{"name": "absent"}]})]})
    ran = traingate(
        "eval", "workload.unknownTargets", "-f", write("a.yaml", manifest), "--context", SAMPLES / "context.yaml"
    )
    job = "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0]"
    path = f"{job}.template.spec.template.spec.containers[0]"
    assert ran.json() == [{"name": "absent", "list": "containers", "path": path}]


def test_the_policies_with_their_rules_and_params():
    policies = builtin_policies()
    actual = {
        "rules": {each.name: {rule.name: rule.action for rule in each.rules} for each in policies},
        "mutations": {each.name: [mutation.name for mutation in each.mutations] for each in policies},
        "params": {each.name: each.params for each in policies},
    }
    released = {key: RELEASED[key] for key in actual}
    assert without_additions(actual, released) == released
    assert {each.name for each in policies if not each.enabled} & released["rules"].keys() == {"access", "owner"}


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_the_flags_and_their_environment_variables(command):
    parameters = main.get_command(click.Context(main), command).params
    assert set(RELEASED["flags"][command]) <= {flag for parameter in parameters for flag in parameter.opts}
    assert set(RELEASED["environment"].get(command, ())) <= {parameter.envvar for parameter in parameters}


@pytest.mark.parametrize("command", RELEASED["outputKeys"], ids=lambda command: command.split()[0])
def test_the_keys_of_json_output(traingate, among_samples, command):
    assert set(RELEASED["outputKeys"][command]) <= set(key_paths(traingate(*command.split()).json()))


def test_the_package_runs_as_a_module():
    ran = subprocess.run([sys.executable, "-m", "webhook", "eval", "1 + 2"], cwd=ROOT, capture_output=True, check=True)
    assert ran.stdout == b"3\n"


@pytest.mark.parametrize(
    ("name", "document"),
    [
        ("config", config({"policies": {"ttl": {"enabled": False}}})),
        ("policy", policy(validations=[{"name": "named", "expression": "workload.name != ''"}])),
        ("tests", {"cases": [{"name": "passes", "object": jobset()}]}),
    ],
)
def test_the_schemas_that_editors_point_to(name, document):
    schema = json.loads((ROOT / f"webhook/policy/schemas/{name}.json").read_text())
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"misspelt": 1}, schema)


def test_the_metrics(tmp_path):
    with Server(tmp_path, f"--config={SAMPLES}/config.yaml") as server:
        server.review("/validate", jobset({TTL: -1}))
        server.review("/mutate", jobset({MODE: "allow"}))
        server.call("GET", "/absent")
        text = server.call("GET", "/metrics").body.decode()
    types = dict(re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE))
    for name, (kind, labels) in METRICS.items():
        series = re.search(rf"^{name}(?:_count)?{{(.*)}}", text, re.MULTILINE)
        assert (types[name], set(re.findall(r'(\w+)="', series[1]))) == (kind, labels), name


def test_the_metric_that_a_server_has_only_with_a_cluster(tmp_path):
    """Metrics change the state of their library, so this runs in a process of its own."""
    script = (
        "import sys; from webhook.server.metrics import Metrics; "
        "metrics = Metrics(sys.argv[1], 0); metrics.note_cache('namespaces', 5); print(metrics.render().decode())"
    )
    ran = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=ROOT, capture_output=True, check=True)
    assert b'traingate_cache_confirmed_timestamp_seconds{resource="namespaces"} 5.0' in ran.stdout


def test_the_charts_values():
    chart, released = ROOT / "charts/traingate", RELEASED["chartValues"]
    values = yaml.safe_load((chart / "values.yaml").read_text())
    # The lists of controllers' accounts may grow, but each released name stays.
    for accounts in ("config.controllers.trainer", "webhook.outageUsers"):
        values = edit(values, {accounts: [name for name in at(values, accounts) if name in at(released, accounts)]})
    assert without_additions(values, released) == released
    jsonschema.validate(released, json.loads((chart / "values.schema.json").read_text()))
