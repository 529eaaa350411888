"""`solve`: a world's exact reference values, by ID."""

from typing import Any

import gymnasium as gym

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.errors import InputError, check_count
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import each_task
from cgc_envs.tabular.solver import Solution, solve_tables
from cgc_envs.tabular.tables import compile_world
from cgc_envs.tabular.world import World


def solve(id: str, /, *, max_episode_steps: int | None = None, **arguments: Any) -> Solution:
    """Solve a world exactly.

    >>> solve("cgc/Office-v0", task="coffee").best_steps
    15.0

    :param id: a world's ID, with or without its namespace.
    :param max_episode_steps: the step limit for `max_success_rate` and `max_return`; by default the ID's own.
    :param arguments: the world's arguments, as for `gym.make`.
    """
    world, task, limit = _finite_world(id, max_episode_steps, arguments)
    return solve_tables(compile_world(world), task, limit)


def solve_each(id: str, /, *, max_episode_steps: int | None = None, **arguments: Any) -> list[Solution]:
    """`solve` for each of the tasks that take turns, or for the only one."""
    world, task, limit = _finite_world(id, max_episode_steps, arguments)
    tables = compile_world(world)
    return [solve_tables(tables, each, limit) for each in ([None] if task is None else each_task(task))]


def _finite_world(
    id: str, limit: int | None, arguments: dict[str, Any]
) -> tuple[World[Any], RewardMachine | None, int]:
    world, task = world_of(id, **arguments)
    if not isinstance(world, World):
        raise InputError(f"only a finite world with a lone agent can be solved, and {id} is not one")
    limit = gym.spec(full_id(id)).max_episode_steps if limit is None else limit
    return world, task, check_count("max_episode_steps", limit)
