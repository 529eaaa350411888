"""Turning a task, as users give it, into a machine."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cgc_envs.errors import InputError, unknown
from cgc_envs.files import PathLike
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import join_tasks
from cgc_envs.machines.syntax import looks_like_ltl

FILE_SUFFIXES = (".rm", ".txt")
Task = RewardMachine | PathLike
Tasks = Task | Sequence[Task] | Mapping[str, Task]


def as_machine(
    task: Tasks,
    named: Mapping[str, RewardMachine] | None = None,
    folder: PathLike = "",
    dialect: str | None = None,
) -> RewardMachine:
    """The machine for a task.

    :param task: a machine, one of the `named` tasks, a machine file or an LTLf formula, tried in that order.
        A list of these, or a dict of them by name, gives tasks that take turns.
    :param named: the tasks that have names, such as a world's own.
    :param folder: where a relative path starts.
    :param dialect: the dialect of a file, if it is not to be told from its shape.
    """
    if isinstance(task, RewardMachine):
        return task
    if isinstance(task, list | tuple | Mapping):
        tasks = task if isinstance(task, Mapping) else _by_name(task, named or {})
        if not tasks:
            raise InputError("the list of tasks is empty")
        machines = {name: as_machine(each, named, folder, dialect) for name, each in tasks.items()}
        return join_tasks(machines) if len(machines) > 1 else next(iter(machines.values()))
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


def _by_name(tasks: Sequence[Task], named: Mapping[str, RewardMachine]) -> dict[str, Task]:
    """A task keeps its name, a file gives its own, and any other is called after its place in the list."""
    by_name: dict[str, Task] = {}
    for number, task in enumerate(tasks, 1):
        if task in tasks[: number - 1]:
            raise InputError(f"the task {task} is given twice")
        name = ""
        if isinstance(task, str) and task in named:
            name = task
        elif isinstance(task, str | os.PathLike) and Path(task).suffix.lower() in FILE_SUFFIXES:
            name = re.sub(r"[^\w-]+", "_", Path(task).stem).strip("-")
        if not name or name in by_name:
            name = f"task{number}"
        while name in by_name:
            name += "_"
        by_name[name] = task
    return by_name
