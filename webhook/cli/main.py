"""The `traingate` command. Each subcommand's module is imported only when it is used."""

import gc
import importlib

import click

from webhook import __version__
from webhook.cli import process, terminal
from webhook.text import nearest

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_COMMANDS = {
    "audit": "audit",
    "certs": "certs",
    "check": "check",
    "doctor": "doctor",
    "eval": "evaluate",
    "explain": "explain",
    "mutate": "mutate",
    "policies": "policies",
    "rehearse": "rehearse",
    "serve": "serve",
    "snapshot": "snapshot",
    "test": "test",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"webhook.cli.commands.{_COMMANDS[cmd_name]}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Click suggests only commands that it has loaded."""
        if args[0] not in _COMMANDS and not ctx.resilient_parsing and (close := nearest(args[0], _COMMANDS)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close!r}?")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with process.past_click():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with process.past_click():
            return self._invoke_and_report(ctx)

    def _invoke_and_report(self, ctx: click.Context) -> object:
        # These bring libraries with them. A failure or Ctrl-C while they load can be caught only from here on.
        from webhook.cluster.interface import Frozen, ReadFailed  # noqa: PLC0415 (part of loading a subcommand)
        from webhook.manifests.document import InputError, InputErrors  # noqa: PLC0415 (the same)

        try:
            return super().invoke(ctx)
        except InputErrors as several:
            terminal.print_errors(several.errors)
        except InputError as error:
            terminal.print_errors([error])
        except Frozen as error:
            terminal.print_errors([InputError(str(error))])
        except ReadFailed as error:
            terminal.print_errors([InputError(f"{error}; check the kubeconfig and your permissions")])
        raise SystemExit(terminal.COULD_NOT_RUN)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="traingate")
def main() -> None:
    """Admission webhook and CI checker for JobSets, TrainJobs and training runtimes.

    Start with `traingate check FILE`, or with `traingate explain jobset/NAME` for a job that does not start.

    Exit status: 0 if all was admitted, 1 if something was denied, 2 if the command could not run, 130 if it was
    interrupted.
    """


def run() -> None:
    process.open_standard_streams()
    # Start-up makes modules and compiled policies, which stay to the end. Collecting among them would find nothing.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    with process.ending_quickly(), process.ending_on_failure():
        main(prog_name="traingate")
