"""A run keeps nothing for the next one, so it must be quick without."""

import binascii
import pickle
import subprocess
import sys

import pytest

from sandbox.processes import clean_environment
from tests.manifests import config, jobset, policy


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def python(home):
    environment = clean_environment() | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "TMPDIR"), str(home))
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )


@pytest.fixture
def check_with_everything(python, write):
    own = write("policy.yaml", policy(validations=[{"name": "any", "expression": "true"}]))
    settings = write("config.yaml", config({"workloadKinds": ["Job"]}))
    return lambda: python("-m", "webhook", "check", write("a.yaml", jobset()), "-p", own, "-c", settings)


def test_a_run_leaves_nothing_behind(check_with_everything, home):
    check_with_everything()
    assert list(home.iterdir()) == []


def test_an_entry_in_the_cache_of_an_earlier_release_is_not_run(check_with_everything, home, tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "was-run"), "w")

    content = pickle.dumps(MakesAFile())
    (home / "traingate").mkdir(mode=0o700)
    for name in ("builtin-policies", "cel-grammar", "checked-config", "kinds", "optional-kinds", "schemas"):
        entry = home / "traingate" / f"{name}.{sys.implementation.cache_tag}"
        entry.write_bytes(binascii.crc32(content).to_bytes(4) + content)
    assert "1 object checked" in check_with_everything().stdout
    assert not (tmp_path / "was-run").exists()


def test_a_first_check_imports_nothing_that_is_slow_and_seldom_needed(python, write):
    done = python("-X", "importtime", "-m", "webhook", "check", write("a.yaml", jobset()))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "webhook.cel.compiler" in imported
    assert imported.isdisjoint({"pickle", "multiprocessing", "subprocess", "jsonschema", "kubernetes", "rich"})
    assert "urllib3" not in imported
    assert "lark" not in imported, "a built-in expression was parsed; if it is new, run: make .venv/.installed-dev"


def test_help_does_not_import_the_kubernetes_client(python):
    done = python("-X", "importtime", "-m", "webhook", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "webhook.cli.clusters" in imported
    assert "kubernetes" not in imported
