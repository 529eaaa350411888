"""The lists in a grid that are swept, and every combination of their values."""

import copy
import inspect
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cgc_envs.errors import InputError
from cgc_sb3.environments import parameters_of

MAX_POINTS = 10_000
PREFIXES = {"env_args": "", "eval_env_args": "eval_", "data_env_args": "data_", "hyperparameters": ""}
"""The tables whose entries may be swept, and how the names of those entries begin in figures and folders."""
LIST_HYPERPARAMETERS = ("net_arch",)

Point = dict[str, Any]
"""A value for each swept name."""


class Axis(NamedTuple):
    """One list to sweep. `table` is None for a plain setting."""

    table: str | None
    key: str
    values: list[Any]

    @property
    def name(self) -> str:
        return PREFIXES[self.table] + self.key if self.table else self.key


def each_point(options: dict[str, Any], env_id: str) -> Iterator[tuple[Point, dict[str, Any]]]:
    """Each combination of the swept values, with the options that have those values in place of the lists."""
    axes = list(_axes(options, env_id))
    for axis in axes:
        if not axis.values:
            raise InputError(f"{axis.name} must list at least one value")
        if sum(other.name == axis.name for other in axes) > 1:
            raise InputError(f"two swept lists would both be called {axis.name}: sweep one of them")
    if math.prod(len(axis.values) for axis in axes) > MAX_POINTS:
        raise InputError(f"the lists make more than {MAX_POINTS:,} combinations")
    for values in itertools.product(*(axis.values for axis in axes)):
        chosen = copy.deepcopy(options)
        for axis, value in zip(axes, values):
            (chosen[axis.table] if axis.table else chosen)[axis.key] = value
        yield {axis.name: value for axis, value in zip(axes, values)}, chosen


def describe_point(point: Point) -> list[str]:
    """Such as ["slip=0.1", "miss=0"]."""
    return [f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}" for name, value in point.items()]


def _axes(options: dict[str, Any], env_id: str) -> Iterator[Axis]:
    for table in PREFIXES:
        for key, value in options.get(table, {}).items():
            if not isinstance(value, list):
                continue
            takes_list = key in LIST_HYPERPARAMETERS if table == "hyperparameters" else _takes_list(env_id, key)
            if not takes_list or _depth(value) > max(1, _default_depth(env_id, key)):
                yield Axis(table, key, value)
    for key, value in options.items():
        if isinstance(value, list) and key != "tasks":
            yield Axis(None, key, value)


def _takes_list(env_id: str, name: str) -> bool:
    """Whether the argument's default or its annotation is a sequence."""
    parameter = parameters_of(env_id).get(name)
    if parameter is None:
        return False
    annotation = "" if parameter.annotation is inspect.Parameter.empty else str(parameter.annotation)
    return _depth(parameter.default) > 0 or bool(re.search("sequence|list|tuple|array", annotation, re.IGNORECASE))


def _default_depth(env_id: str, name: str) -> int:
    return _depth(getattr(parameters_of(env_id).get(name), "default", None))


def _depth(value: Any) -> int:
    if isinstance(value, list | tuple):
        return 1 + max(map(_depth, value), default=0)
    return int(getattr(value, "ndim", 0))
