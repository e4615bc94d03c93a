"""Input past each limit. The tests show that it is refused under a memory cap, and the benchmark how soon."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from webhook.manifests.reading import MAX_FILE_SIZE

# Runs the command that follows with 512 MiB of address space.
CAPPED = ("sh", "-c", 'ulimit -v 524288; exec "$@"', "sh")


class Excess(NamedTuple):
    # Writes what it needs into a folder, and gives traingate's arguments.
    arguments: Callable[[Path], list[str]]
    refusal: str


def _file(text: str, *command: str, size: int = 0) -> Callable[[Path], list[str]]:
    def arguments(folder: Path) -> list[str]:
        with (folder / "input.yaml").open("w") as file:
            file.write(text)
            file.truncate(size or len(text))
        return [*command, file.name]

    return arguments


def _expression(source: str) -> Callable[[Path], list[str]]:
    return _file(f"items: {list(range(10_000))}", "eval", source, "-f")


_ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
_TRIPLE_LOOP = "object.items.all(a, object.items.all(b, object.items.all(c, a + b + c >= 0)))"
EXCESSES = {
    "an expression of 100,001 characters": Excess(_expression("1+" * 50_000 + "1"), "100,000"),
    "an expression nested 10,000 deep": Excess(_expression("(" * 10_000 + "1" + ")" * 10_000), "250"),
    "an unterminated string of 40,000 escapes": Excess(_expression("'" + "\\\\" * 40_000), "string"),
    "a triple loop over 10,000 items": Excess(_expression(_TRIPLE_LOOP), "cost budget"),
    "a string doubled 40 times": Excess(_expression("['ab']" + ".map(s, s + s)" * 40), "cost budget"),
    "a file over the size limit": Excess(_file("", "check", size=MAX_FILE_SIZE + 1), "larger than"),
    "YAML nested 1,000,000 deep": Excess(_file("a: " + "[" * 10**6, "check"), "nested more than"),
    "JSON nested 1,000,000 deep": Excess(_file('{"a":' * 10**6, "check"), "nested more than"),
    "aliases that multiply 30 times": Excess(_file(_ALIASES, "check"), "aliases expand"),
}
