"""Scripts against the real bash, and seeded searches for a command or a script that breaks the analysis."""

import os
import random
import shutil
import subprocess

import pytest

from tests.launch.jobs import C10D, CONTAINER, FIRST, INDEX, STATIC, field, jobset, named, shell
from tests.launch.judging import all_findings, findings
from tests.reviewing import workload_of
from webhook.launch import scripts
from webhook.launch.containers import containers_by_pod_set
from webhook.launch.values import UNKNOWN

ROUNDS = int(os.environ.get("LAUNCH_FUZZ", "300"))
PARTS = [
    "a",
    "4",
    "-x",
    "=",
    ".",
    "/",
    ":",
    "$A",
    "${B}",
    '"$A"',
    '"${B} c"',
    '" $C "',
    "'$A b'",
    "\\ ",
    "\\$A",
    '"\\$A\\b"',
]
PARTS += ["${C:-d}", "$1", '"$2"', '"$@"', "$E", '"a\nb"', "\\\n", "$((1+1))", "$(echo e)", '"$A$B"', "$A-$B", '""']
STATEMENTS = [
    *("{name}={word}", "export {name}={word}", "{name}+={word}", "{name}={word} true", "unset {name}", "shift"),
    *("true && {name}={word}", "false && {name}={word}", "true || {name}={word}", "false || {name}={word}"),
    *("({name}={word})", "{{ {name}={word}; }}", "{name}={word} | true", "# {name}={word}", "set -- {word}"),
    *("if true; then {name}={word}; fi", "for {name} in x; do :; done", "f() {{ {name}={word}; }}", "f"),
    *("read {name} <<< x", "(({name}=3))", "declare {name}={word}", "eval {name}=z", ": ${{{name}:=q}}"),
]


def _container(manifest):
    return containers_by_pod_set(workload_of(named(manifest)))[0].containers[0]


def _script(choose):
    def word():
        return "".join(choose.choices(PARTS, k=choose.randint(1, 3)))

    lines = [
        choose.choice(STATEMENTS).format(name=choose.choice("ABCE"), word=word()) for _ in range(choose.randint(0, 4))
    ]
    return "\n".join([*lines, f"torchrun {word()} {word()} end"])


@pytest.mark.skipif(not shutil.which("bash"), reason="install bash")
def test_arguments_that_are_taken_as_known_are_those_that_bash_gives(tmp_path):
    variables = {"A": "1", "B": "two words", "C": "", "E": "e"}
    choose, compared = random.Random(1), 0
    for _ in range(ROUNDS):
        script, arguments = _script(choose), ["sh", "one", "t o"]
        # `$$` is how a manifest writes a dollar that the kubelet is to leave alone.
        launches = _container(jobset([*shell(script.replace("$", "$$")), *arguments], variables)).launches
        words = [word.text for launch in launches for word in launch.command.words[1:]]
        if not words or launches[0].command.is_conditional or UNKNOWN in "".join(words):
            continue
        command = [shutil.which("bash"), "-c", "torchrun() { printf '%s\\0' \"$@\"; }\n" + script, *arguments]
        real = subprocess.run(command, env=variables | {"PATH": ""}, cwd=tmp_path, capture_output=True, text=True)
        # An empty word is dropped in some places where bash keeps it, and a launcher makes nothing of one.
        assert list(filter(None, words)) == list(filter(None, real.stdout.split("\0"))), script
        compared += 1
    assert compared > ROUNDS / 4


_WORDS = f"""
    {STATIC} {C10D} ( ) {{ }} [ ] [[ ]] ` " ' $( ${{ $(( << <<E E < > | || && & ; ;; ! # if then fi for in do done while
    case esac export unset exec env sh -c python -m mpirun -np sleep infinity accelerate launch --num_machines
    --num_processes --nnodes --node-rank --standalone --rdzv-id -- - 0 -1 2:1 $(A) $(I) A= [::1]:1 {FIRST} é ²
"""
TOKENS = [*PARTS, *_WORDS.split(), "\n", "\n", "\r\n", "\0", "\ufdd0", "\ufdd1", "\ufdd5", "9" * 5000, ""]


def test_no_command_breaks_a_review():
    choose = random.Random(2)
    for _ in range(ROUNDS):
        words = choose.choice([STATIC, C10D, "python t.py", ""]).split()
        for _ in range(choose.randint(1, 8)):
            place = choose.randint(0, len(words))
            words[place : place + choose.randint(0, 1)] = [choose.choice(TOKENS)]
        names = (
            "A",
            "PATH",
            "PET_NNODES",
            "PET_RDZV_ENDPOINT",
            "MASTER_ADDR",
            "WORLD_SIZE",
            "RANK",
            "JAX_COORDINATOR_ADDRESS",
        )
        values = [*TOKENS, *["2", FIRST, INDEX, field("status.podIP")] * 20]
        env = {"I": INDEX} | {name: choose.choice(values) for name in choose.sample(names, choose.randint(0, 5))}
        command = choose.choice([words, shell(" ".join(words)), shell(" ".join(words)), shell("".join(words))])
        manifest = jobset(command, env, pods=choose.randint(0, 3), replicas=choose.randint(0, 2))
        assert all(len(each.message) < 700 for each in findings(manifest)), manifest


@pytest.mark.parametrize("wrong", [4, None, {"a": 1}, [[]], [4], "text", True])
@pytest.mark.parametrize("place", ["command", "args", "env[0].value", "env[0].valueFrom", "readinessProbe"])
def test_a_field_of_the_wrong_type_breaks_no_rule(place, wrong):
    from_policy = [
        each
        for each in all_findings(jobset(STATIC, {"A": "1"}, {f"{CONTAINER}.{place}": wrong}))
        if each.policy == "launch"
    ]
    assert all(each.outcome.name == "VIOLATION" for each in from_policy)


@pytest.mark.parametrize(
    ("opening", "closing"), [("( ", " )"), ("{ ", "; }"), ("a && ", ""), ("if a; then ", "; fi"), ('a "$(', ')"')]
)
def test_a_script_may_nest_as_deeply_as_its_size_allows(opening, closing):
    depth = (scripts.MAX_SCRIPT - 200) // len(opening + closing)
    container = _container(jobset(shell(f"{opening * depth}a{closing * depth}\n{STATIC}")))
    assert [launch.nodes.least for launch in container.launches] == [2]


@pytest.mark.parametrize("script", ["echo a\n" * 150_000, "a|" * 5000, "cat <<A " * 1000])
def test_a_script_past_a_limit_is_not_parsed(script):
    container = _container(jobset(shell(script + STATIC)))
    assert container.unread_script and not container.launches


def test_variables_that_double_each_other_become_unknown():
    env = {"V0": "ab"} | {f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(100)}
    assert not _container(jobset("a", env)).kubelet.variables.values["V100"].is_known
    (launch,) = _container(jobset(shell("A=ab\n" + "A=$A$A\n" * 100 + "torchrun --nnodes=$A t.py"))).launches
    assert launch.nodes is None
