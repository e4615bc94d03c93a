import os
import subprocess

import pytest

from sandbox.server import TRAINGATE
from tests.manifests import config, jobset
from webhook import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "traingate"


def test_an_entry_is_used_until_what_it_depends_on_changes(folder):
    assert cache.remember("a", lambda: "first", depends_on=1) == "first"
    assert cache.remember("a", lambda: "second", depends_on=1) == "first"
    assert cache.remember("a", lambda: "third", depends_on=2) == "third"


def test_a_damaged_entry_is_built_again(folder):
    cache.remember("a", lambda: "stored")
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    places = [*range(40), *range(len(whole) - 40, len(whole))]
    changed = [whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :] for place in places]
    for content in (*changed, b"", whole[:-1], whole + b"\0", bytes(len(whole))):
        entry.write_bytes(content)
        assert cache.remember("a", lambda: "built") == "built"
    assert cache.remember("a", lambda: "built again") == "built"


def test_an_entry_that_cannot_be_written_leaves_nothing_behind(folder):
    cache.remember("a", lambda: "stored")
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert cache.remember("a", lambda: "built") == "built"
    assert list(folder.iterdir()) == [entry]


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    cache.remember("a", lambda: "stored")
    folder.chmod(0o777)
    assert cache.remember("a", lambda: "built") == "built"


def test_a_changed_byte_in_each_entry_changes_no_verdict(folder, write):
    def check():
        command = [*TRAINGATE, "check", write("a.yaml", jobset())]
        done = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout, done.stderr

    admitted = 0, "1 object checked: 0 denied, 0 with warnings\n", ""
    assert check() == admitted
    # Each of these leaves an entry that still unpickles.
    changes = {
        "schemas": (b"replicatedJobs", b"replicatedJobz"),
        "kinds": (b"replicatedJobs", b"replicatedJobz"),
        "builtin-policies": (b"workload", b"worklaad"),
        "cel-grammar": (b"IDENT", b"IDENX"),
    }
    entries = {entry.stem: entry for entry in folder.iterdir()}
    assert entries.keys() == changes.keys()
    for name, (right, wrong) in changes.items():
        before, found, rest = entries[name].read_bytes().rpartition(right)
        assert found
        entries[name].write_bytes(before + wrong + rest)
    assert check() == admitted
    assert not any(wrong in entries[name].read_bytes() for name, (_, wrong) in changes.items())


def test_a_config_that_was_valid_does_not_vouch_for_an_edited_one(folder, traingate, write):
    def status_with(enabled):
        return traingate("policies", "-c", write("c.yaml", config({"policies": {"ttl": {"enabled": enabled}}}))).status

    assert [status_with(enabled) for enabled in (True, True, 1, 1, True)] == [0, 0, 2, 2, 0]
