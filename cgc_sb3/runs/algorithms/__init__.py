"""The algorithms of `cgc train`. Each file here is one, and is imported only when it is chosen.

A file's name is its `--algo`, with `_` for `-`. Its docstring describes it in `cgc list`, and it sets `LEARNER` to a
subclass of `Learner`.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cgc_sb3.runs.learner import Learner


def algorithm_files() -> dict[str, Path]:
    """Each algorithm's file, by its name."""
    return {path.stem.replace("_", "-"): path for folder in __path__ for path in sorted(Path(folder).glob("[!_.]*.py"))}


def describe_algorithm(name: str) -> str:
    """The first line of its docstring, read without importing torch."""
    return (ast.get_docstring(ast.parse(algorithm_files()[name].read_bytes())) or "").partition("\n")[0]


def learner_class(name: str) -> "type[Learner]":
    """The class that trains this algorithm."""
    from cgc_envs.errors import check_choice

    check_choice("algorithm", name, files := algorithm_files())
    learner: type[Learner] = importlib.import_module(f"{__name__}.{files[name].stem}").LEARNER
    return learner
