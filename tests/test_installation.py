"""Installed outside the checkout. Dependencies are borrowed from this environment, so that nothing is downloaded."""

import ast
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from sandbox import ROOT
from sandbox.server import Server
from tests.manifests import FORBIDDEN, POD, jobset

# A folder on PYTHONPATH has its .pth files ignored, and with them the editable install of the checkout.
OFFLINE = {"PYTHONPATH": sysconfig.get_path("purelib"), "PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1"}
OFFLINE |= {"PIP_IGNORE_INSTALLED": "1", "PIP_NO_BUILD_ISOLATION": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
SOURCES = ["pyproject.toml", "README.md", "policies", "webhook"]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, env=os.environ | OFFLINE, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def copy(names, folder):
    folder.mkdir(exist_ok=True)
    for name in names:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)


def from_wheel(source, prefix):
    copy(SOURCES, source)
    run(source, sys.executable, "-m", "build", "--no-isolation")
    run(source, sys.executable, "-m", "venv", prefix)
    run(source, prefix / "bin/pip", "install", *source.glob("dist/*.whl"))


def from_git(source, prefix):
    copy([*SOURCES, ".gitignore"], source)
    identity = "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(source, "git", *identity, *command)
    run(source, sys.executable, "-m", "venv", prefix)
    run(source, prefix / "bin/pip", "install", f"git+file://{source}")


def by_the_dockerfiles_steps(source, prefix):
    steps = (ROOT / "Dockerfile").read_text()
    copied = [name for names in re.findall(r"^COPY ([^-].*) \S+$", steps, re.MULTILINE) for name in names.split()]
    assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
    copy(copied, source)
    (command,) = re.findall(r"^RUN (.*)", steps, re.MULTILINE)
    run(source, "sh", "-c", command.replace("/opt/traingate", str(prefix)).replace("python3 ", f"{sys.executable} "))


@pytest.mark.parametrize("install", [from_wheel, from_git, by_the_dockerfiles_steps])
def test_check_and_serve_work(install, tmp_path, monkeypatch):
    install(tmp_path / "source", tmp_path / "prefix")
    shutil.rmtree(tmp_path / "source")
    monkeypatch.chdir(tmp_path)
    # As in the image, there is no home to keep a cache in.
    environment = f"PYTHONPATH={OFFLINE['PYTHONPATH']}", "HOME=/dev/null", "XDG_CACHE_HOME="
    command = ["env", *environment, tmp_path / "prefix/bin/traingate"]
    job = jobset({f"{POD}.imagePullSecrets": FORBIDDEN})
    checked = subprocess.run([*command, "check", "-"], input=json.dumps(job).encode(), capture_output=True, check=False)
    assert (checked.returncode, checked.stderr) == (1, b"")
    assert b"forbidden-secrets" in checked.stdout
    with Server(tmp_path, command=command) as server:
        assert "forbidden-secrets" in server.review("/validate", job)["status"]["message"]


def test_the_declared_dependencies_are_those_that_are_imported():
    nodes = [node for file in (ROOT / "webhook").rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    foreign = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"webhook"}
    providers = importlib.metadata.packages_distributions()
    imported = {providers[module][0].lower().replace("_", "-") for module in foreign}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    # These two are read as data: CEL's grammar, and the time zones.
    assert {re.match(r"[\w-]+", line)[0] for line in declared} == imported | {"cel-python", "tzdata"}
