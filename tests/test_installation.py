"""Installed outside the checkout, into an empty environment, from wheels alone.

The locked wheels are downloaded once, into build/wheels. Each install then sees that folder and no index.
"""

import ast
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from sandbox import ROOT
from sandbox.server import Server
from tests.manifests import FORBIDDEN, POD, jobset

WHEELS = ROOT / "build/wheels"
SOURCES = ["pyproject.toml", "hatch_build.py", "README.md", "LICENSE", "policies", "webhook"]
# Taken before the tests' own environment drops the proxy settings, which a download may need.
USERS_ENVIRONMENT = dict(os.environ)
# The image's base is Debian 12 or later, which has glibc 2.36.
MANYLINUX = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37))]

needs_locked_wheels = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="the locked releases have no wheels for this Python"
)


def download_locked_wheels(*flags):
    """Fails if a dependency has none, since building it could take a compiler."""
    command = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--require-hashes", "--no-deps"]
    command += ["-d", WHEELS, "-r", ROOT / "requirements/build.txt", "-r", ROOT / "requirements/runtime.txt", *flags]
    for source in (["--no-index", "--find-links", WHEELS], []):
        done = subprocess.run([*command, *source], env=USERS_ENVIRONMENT, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return
    pytest.fail(f"a dependency has no wheel, or the package index cannot be reached:\n{done.stderr}")


@pytest.fixture(scope="module")
def locked_wheels():
    download_locked_wheels()


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
    environment |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS.as_uri()}
    environment |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    # Compiling every module of the Kubernetes client would take most of the test's time.
    environment |= {"PIP_COMPILE": "0"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def copy(names, folder):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
        else:
            shutil.copy(ROOT / name, folder / name)


def install_into_empty_environment(prefix, *arguments):
    run(prefix.parent, sys.executable, "-m", "venv", "--without-pip", prefix)
    run(prefix.parent, sys.executable, "-m", "pip", "--python", prefix, "install", *arguments)


def from_wheel(source, prefix):
    """`build` makes an sdist, and the wheel from that."""
    copy(SOURCES, source)
    run(source, sys.executable, "-m", "build", "--no-isolation")
    install_into_empty_environment(prefix, "--only-binary", ":all:", *source.glob("dist/*.whl"))


def from_git(source, prefix):
    copy([*SOURCES, ".gitignore"], source)
    identity = "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(source, "git", *identity, *command)
    install_into_empty_environment(prefix, f"git+file://{source}")


def by_the_dockerfiles_steps(source, prefix):
    # What an editable install left behind must not reach the wheel.
    (source / "webhook/cel/generated").mkdir(parents=True)
    (source / "webhook/cel/generated/stale").touch()
    steps = (ROOT / "Dockerfile").read_text().replace("\\\n", "").replace("python3 ", f"{sys.executable} ")
    steps = steps.replace("/opt/traingate", str(prefix)).replace("/opt/builder", str(source / ".builder"))
    assert "/opt/" not in steps.replace(sys.executable, "")
    for instruction, rest in re.findall(r"^(COPY|RUN) ([^-].*)", steps, re.MULTILINE):
        if instruction == "COPY":
            copied = rest.split()[:-1]
            assert {f"!{name}" for name in copied} <= set((ROOT / ".dockerignore").read_text().split())
            copy(copied, source)
        else:
            run(source, "sh", "-c", rest)


@needs_locked_wheels
@pytest.mark.parametrize("install", [from_wheel, from_git, by_the_dockerfiles_steps])
def test_check_and_serve_work(install, locked_wheels, tmp_path, monkeypatch):
    install(tmp_path / "source", tmp_path / "prefix")
    shutil.rmtree(tmp_path / "source")
    monkeypatch.chdir(tmp_path)
    # As in the image, there is no home.
    command = ["env", "PYTHONPATH=", "HOME=/dev/null", tmp_path / "prefix/bin/traingate"]
    job = jobset({f"{POD}.imagePullSecrets": FORBIDDEN})
    checked = subprocess.run([*command, "check", "-"], input=json.dumps(job).encode(), capture_output=True, check=False)
    assert (checked.returncode, checked.stderr) == (1, b"")
    assert b"forbidden-secrets" in checked.stdout
    with Server(tmp_path, command=command) as server:
        assert "forbidden-secrets" in server.review("/validate", job)["status"]["message"]
    generated = (tmp_path / "prefix").glob("lib/*/site-packages/webhook/cel/generated/*")
    assert sorted(file.name.partition("-")[0] for file in generated) == ["tables", "trees.json"]
    (installed,) = (tmp_path / "prefix").glob("lib/*/site-packages/traingate-*.dist-info")
    assert "License-Expression: Apache-2.0" in (installed / "METADATA").read_text()
    assert "Apache License" in (installed / "licenses/LICENSE").read_text()


@needs_locked_wheels
@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_each_dependency_has_a_wheel_for_the_images_base(architecture):
    download_locked_wheels(*(f"--platform={tag}_{architecture}" for tag in MANYLINUX))
    assert list(WHEELS.glob(f"cryptography-*manylinux*{architecture}.whl"))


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
