"""The chart as a dependency of an umbrella chart."""

import json
import shutil

import pytest
import yaml

from sandbox import installs
from tests.cluster.release import CHART, CONFIGURATIONS
from tests.manifests import at

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]


@pytest.fixture
def cluster(need, bare_cluster):
    need("helm")
    return bare_cluster


@pytest.fixture
def umbrella(tmp_path):
    def write(values, *dependencies):
        shutil.copytree(CHART, tmp_path / "charts/traingate")
        listed = [{"name": "traingate", "version": VERSION} | dependency for dependency in dependencies]
        chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": listed}
        (tmp_path / "Chart.yaml").write_text(json.dumps(chart))
        (tmp_path / "values.yaml").write_text(json.dumps(values))
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("dependency", "values", "deployments"),
    [
        ({}, {}, ["ml-traingate"]),
        ({"condition": "traingate.enabled"}, {"traingate": {"enabled": True}}, ["ml-traingate"]),
        ({"condition": "traingate.enabled"}, {"traingate": {"enabled": False}}, []),
        ({"condition": "global.on"}, {"global": {"on": True, "imageRegistry": "a"}}, ["ml-traingate"]),
        (
            {"condition": "global.on,traingate.enabled"},
            {"global": {"on": True}, "traingate": {"enabled": False}},
            ["ml-traingate"],
        ),
        ({"condition": "traingate.enabled", "tags": ["checks"]}, {"tags": {"checks": False}}, []),
        ({"alias": "gate", "condition": "gate.enabled"}, {"gate": {"enabled": True}}, ["ml-gate"]),
        ({"alias": "Job_Gate"}, {}, ["ml-job-gate"]),
    ],
)
def test_the_umbrella_says_whether_it_is_there(cluster, umbrella, dependency, values, deployments):
    objects = installs.parse(cluster.helm("template", "ml", umbrella(values, dependency)).stdout)
    assert [item["metadata"]["name"] for item in installs.of_kind(objects, "Deployment")] == deployments


def test_it_installs_under_two_aliases_that_keep_apart(cluster, umbrella):
    values = {"global": {"team": "ml"}, "strict": {"enabled": True, "replicas": 3}, "trial": {"enabled": True}}
    chart = umbrella(values, *({"alias": alias, "condition": f"{alias}.enabled"} for alias in ("strict", "trial")))

    def get(kinds):
        return json.loads(cluster.kubectl("get", kinds, "-n", "platform", "-o", "json").stdout)["items"]

    cluster.helm("install", "ml", chart, "-n", "platform", "--create-namespace")
    deployments = {item["metadata"]["name"]: item["spec"] for item in get("deployments")}
    assert {name: spec["replicas"] for name, spec in deployments.items()} == {"ml-strict": 3, "ml-trial": 2}
    selected = [
        (service["metadata"]["name"], name)
        for service in get("services")
        for name, spec in deployments.items()
        if service["spec"]["selector"].items() <= at(spec, "template.metadata.labels").items()
    ]
    assert selected == [("ml-strict", "ml-strict"), ("ml-trial", "ml-trial")]

    cluster.helm("upgrade", "ml", chart, "-n", "platform", "--set=trial.enabled=false")
    assert [at(item, "webhooks[0].clientConfig.service.name") for item in get(CONFIGURATIONS)] == ["ml-strict"] * 2
    cluster.helm("uninstall", "ml", "-n", "platform")


def test_a_misspelt_key_is_still_refused(cluster, umbrella):
    done = cluster.helm("template", "ml", umbrella({"traingate": {"enable": True}}, {}), check=False)
    assert (done.returncode, "enable" in done.stderr) == (1, True)


def test_enabled_is_not_silently_ignored_without_an_umbrella(cluster):
    done = cluster.helm("template", "ml", CHART, "--set=enabled=false", check=False)
    assert (done.returncode, "set webhook.enabled=false" in done.stderr) == (1, True)
