"""What the generated look-up pages share."""

import re
from collections.abc import Iterable, Sequence


class DescriptionError(Exception):
    """An entry of a page has no description, or a description has no entry."""


def described(description: str | None, entry: str, remedy: str) -> str:
    """The description on one line. Raises DescriptionError if it is empty."""
    if text := " ".join((description or "").split()):
        return text
    raise DescriptionError(f"{entry} has no description; {remedy}")


def require_same_names(actual: Iterable[str], documented: Iterable[str], prefix: str, file: str) -> None:
    """For descriptions that stand apart from the code. Raises DescriptionError unless both have the same names."""
    actual, documented = set(actual), set(documented)
    problems = [f"{prefix}{name} has no description; add one to {file}" for name in sorted(actual - documented)]
    problems += [f"{prefix}{name} does not exist; remove it from {file}" for name in sorted(documented - actual)]
    if problems:
        raise DescriptionError("\n".join(problems))


def escaped(text: str) -> str:
    """For text that was written for a terminal, in which `<` and `*` are not markup."""
    return re.sub(r"`[^`]*`|[<*]", lambda found: {"<": "&lt;", "*": "\\*"}.get(found[0], found[0]), text)


def with_links(text: str) -> str:
    """A comment or a schema names a page by its path in the repository. On a page, that becomes a link."""
    text = re.sub(r"docs/reference/([\w/-]+\.md)(#[\w-]+)?", r"[\1](\1\2)", text)
    return text.replace("certs/README.md", "[certs/README.md](../../certs/README.md)")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row(heads), "|" + "---|" * len(heads), *map(_row, rows)]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page(source: str, blocks: Iterable[str]) -> str:
    body = "\n\n".join(block.strip() for block in blocks if block)
    return f"<!-- Generated from {source} by `make generate`. -->\n{body}\n"
