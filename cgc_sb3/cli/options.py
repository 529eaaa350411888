"""The options and the output that commands share."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(1, 10**12)
SEED = click.IntRange(0, 2**63 - 1)
IMPORTED = "cgc.imported"
"""The key of `--import`'s values in the context's `meta`."""
PICTURES = (".png", ".svg", ".pdf")


def _assignments(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    values = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise click.BadParameter(f"expected NAME=VALUE, not {pair!r}")
        if name in values:
            raise click.BadParameter(f"{name} is given twice")
        values[name] = _value(text)
    return values


def _value(text: str) -> Any:
    """A number, a list of numbers, a truth value, None, or else text."""
    words = {"none": None, "null": None, "true": True, "false": False}
    if text.lower() in words:
        return words[text.lower()]
    if text.lstrip("+-").isdecimal() and abs(float(text)) >= 2**63:
        raise click.BadParameter(f"{text:.80} is too large")
    if "," in text or text.startswith(("[", "(")):
        entries = [_value(entry.strip()) for entry in text.strip("[]()").split(",") if entry.strip()]
        return text if any(isinstance(entry, str) for entry in entries) else entries
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


def assignments(flag: str, name: str, help: str) -> Callable[[Command], Command]:
    """A repeatable NAME=VALUE option, which the command gets as a dict."""
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_assignments, help=help)


def _import(context: click.Context, option: click.Parameter, modules: Sequence[str]) -> None:
    context.meta[IMPORTED] = modules
    for module in modules:
        from cgc_sb3.user_modules import import_module

        import_module(module)


imports = click.option(
    "--import",
    multiple=True,
    metavar="MODULE_OR_FILE",
    callback=_import,
    expose_value=False,
    help="Python code that registers an environment. Repeatable.",
)
env_arg = assignments("--env-arg", "env_args", "An argument for the environment, such as slip=0. Repeatable.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
seed = click.option("--seed", type=SEED, default=0, show_default=True)
last = click.option("--last", is_flag=True, help="Use the policy that training ended with, not the best.")
force = click.option("--force", is_flag=True, help="Replace output files that exist.")


def style(command: Command) -> Command:
    """How frames look. The command gets the fields of `Style`."""
    theme = click.option("--theme", type=click.Choice(["dark", "light"]), default="dark", show_default=True)
    scale = click.option("--scale", type=float, default=1.0, help="A multiple of the frames' usual size.")
    panel = click.option("--panel/--no-panel", default=True, help="Show the side panel, or leave it out.")
    return theme(scale(panel(command)))


def emit(as_json: bool, record: dict[str, Any], text: str) -> None:
    """Print a command's result, in the form that was asked for."""
    click.echo(json.dumps(record, allow_nan=False) if as_json else text)


def tell(message: str) -> None:
    """Print a remark on standard error."""
    click.echo(message, err=True)


def refuse_given(reason: str, *names: str) -> None:
    """Refuse those of the command's options that the user gave, where they would have no effect."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is click.core.ParameterSource.COMMANDLINE:
            raise click.ClickException(f"{option.opts[0]} has no effect {reason}")


@contextmanager
def output(path: Path | None, force: bool, suffixes: Sequence[str] = ()) -> Iterator[Any]:
    """Yield where to write an output file, or None if none is wanted. Enter it before the work, to refuse early.

    The file appears only once it is whole. Without `force` it replaces none, not even one that was made meanwhile.
    """
    from cgc_envs.files import replacing

    if path is None:
        yield None
        return
    if path.is_dir():
        raise click.ClickException(f"{path} already exists: it is a folder, so name a file")
    if path.exists() and not force:
        raise click.ClickException(f"{path} already exists: choose another name, or add --force")
    if suffixes and path.suffix.lower() not in suffixes:
        raise click.ClickException(f"{path}: the name must end in {' or '.join(suffixes)}")
    with replacing(path, overwrite=force) as partial:
        yield partial
