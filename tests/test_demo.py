import re
import subprocess
import sys

import pytest

from sandbox import ROOT


@pytest.fixture(scope="module")
def printed():
    command = [sys.executable, "-m", "sandbox.demo"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def test_the_demo_fits_one_screen(printed):
    lines = printed.splitlines()
    assert len(lines) <= 35
    assert max(map(len, lines)) <= 110


def test_the_demo_gives_the_webhooks_verdict_on_each_example(printed):
    assert dict(re.findall(r"([\w/-]+)\.yaml\): (\w+)$", printed, re.MULTILINE)) == {
        "manifests/pytorch": "admitted",
        "manifests/pytorch-short-ttl": "admitted",
        "hangs/job": "admitted",
        "manifests/mpi-spot": "admitted",
        "manifests/pytorch-forbidden-secret": "denied",
        "manifests/mpi-privileged": "denied",
    }


@pytest.mark.parametrize(
    "words",
    [
        "warning [ttl/short]",
        "torchrun waits for 4 nodes, and only 2 pods run it",
        "patch workers: node affinity (cloud.google.com/gke-spot In true; ...) and 1 toleration",
        "patch launcher: node affinity (cloud.google.com/gke-spot NotIn true; ...)",
        'Secret "mlrun-auth-secrets.5f3a" is forbidden',
        "privileged containers are not allowed",
        "JobSet default/llm can never start as it is.",
    ],
)
def test_the_demo_shows_the_patches_and_the_reasons(printed, words):
    assert words in " ".join(printed.split())
