import json
import os
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from sandbox import ROOT
from sandbox.server import TRAINGATE
from tests.manifests import MODE, POD, TTL, jobset
from tests.repository.samples import PATCH, SECRET, checked, replace

HOOKS = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture
def hook(check):
    """Runs a hook as pre-commit does: its entry, the user's args, and the changed files that it asks for."""

    def run(name, *changed, args=()):
        _, _, *flags = HOOKS[name]["entry"].split()
        return check(*flags, *args, *(file for file in changed if re.search(HOOKS[name].get("files", ""), file)))

    return run


def test_the_hook_passes_over_other_yaml(repository, hook, write):
    write("values.yaml", "a: 1\n")
    write("job.json", json.dumps(jobset({MODE: "cheap"})))
    assert (hook("traingate", "values.yaml").status, hook("traingate", "values.yaml", "job.json").status) == (0, 1)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["base/job.yaml"], ["prod", "staging"]),
        (["base/kustomization.yaml"], ["prod", "staging"]),
        (["prod/ttl.yaml"], ["prod"]),
        (["prod/ttl.yaml", "prod/kustomization.yaml", "base/job.yaml"], ["prod", "staging"]),
        (["staging/train.py"], ["staging"]),
        (["chart/templates/job.yaml"], ["chart"]),
        (["chart/templates/_helpers.tpl"], ["chart"]),
        (["chart/values.yaml", "chart/Chart.yaml"], ["chart"]),
        (["chart/values-prod.yaml"], ["chart with values-prod.yaml"]),
        (["README.md", "logo.png", "envs/prod.yaml"], []),
    ],
)
def test_a_changed_file_leads_to_its_overlays_or_its_chart(team, hook, write, changed, expected):
    write("staging/train.py", "print(1)\n")
    generators = [{"name": "code", "files": ["train.py"]}]
    write("staging/kustomization.yaml", {"resources": ["../base"], "configMapGenerator": generators})
    write("chart/values-prod.yaml", "ttl: 900\n")
    write("envs/prod.yaml", "ttl: 900\n")
    write("README.md", f"Apply this:\n\n```yaml\n{PATCH}```\n")
    write("logo.png", b"\x89PNG\r\n\x1a\n\x00")
    ran = hook("traingate-render", *changed)
    assert (ran.status, checked(ran)) == (0, expected)


def test_a_changed_values_file_outside_the_chart_leads_to_it_if_the_hook_names_it(team, hook, write):
    write("envs/prod.yaml", f"secret: {SECRET}\n")
    ran = hook("traingate-render", "envs/prod.yaml", args=["--values", "envs/prod.yaml"])
    assert (ran.status, checked(ran)) == (1, ["chart"])


def test_in_a_linked_worktrees_hook_the_right_file_is_compared(repository, git, commit, write):
    edited = jobset({f"{POD}.containers[0].image": "trainer:2"})
    write("jobs/job.yaml", jobset())
    # Where GIT_DIR is set, Git takes the folder that it runs in for the root, and would find this file.
    write("job.yaml", edited)
    commit()
    git("worktree", "add", ".worktrees/work")
    command = shlex.join([*TRAINGATE, "check", "jobs", "--base", "HEAD"])
    write(".git/hooks/pre-commit", f'#!/bin/sh\ntest -n "$GIT_DIR" && exec {command}\n').chmod(0o755)
    write(".worktrees/work/jobs/job.yaml", edited)
    assert "is immutable" in git("-C", ".worktrees/work", "commit", "-am", "edit", check=False).stderr
    write(".worktrees/work/jobs/job.yaml", jobset({"metadata.labels.team": "vision"}))
    assert "0 denied" in git("-C", ".worktrees/work", "commit", "-am", "label").stderr


# Like the Python of setup-python in a container, these cannot start unless they are told where their library is.
NEEDS_LIBRARY = '#!/bin/sh\ncase "$LD_LIBRARY_PATH" in {0}/lib|{0}/lib:*) ;; *) exit 127 ;; esac\n'


@pytest.fixture
def action(repository, write, tmp_path_factory):
    """Runs the action's scripts. A stand-in for Python makes an environment that holds this checkout's traingate."""
    runner = tmp_path_factory.mktemp("runner")
    guard = NEEDS_LIBRARY.format(runner)
    write(runner / "venv/bin/pip", guard + 'test -f "$3/pyproject.toml"\n').chmod(0o755)
    write(runner / "venv/bin/traingate", f'{guard}exec {shlex.join(TRAINGATE)} "$@"\n').chmod(0o755)
    write(runner / "bin/python", f'{guard}mkdir -p "$3" && cp -R {runner}/venv/bin "$3"\n').chmod(0o755)

    def run(**given):
        inputs = {name: settings.get("default", "") for name, settings in ACTION["inputs"].items()} | given
        context = {f"inputs.{name}": value for name, value in inputs.items()}
        context["steps.python.outputs.python-path"] = str(runner / "bin/python")
        for step in ACTION["runs"]["steps"][1:]:
            variables = {key: context[value.strip("${ }")] for key, value in step["env"].items()}
            variables |= {"RUNNER_TEMP": str(runner), "GITHUB_ACTION_PATH": str(ROOT), "PYTHONPATH": str(ROOT)}
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
            if done.returncode:
                break
        return done

    return run


def test_the_action_takes_its_inputs_as_text(action, write):
    write("my jobs/$(a).yaml", jobset({TTL: 30}))
    done = action(paths="my jobs/$(a).yaml\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("::warning file=my jobs/$(a).yaml,line=")
    assert action(paths="my jobs", strict="true").returncode == 1


def test_the_action_renders(team, action, write):
    write("envs/prod.yaml", "ttl: 7\n")
    write("train.yaml", "clip: .inf\n")
    inputs = {"values": "envs/prod.yaml", "set": f"secret={SECRET}\n", "release-name": "llm", "exclude": "prod\nchart2"}
    done = action(paths=".", render="true", **inputs, **{"skip-other-files": "true"})
    assert (done.returncode, done.stderr) == (1, "")
    assert "::error file=chart/templates/job.yaml,line=15," in done.stdout
    assert "llm-chart (from chart)" in done.stdout
    assert "2 objects checked" in done.stdout


def test_the_action_compares_in_a_checkout_that_belongs_to_another_user(team, action, git, monkeypatch):
    replace("base/job.yaml", "trainer:1", "trainer:2")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "dubious ownership" in git("status", check=False).stderr
    done = action(paths="prod", render="true", base="main")
    assert (done.returncode, done.stderr) == (1, "")
    assert "is immutable" in done.stdout


def test_check_imports_no_rendering_code_for_plain_files(repository, write):
    command = [sys.executable, "-X", "importtime", "-m", "webhook", "check", write("job.yaml", jobset())]
    imports = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, check=True
    ).stderr
    assert b"webhook.offline.simulator" in imports
    assert b"webhook.offline.rendering" not in imports


@pytest.mark.parametrize("name", ["traingate", "traingate-render"])
def test_a_hook_takes_any_case_of_extension_and_heeds_exclude(repository, hook, write, name):
    write("old/JOB.YAML", jobset({MODE: "cheap"}))
    assert [hook(name, "old/JOB.YAML", args=args).status for args in ((), ("--exclude", "old"))] == [1, 0]
