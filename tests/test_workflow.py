"""The GitHub workflow, which cannot be run here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sandbox import ROOT, binaries
from scripts.upstream_crds import RELEASES
from webhook import __version__

WORKFLOW = ROOT / ".github/workflows/ci.yml"


def program(name):
    try:
        return binaries.find(name)
    except binaries.Missing as error:
        (pytest.fail if os.environ.get("REQUIRE_CLUSTER") else pytest.skip)(str(error))


def test_actionlint_finds_nothing():
    done = subprocess.run(
        [program("actionlint"), *WORKFLOW.parent.iterdir()], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_ci_runs_on_the_images_python():
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["test"]["steps"]
    (setup,) = (step for step in steps if "setup-python" in step.get("uses", ""))
    in_image = re.search(r"BASE=python:([\d.]+)", (ROOT / "Dockerfile").read_text())[1]
    assert setup["with"]["python-version"] == in_image
    assert any(step.get("run", "").endswith(" .ci/run") for step in steps)


def test_the_manifest_that_the_image_is_tried_on_is_admitted(traingate):
    (manifest,) = re.findall(r" < (\S+)", WORKFLOW.read_text())
    assert traingate("check", ROOT / manifest).status == 0


def run_step(job, title, folder, edit=str, **variables):
    """Gives the finished process, and the variables that the step passes on to later ones."""
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"][job]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name", "").startswith(title))
    (passed_on := folder / "variables").touch()
    environment = os.environ | {"GITHUB_ENV": str(passed_on), "RUNNER_TEMP": str(folder)} | variables
    done = subprocess.run(
        ["bash", "-ec", edit(script)], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    return done, dict(line.split("=", 1) for line in passed_on.read_text().splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="the workflow's steps are written for GNU's programs")
def test_a_tag_packages_a_chart_that_names_the_published_image_unless_it_is_of_another_version(tmp_path):
    helm = program("helm")
    shutil.copytree(ROOT / "charts", tmp_path / "charts")
    given = {
        "PATH": f"{Path(helm).parent}:{os.environ['PATH']}",
        "REGISTRY": "example.com",
        "GITHUB_REPOSITORY": "ML/gate",
    }

    refused, _ = run_step("publish", "Package", tmp_path, GITHUB_REF_NAME="v0.0.1", **given)
    assert (refused.returncode, "is not the version" in refused.stderr) == (1, True)

    _, passed_on = run_step("publish", "Package", tmp_path, GITHUB_REF_NAME=f"v{__version__}", **given)
    assert passed_on == {"VERSION": __version__, "IMAGE": "example.com/ml/gate"}
    rendered = subprocess.check_output([helm, "template", tmp_path / f"dist/traingate-{__version__}.tgz"], text=True)
    assert f"example.com/ml/gate:{__version__}" in rendered


def test_the_download_lays_the_crds_out_where_the_tests_look_and_needs_no_dependency(tmp_path):
    def download():
        local = f"{sys.executable} -S -m scripts.upstream_crds --source {source.as_uri()}"
        return run_step(
            "test",
            "Download",
            tmp_path,
            lambda s: s.replace("python -m scripts.upstream_crds", local),
            PYTHONPATH=str(ROOT),
        )

    source = tmp_path / "github"
    failed, passed_on = download()
    assert (failed.returncode, "cannot download" in failed.stderr, passed_on) == (1, True, {})

    for release in RELEASES:
        for plural in (plural for plurals in release.plurals.values() for plural in plurals):
            file = source / release.repository / release.tag / release.path.format(plural)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(release.tag)
    folder = Path(download()[1]["UPSTREAM_FIXTURES"])
    assert (folder / "crds/trainjobs.yaml").read_text().startswith("v2.3.")
    assert (folder / "more-crds/trainer-2.1/trainjobs.yaml").read_text().startswith("v2.1.")
