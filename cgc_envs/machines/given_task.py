"""Turning a task, as users give it, into a machine."""

import os
from collections.abc import Mapping

from cgc_envs.errors import InputError, unknown
from cgc_envs.files import PathLike
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.syntax import looks_like_ltl

FILE_SUFFIXES = (".rm", ".txt")


def as_machine(
    task: RewardMachine | PathLike,
    named: Mapping[str, RewardMachine] | None = None,
    folder: PathLike = "",
    dialect: str | None = None,
) -> RewardMachine:
    """The machine for a task.

    :param task: a machine, one of the `named` tasks, a machine file or an LTLf formula, tried in that order.
    :param named: the tasks that have names, such as a world's own.
    :param folder: where a relative path starts.
    :param dialect: the dialect of a file, if it is not to be told from its shape.
    """
    if isinstance(task, RewardMachine):
        return task
    if not isinstance(task, str | os.PathLike):
        raise InputError(f"a task must be a name, a machine, a machine file or a formula, not {task!r}")
    if named and task in named:
        return named[str(task)]
    path = os.path.join(folder, task)
    if not isinstance(task, str) or os.path.isfile(path) or task.lower().endswith(FILE_SUFFIXES):
        return RewardMachine.load(path, dialect)
    if not looks_like_ltl(task):
        cause = unknown("task or machine file", task, named) if named else f"{path[:200]}: no such file"
        raise InputError(f"{cause} (a formula needs an operator, as in `F goal`)")
    if dialect is not None:
        raise InputError(f"a dialect applies to machine files, but {task[:80]!r} is a formula")
    return RewardMachine.from_ltl(task)
