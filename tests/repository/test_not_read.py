"""What was named is checked, and what was not is said."""

import json
import os
import shutil
import socket
import subprocess
import threading

import pytest

from sandbox import ROOT
from sandbox.server import TRAINGATE
from tests.conftest import Ran
from tests.manifests import FORBIDDEN, POD, jobset, policy
from tests.repository.samples import checked, write_chart

pytestmark = pytest.mark.usefixtures("repository")

LEAKY = jobset({f"{POD}.imagePullSecrets": FORBIDDEN}, name="leaky")
NEVER = policy("never", validations=[{"name": "never", "expression": "false"}])
WORKFLOW = "on: push\njobs: {}\n"
FORMATS = ("text", "json", "github", "sarif", "junit")
# Each has `jobs` as a folder to search.
READERS = [
    "check jobs",
    "check jobs --render --skip-other-files",
    "mutate jobs",
    "rehearse jobs",
    "explain jobs",
    "check job.yaml --context jobs",
    "check job.yaml --old jobs",
    "check job.yaml -p jobs",
    "test jobs",
    "test jobs --strict",
]


@pytest.fixture
def as_a_user():
    """Runs a command in a child that file permissions hold for, and that fails the test if it hangs."""
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root needs setpriv, of util-linux, to give up its right to read everything")
        prefix = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]

    def run(*arguments):
        done = subprocess.run([*prefix, *TRAINGATE, *arguments], capture_output=True, text=True, timeout=60)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


def not_read(ran):
    return {entry["file"]: entry["reason"] for entry in ran.json().get("notRead", ())}


def failed(ran):
    return [error["file"] for error in ran.json().get("errors", ())]


@pytest.mark.parametrize(
    ("inside", "path", "pattern"),
    [
        ("training", ".", "training"),
        ("training", ".", "train*"),
        ("training", "../training", "training"),
        ("training", "{root}/training", "{root}/training"),
        ("training/jobs", "..", "training"),
        (".", "training", "training"),
        (".", "training/", "training/"),
        (".", "training", "./training"),
        (".", "training/jobs", "training"),
        (".", "training/jobs", "training/*"),
        (".", "{root}/training/jobs", "training"),
        (".", "link/jobs", "training"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--render",)])
def test_a_pattern_does_not_match_at_or_above_a_named_path(
    check, write, tools, tmp_path, monkeypatch, inside, path, pattern, flags
):
    write("training/jobs/job.yaml", LEAKY)
    write("training/jobs/kustomization.yaml", {"resources": ["job.yaml"]})
    (tmp_path / "link").symlink_to("training")
    monkeypatch.chdir(inside)
    ran = check(path.format(root=tmp_path), "--skip-other-files", "--exclude", pattern.format(root=tmp_path), *flags)
    assert (ran.status, ran.json()["summary"]["denied"], not_read(ran)) == (1, 1, {})


def test_it_still_matches_below(check, write):
    write("training/job.yaml", jobset())
    write("training/training/job.yaml", LEAKY)
    ran = check("training", "--exclude", "training")
    assert (ran.status, not_read(ran)) == (0, {"training/training": "--exclude training"})
    ran = check("training", "training/training", "--exclude", "training")
    assert (ran.status, not_read(ran)) == (1, {})


def test_a_named_file_of_an_excluded_chart_leads_to_it_or_says_why_not(check, write, tools):
    write_chart(write, "chart")
    assert checked(check("chart/templates/job.yaml", "--render", "--exclude", "chart")) == ["chart"]
    ran = check("chart/templates/job.yaml", "--render", "--skip-other-files", "--exclude", "Chart.yaml")
    assert (ran.status, not_read(ran)) == (2, {"chart/Chart.yaml": "--exclude Chart.yaml"})


@pytest.mark.parametrize("output", FORMATS)
def test_each_report_says_what_was_not_read(traingate, write, output):
    write("jobs/job.yaml", jobset())
    write("jobs/old/job.yaml", LEAKY)
    write("jobs/.venv/pyvenv.cfg", "")
    write("jobs/.venv/job.yaml", LEAKY)
    write("policies/.never.yaml", NEVER)
    os.mkdir("submodule")
    os.symlink("gone", "jobs/model.pt")
    os.symlink("me@host.1", "jobs/.#job.yaml")
    ran = traingate("check", "jobs", "submodule", "--exclude", "old", "-p", "policies", "-o", output)
    assert ran.status == 0
    for path in ("jobs/old", "jobs/.venv", "submodule", "jobs/model.pt", "jobs/.#job.yaml", "policies/.never.yaml"):
        assert path in ran.out


def test_patterns_that_leave_nothing_to_check_are_an_error(check, write):
    write("jobs/job.yaml", LEAKY)
    write("settings.yaml", "a: 1\n")
    ran = check(".", "--skip-other-files", "--exclude", "jobs")
    assert (ran.status, "--exclude leaves no objects" in ran.err) == (2, True)


def test_a_commit_may_change_only_an_excluded_file(check, write):
    write("jobs/job.yaml", LEAKY)
    ran = check("jobs/job.yaml", "--skip-other-files", "--exclude", "jobs", "--force-exclude")
    assert (ran.status, not_read(ran)) == (0, {"jobs/job.yaml": "--exclude jobs"})


@pytest.mark.parametrize("command", ["check", "mutate", "rehearse", "explain"])
@pytest.mark.parametrize("name", [".github/jobs/job.yaml", ".job.yml", "jobs/JOB.YAML"])
def test_a_hidden_job_is_checked_and_hidden_settings_are_no_error(traingate, write, command, name):
    write(name, LEAKY)
    write(".github/workflows/ci.yml", WORKFLOW)
    write(".vscode/settings.json", '{\n  // a comment\n  "a": 1,\n}\n')
    write(".git/job.yaml", "apiVersion: v1\nkind: [\n")
    ran = traingate(command, ".")
    assert (ran.status, "error" in ran.err) == (1, False)


@pytest.mark.parametrize("arguments", ["check .", "mutate .", "check job.yaml --context ."])
def test_a_broken_hidden_manifest_is_an_error(traingate, write, arguments):
    write("job.yaml", jobset())
    write(".github/job.yaml", "apiVersion: v1\nkind: [\n")
    ran = traingate(*arguments.split())
    assert (ran.status, "error: .github/job.yaml:" in ran.err) == (2, True)


def test_a_hidden_job_has_an_old_side(check, write, commit):
    for folder in ("new", "old"):
        write(f"{folder}/.github/job.yaml", jobset())
    commit()
    write("new/.github/job.yaml", jobset({f"{POD}.containers[0].image": "trainer:2"}))
    assert [check("new", *flags).status for flags in ((), ("--old", "old"), ("--base", "HEAD"))] == [0, 1, 1]


def test_a_hidden_overlay_is_found_from_a_folder_and_from_its_base(team, check, write):
    write(".deploy/kustomization.yaml", {"resources": ["../base"], "namePrefix": "ci-"})
    assert ".deploy" in checked(check(".", "--render"))
    assert checked(check("base/job.yaml", "--render")) == [".deploy", "prod", "staging"]


def test_a_hidden_policy_is_not_in_force_and_is_named(traingate, write):
    write("job.yaml", jobset())
    shutil.copytree(ROOT / "policies/ttl", "policies/ttl")
    write("policies/.old/never.yaml", NEVER)
    write("policies/.github/workflows/tests.yaml", WORKFLOW)
    for ran in (traingate("mutate", "job.yaml", "-p", "policies"), traingate("test", "policies")):
        assert (ran.status, "policies/.old/never.yaml" in ran.err, ".github" in ran.err) == (0, True, False)
    ran = traingate("check", "job.yaml", "-p", "policies", "-p", "policies/.old")
    assert (ran.status, "hidden" in ran.err + ran.out) == (1, False)


def test_a_mounted_config_map_is_read_once(check, write):
    write("mount/..2026_01_01/job.yaml", jobset())
    os.symlink("..2026_01_01", "mount/..data")
    os.symlink("..data/job.yaml", "mount/job.yaml")
    ran = check("mount")
    assert (checked(ran), not_read(ran)) == (["mount/job.yaml"], {})


def test_a_link_to_a_folder_is_followed_and_hides_nothing(check, write):
    write("repo/jobs/job.yaml", LEAKY)
    write("elsewhere/job.yaml", jobset())
    for link, target in (("alias", "jobs"), ("outside", "../elsewhere"), ("jobs/up", "..")):
        os.symlink(target, f"repo/{link}")
    assert checked(check("repo", "--exclude", "alias/*")) == ["repo/jobs/job.yaml", "repo/outside/job.yaml"]


def _bind_socket(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)


def _with_mode(mode, make):
    return lambda path: (make(path), os.chmod(path, mode))


def _folder_with_a_file(path):
    os.mkdir(path)
    shutil.copy("job.yaml", path)


OBSTACLES = {
    "pipe.yaml": os.mkfifo,
    "socket.yaml": _bind_socket,
    "device.yaml": lambda path: os.symlink(os.devnull, path),
    "dangling.yaml": lambda path: os.symlink("gone", path),
    "dangling": lambda path: os.symlink("gone", path),
    "loop.yaml": lambda path: os.symlink("loop.yaml", path),
    "closed": _with_mode(0o000, _folder_with_a_file),
    ".closed": _with_mode(0o000, _folder_with_a_file),
    "only-listed": _with_mode(0o400, _folder_with_a_file),
    "closed.yaml": _with_mode(0o000, lambda path: shutil.copy("job.yaml", path)),
}


@pytest.fixture
def jobs(write):
    write("job.yaml", jobset())
    write("jobs/a.yaml", jobset())
    write("jobs/z.yaml", jobset(name="last"))
    yield
    for name in OBSTACLES:
        if os.path.isdir(f"jobs/{name}"):
            os.chmod(f"jobs/{name}", 0o700)


@pytest.mark.parametrize("output", FORMATS)
def test_all_that_may_hide_a_job_is_an_error_and_the_rest_is_checked(jobs, as_a_user, output):
    for name, make in OBSTACLES.items():
        make(f"jobs/{name}")
    os.mkfifo("jobs/log")
    ran = as_a_user("check", "jobs", "--skip-other-files", "-o", output)
    assert (ran.status, ran.err.count("error: "), "jobs/log" in ran.err) == (2, len(OBSTACLES), False)
    assert all(f"jobs/{name}" in (ran.err if output == "text" else ran.out) for name in OBSTACLES)
    if output == "json":
        assert checked(ran) == ["jobs/a.yaml", "jobs/z.yaml"]
        assert as_a_user("check", "jobs", *(f"--exclude={name}" for name in OBSTACLES)).status == 0


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("name", ["pipe.yaml", "dangling", "closed"])
def test_no_command_passes_or_waits_for_it(jobs, as_a_user, command, name):
    shutil.copytree(ROOT / "policies/ttl", "jobs/ttl")
    OBSTACLES[name](f"jobs/{name}")
    ran = as_a_user(*command.split())
    assert (ran.status, f"error: jobs/{name}: " in ran.err) == (2, True)


def test_a_rehearsal_in_json_has_its_errors(jobs, traingate):
    os.symlink("gone", "jobs/more")
    assert failed(traingate("rehearse", "jobs", "-o", "json")) == ["jobs/more"]


@pytest.mark.parametrize("paths", [["jobs/pipe.yaml"], ["jobs", "jobs/pipe.yaml", "--render"]])
def test_a_pipe_that_is_named_is_read(jobs, check, paths):
    os.mkfifo("jobs/pipe.yaml")

    def feed():
        with open("jobs/pipe.yaml", "w") as pipe:
            json.dump(LEAKY, pipe)

    threading.Thread(target=feed, daemon=True).start()
    assert check(*paths).status == 1


@pytest.mark.parametrize(
    ("pipe", "path"), [("prod/ttl.yaml", "prod/kustomization.yaml"), ("chart/requirements.yaml", "chart/Chart.yaml")]
)
def test_a_pipe_that_a_build_would_read_is_an_error(team, as_a_user, pipe, path):
    if os.path.exists(pipe):
        os.remove(pipe)
    os.mkfifo(pipe)
    ran = as_a_user("check", path, "--render")
    assert (ran.status, os.path.basename(pipe) in ran.err) == (2, True)


def test_a_folder_that_may_hold_an_overlay_of_the_named_file_is_an_error(team, as_a_user):
    os.chmod("prod", 0)
    ran = as_a_user("check", "base/job.yaml", "--render", "-o", "json")
    os.chmod("prod", 0o700)
    assert (ran.status, failed(ran), checked(ran)) == (2, ["prod"], ["staging"])


@pytest.mark.parametrize("name", ["tests.yml", "tests.YAML"])
def test_tests_under_another_name_are_not_passed_over(traingate, name):
    for folder in ("ttl", "deadline"):
        shutil.copytree(ROOT / "policies" / folder, f"policies/{folder}")
    os.rename("policies/ttl/tests.yaml", f"policies/ttl/{name}")
    ran = traingate("test", "policies")
    assert (ran.status, f"policies/ttl/{name}: only a file named tests.yaml is run" in ran.err) == (2, True)


def test_a_named_folder_without_tests_is_said(traingate, write):
    write("mine/policy.yaml", NEVER)
    assert "no tests.yaml in mine;" in traingate("test", ROOT / "policies/deadline", "mine").err
