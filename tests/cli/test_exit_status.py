"""Exit status 1 means denied. These are the other ways for a run to end, each in a real process."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox.processes import wait_for
from sandbox.server import TRAINGATE
from tests.manifests import TTL, jobset

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full or /proc")
TWO_CORES = "import os; os.sched_getaffinity = lambda _: {0, 1}"
# A child says that it has started, and then takes as long as the test needs.
SLOW_CHILDREN = f"""{TWO_CORES}
import time
os.register_at_fork(after_in_child=lambda: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(float(os.environ["NAP"]))))
"""
WINDOWS = """
import os, signal, sys
for name in ("getuid", "geteuid", "getgid", "fork", "sched_getaffinity", "fchmod", "killpg", "setsid"):
    delattr(os, name)
del signal.SIGKILL, signal.SIGHUP, signal.pthread_sigmask
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
"""
COMMANDS = [
    ["check"],
    ["check", "-o", "json"],
    ["mutate"],
    ["explain"],
    ["rehearse", "-o", "json"],
    ["eval", "1", "-f"],
]


def after(setup):
    """The command, in a Python that has first run `setup`."""
    return [sys.executable, "-c", f"{setup}\nfrom webhook.cli.main import run\nrun()"]


def run(*command, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(list(map(str, command)), text=True, check=False, timeout=120, **pipes | settings)


def in_shell(script, *arguments, **settings):
    return run("sh", "-c", script, "sh", *TRAINGATE, *arguments, **settings)


@pytest.fixture
def valid(write):
    return write("jobs/a.yaml", jobset())


@pytest.fixture
def many(write):
    """Enough for two processes, and for a report that no pipe can hold."""
    return write("many.yaml", *(jobset({TTL: 30}, f"job-{number}") for number in range(400)))


@contextlib.contextmanager
def started(*command, **variables):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | variables}
    # A shell starts a background job with SIGINT ignored, and the command would inherit that.
    settings["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(list(map(str, command)), text=True, start_new_session=True, **settings) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_ctrl_c_while_waiting_for_input(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.yaml")
    with started(*TRAINGATE, "check", pipe) as process, pipe.open("w"):
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


def test_ctrl_c_ends_the_children_too(many):
    with started(*after(SLOW_CHILDREN), "check", many, NAP="600") as process:
        assert [process.stdout.readline().strip().isdecimal() for _ in range(2)] == [True, True]
        os.killpg(process.pid, signal.SIGINT)
        # The output ends only when the children are gone, since they hold it open.
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


def test_a_killed_child_ends_the_run(many):
    with started(*after(SLOW_CHILDREN), "check", many, NAP="600") as process:
        os.kill(int(process.stdout.readline()), signal.SIGKILL)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, "checked" in out) == (2, False)
    assert err.startswith("error: a worker process was killed by signal 9")


def test_a_child_that_is_killed_while_it_sends_its_results_ends_the_run(many):
    setup = f"""{TWO_CORES}
import signal
from multiprocessing.connection import Connection
def send_half(connection, message):
    os.write(connection.fileno(), len(message).to_bytes(4) + message[: len(message) // 2])
    os.kill(os.getpid(), signal.SIGKILL)
os.register_at_fork(after_in_child=lambda: setattr(Connection, "send_bytes", send_half))
"""
    with started(*after(setup), "check", many) as process:
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (2, "")
    assert err.startswith("error: a worker process was killed by signal 9")


@needs_linux
def test_children_do_not_outlive_a_killed_run(many):
    def has_ended(pid):
        status = Path(f"/proc/{pid}/status")
        return not status.exists() or "(zombie)" in status.read_text()

    with started(*after(SLOW_CHILDREN), "check", many, NAP="1") as process:
        children = [int(process.stdout.readline()) for _ in range(2)]
        process.kill()
        wait_for(lambda: all(map(has_ended, children)), "the children to end")
        assert process.stderr.read() == ""


@pytest.mark.parametrize("allowed", [0, 1])
def test_the_run_is_whole_where_processes_cannot_be_started(many, allowed):
    setup = f"""{TWO_CORES}
forks = [os.fork] * {allowed}
def fork():
    if not forks:
        raise BlockingIOError
    return forks.pop()()
os.fork = fork
"""
    done = run(*after(setup), "check", many)
    assert (done.returncode, done.stderr) == (0, "")
    assert "400 objects checked: 0 denied, 400 with warnings" in done.stdout


@pytest.mark.parametrize(
    ("error", "message"),
    [("KeyError('s3cret')", "unexpected KeyError at "), ("EOFError", "unexpected EOFError"), ("MemoryError", "out of")],
)
def test_a_failure_of_our_own_is_no_denial_even_in_a_child(many, error, message):
    setup = f"""{TWO_CORES}
from webhook.offline.simulator import Simulator
def fail(*_):
    raise {error}
Simulator.apply = fail
"""
    done = run(*after(setup), "check", many)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith(f"error: {message}")
    assert "s3cret" not in done.stderr


@pytest.mark.parametrize("arguments", [["check"], ["mutate"], ["check", "--help"], ["--help"]])
def test_a_pipe_that_nobody_reads(valid, arguments):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with open(writing_end, "w") as pipe:
        done = run(*TRAINGATE, *arguments, valid, stdout=pipe)
    assert (done.returncode, done.stderr) == (2, "")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_report_that_is_cut_short(many, tmp_path, unbuffered):
    with started(*TRAINGATE, "check", many, "-o", "json", PYTHONUNBUFFERED=unbuffered) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (2, "")
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONUNBUFFERED": unbuffered}}
    done = in_shell('ulimit -f 8; "$@" > report', "check", many, **settings)
    assert (done.returncode, "the output cannot be written: File too large" in done.stderr) == (2, True)


@needs_linux
@pytest.mark.parametrize("arguments", COMMANDS)
def test_a_full_disk(valid, arguments):
    done = in_shell('"$@" > /dev/full', *arguments, valid)
    assert done.returncode == 2
    assert done.stderr == "error: the output cannot be written: No space left on device; send it elsewhere\n"


@needs_linux
@pytest.mark.parametrize("arguments", [["check", "absent.yaml"], ["check", "--no-such-flag"]])
def test_an_error_that_cannot_be_told(arguments):
    assert in_shell('"$@" 2> /dev/full', *arguments).returncode == 2


@pytest.mark.parametrize(
    ("closing", "path", "status", "message"),
    [
        ("<&-", "a.yaml", 0, ""),
        ("2>&-", "a.yaml", 0, ""),
        ("2>&-", "absent.yaml", 2, ""),
        ("<&-", "-", 2, "error: <stdin>: cannot be read: Bad file descriptor\n"),
        (">&-", "a.yaml", 2, "error: the output cannot be written: Bad file descriptor; send it elsewhere\n"),
        ("<&- >&- 2>&-", "a.yaml", 2, ""),
    ],
)
def test_closed_streams(valid, closing, path, status, message):
    done = in_shell(f'"$@" {closing}', "check", path, cwd=valid.parent)
    assert (done.returncode, done.stderr) == (status, message)


def test_a_denial_is_still_1_with_standard_error_closed(write):
    assert in_shell('"$@" 2>&-', "check", write("a.yaml", jobset({TTL: "600"}))).returncode == 1


def test_links_that_lead_in_a_circle(traingate, valid):
    folder = valid.parent
    (folder / "up").symlink_to(folder)
    (folder / "notes").symlink_to("notes")
    note = f"note: not read (a broken link): {folder}/notes"
    assert traingate("check", folder) == (0, f"{note}\n\n1 object checked: 0 denied, 0 with warnings\n", "")
    (folder / "loop.yaml").symlink_to("loop.yaml")
    assert "1 object checked" in traingate("check", folder).out
    for arguments in ([folder], [folder / "loop.yaml"], [valid, "--context", folder], [valid, "-p", folder]):
        ran = traingate("check", *arguments)
        assert (ran.status, "loop.yaml: cannot be read: Too many levels" in ran.err) == (2, True)


def test_without_what_windows_lacks(many):
    done = run(*after(WINDOWS), "check", many)
    assert (done.returncode, done.stderr, "400 objects checked" in done.stdout) == (0, "", True)
    assert run(*after(WINDOWS), "--help").returncode == 0
    refused = run(*after(WINDOWS), "serve")
    assert (refused.returncode, "serve does not run on Windows" in refused.stderr) == (2, True)
