"""The policy and `workload.launches`, as `traingate check`, `eval` and `explain` show them."""

from pathlib import Path

import pytest

from tests.launch.jobs import C10D, CONTAINER, STATIC, jobset, named, shell

CASES = Path(__file__).parents[1] / "data/launches/cases"
EXPECTED = {
    "command-replaces-sshd": ("sshd", "spec.trainer.command", "in place of sshd"),
    "host-network-dns": ("dns", ".hostNetwork", "ClusterFirstWithHostNet"),
    "jax-processes": ("nodes", ".env[0].value", "set JAX_NUM_PROCESSES to 2"),
    "no-shm": ("shared-memory", ".resources", "64 MiB"),
    "nproc-high": ("processes", ".command[2]", "set --nproc_per_node=4"),
    "ray-entry-gpus": ("ray", "spec.entrypointNumGpus", "no Ray pod has one"),
    "ray-version": ("ray", ".image", "Ray 2.46.0 and these workers 2.9.0"),
    "readiness-deadlock": ("dns", ".publishNotReadyAddresses", "only once its pod is ready"),
    "tj-mpi-np": ("slots", "spec.trainer.command[2]", "set -np 2, or numProcPerNode to 8"),
    "tj-python": ("launcher", "spec.trainer.command[0]", "run torchrun train.py"),
    "tpu-partial-slice": ("tpu-slice", ".parallelism", "needs 4 pods of 4 chips"),
}


def _check(traingate, file):
    flags = {"cluster.yaml": "--context", "context.yaml": "--context", "config.yaml": "--config"}
    more = [f"{flag}={file.parent / name}" for name, flag in flags.items() if (file.parent / name).exists()]
    (result,) = traingate("check", file, "-o", "json", *more).json()["results"]
    return [finding for finding in result["findings"] if finding["policy"] == "launch"]


@pytest.mark.parametrize("name", sorted(folder.name for folder in CASES.iterdir()))
def test_each_case_gets_its_finding(traingate, name):
    rule, field, words = EXPECTED[name]
    (finding,) = _check(traingate, CASES / name / "job.yaml")
    assert (finding["rule"], finding["action"]) == (rule, "Warn")
    assert finding["field"].endswith(field)
    assert words in finding["message"]


def test_a_trainjob_that_keeps_its_runtimes_commands_is_sound(traingate):
    assert _check(traingate, CASES / "command-replaces-sshd/fixed.yaml") == []


def test_a_finding_points_at_its_line_inside_the_script(traingate):
    file = Path(__file__).parents[2] / "examples/hangs/job.yaml"
    lines = file.read_text().splitlines()
    count, address = sorted(_check(traingate, file), key=lambda finding: finding["line"])
    assert "--nnodes=$NODES" in lines[count["line"] - 1]
    assert "--master-addr=" in lines[address["line"] - 1]
    assert count["message"].startswith("line 2 of the script: ")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (STATIC, ["torchrun", 2, 1, "llm-w-0-0.llm:29500"]),
        (C10D.replace("=2", "=2:4 --nproc-per-node=8"), ["torchrun", 2, 8, "llm-w-0-0.llm:29400"]),
        (
            shell("torchrun --nnodes=$((1 + 1)) --nproc-per-node=auto --master-addr=$A t.py"),
            ["torchrun", None, None, None],
        ),
        (shell("if true; then torchrun --nnodes=2 t.py; fi"), ["torchrun", None, None, None]),
        ("accelerate launch --num_machines 2 --num_processes 16 t.py", ["accelerate", 2, 8, None]),
        ("mpirun -np 4 -N 2 ./test -n 50", ["mpirun", None, 2, None]),
    ],
)
def test_policies_see_each_launch(traingate, write, command, expected):
    fields = "l.job, l.container, l.launcher, l.nodes, l.processesPerNode, l.endpoint"
    shown = traingate("eval", f"workload.launches.map(l, [{fields}])", "-f", write("a.yaml", named(jobset(command))))
    assert shown.json() == [["w", "train", *expected]]


def test_idle_gpus_are_a_note_and_no_warning(traingate, write):
    changes = {f"{CONTAINER}.resources": {"limits": {"nvidia.com/gpu": 8}}, f"{CONTAINER[:-14]}.hostIPC": True}
    file = write("a.yaml", named(jobset(STATIC, changes=changes)))
    assert (
        "1 of each pod's 8 GPUs, so the rest may stand idle; set --nproc-per-node=8" in traingate("explain", file).out
    )
    assert _check(traingate, Path(file)) == []


def test_a_script_that_is_too_large_is_not_passed_over_in_silence(traingate, write):
    file = write("a.yaml", named(jobset(shell("echo a\n" * 10_000 + STATIC))))
    assert "is too large or unusual to be read" in traingate("explain", file).out


def test_the_reference_shows_the_real_output(traingate, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    page = Path("docs/reference/will-it-start/launch.md").read_text()
    assert traingate("check", "examples/hangs/job.yaml").out in page
