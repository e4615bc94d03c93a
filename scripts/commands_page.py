"""The docs' page on the commands and their flags, from what `--help` is made of.

Click's own formatting is not used, because it wraps lines at the width of the terminal.
"""

import inspect
import textwrap
from collections.abc import Iterator

import click

from scripts import markdown
from webhook.cli.main import main

_INTRODUCTION = """\
# Commands

This page lists every command and flag. `traingate COMMAND --help` prints the same text.
[Checking manifests](checker.md) explains how the commands read files and what they report.

```sh
traingate check jobs/ --config config.yaml --output json
```

Where a flag has a variable, that environment variable sets it too. The flag wins if both are given.
"""


def generate() -> str:
    return render(main)


def render(group: click.Group) -> str:
    root = click.Context(group, info_name="traingate")
    commands = {name: command for name in group.list_commands(root) if (command := group.get_command(root, name))}
    overview = (
        (f"[`{name}`](#traingate-{name})", markdown.described(command.short_help, name, "give it a short_help"))
        for name, command in commands.items()
    )
    blocks = [_INTRODUCTION, markdown.table(("Command", "Description"), overview), *_section(root)]
    for name, command in commands.items():
        blocks += _section(click.Context(command, parent=root, info_name=name))
    return markdown.page("webhook/cli/", blocks)


def _section(context: click.Context) -> Iterator[str]:
    command, path = context.command, context.command_path
    markdown.described(command.help, path, "give it a docstring")
    yield f"## {path}"
    yield f"```text\n{path} {' '.join(command.collect_usage_pieces(context))}\n```"
    yield from _paragraphs(command.help or "")
    if options := [each for each in command.params if isinstance(each, click.Option) and not each.hidden]:
        yield markdown.table(("Flag", "Description"), (_row(option, context) for option in options))
    yield from _paragraphs(command.epilog or "")


def _paragraphs(text: str) -> Iterator[str]:
    """Python 3.13 and later remove a docstring's indentation themselves, and earlier releases do not."""
    for paragraph in inspect.cleandoc(text).partition("\f")[0].split("\n\n"):
        first, _, rest = paragraph.partition("\n")
        # This is how Click is told to keep a paragraph's lines as they are.
        if first.strip() == "\b":
            yield f"```text\n{textwrap.dedent(rest)}\n```"
        else:
            yield markdown.escaped(" ".join(paragraph.split()))


def _row(option: click.Option, context: click.Context) -> tuple[str, str]:
    flag = ", ".join([*option.opts, *option.secondary_opts])
    if not option.is_flag:
        flag += f" {option.make_metavar(context).removesuffix(' RANGE')}"
    sentences = [
        markdown.escaped(markdown.described(option.help, f"{context.command_path} {flag}", "give it a help text"))
    ]
    extra = option.get_help_extra(context)
    if "required" in extra:
        sentences.append("Required.")
    if "default" in extra:
        sentences.append(f"Default: `{extra['default']}`.")
    if "range" in extra:
        sentences.append(f"Range: `{extra['range']}`.")
    sentences += [f"Variable: `{variable}`." for variable in extra.get("envvars", ())]
    return f"`{flag}`", " ".join(sentences)
