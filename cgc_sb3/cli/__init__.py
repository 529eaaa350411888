"""The `cgc` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import glob
import os
import sys
import warnings
from typing import Any

import click

from cgc_sb3.cli import experiments, machines, runs, worlds


class _UserCodeError(Exception):
    """Carries an error past click, which takes `EOFError` for Ctrl-D and `BrokenPipeError` for a closed output."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (OSError, EOFError) as error:
            from cgc_envs.files import comes_from_user_code

            if comes_from_user_code(error):
                raise _UserCodeError(error) from None
            raise


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="cgc-rl")
def cgc() -> None:
    """Reinforcement learning with reward machines in partially observable worlds.

    ENV is an ID, with or without cgc/. Start with: cgc demo
    """


for _command in (*worlds.COMMANDS, *runs.COMMANDS, *experiments.COMMANDS, machines.machine):
    cgc.add_command(_command)


def _collect_garbage_rarely() -> None:
    """Importing torch makes a million objects that are never garbage. Going over them takes a quarter of a demo."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # Python would go over them once more on its way out


def _expand_paths(arguments: list[str]) -> list[str]:
    """Windows' shells leave `~/runs` and `runs/*` to the program. click would also expand the formula `~a U b`."""
    expanded = []
    for argument in arguments:
        if argument == "~" or argument.startswith(("~/", "~\\")):
            argument = os.path.expanduser(argument)
        has_wildcard = "*" in argument or "?" in argument
        matches = sorted(glob.glob(argument, recursive=True)) if has_wildcard else []
        expanded += matches or [argument]
    return expanded


def main(arguments: list[str] | None = None) -> int:
    """A user's mistake gets one line and exit status 2. Anything else is a bug, and keeps its traceback."""
    if arguments is None:  # the process is ours
        _collect_garbage_rarely()
        arguments = _expand_paths(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
            return int(cgc.main(arguments, prog_name="cgc", standalone_mode=False) or 0)
    except _UserCodeError as carrier:
        users_error = carrier.error
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return 130
    except MemoryError as error:
        click.echo(f"Error: there is not enough memory for this. {error}", err=True)
        return 2
    except (OSError, ValueError) as error:
        errors = sys.modules.get("cgc_envs.errors")
        if not isinstance(error, OSError) and not (errors and isinstance(error, errors.InputError)):
            raise
        click.echo(f"Error: {error}", err=True)
        return 2
    raise users_error  # outside the handler, so that the traceback does not show the carrier
