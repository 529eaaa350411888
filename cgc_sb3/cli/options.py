"""The options and the output that commands share."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)


def _assignments(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    values = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or not name:
            raise click.BadParameter(f"expected NAME=VALUE, not {pair!r}")
        values[name] = _value(text)
    return values


def _value(text: str) -> Any:
    """A number, a list of numbers, None, or else text."""
    if text.lower() in ("none", "null"):
        return None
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
    return click.option(flag, name, multiple=True, metavar="NAME=VALUE", callback=_assignments, help=help)


env_arg = assignments("--env-arg", "env_args", "An argument for the environment, such as slip=0. Repeatable.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")
seed = click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
force = click.option("--force", is_flag=True, help="Replace output files that exist.")


def emit(as_json: bool, record: dict[str, Any], text: str) -> None:
    click.echo(json.dumps(record, allow_nan=False) if as_json else text)


def tell(message: str) -> None:
    click.echo(message, err=True)


def check_new(force: bool, *paths: Path | None) -> None:
    for path in paths:
        if path is not None and (path.is_dir() or (path.exists() and not force)):
            advice = "it is a folder, so name a file" if path.is_dir() else "choose another name, or add --force"
            raise click.ClickException(f"{path} already exists: {advice}")
