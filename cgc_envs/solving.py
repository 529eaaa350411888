"""`solve`: a world's exact reference values, by ID."""

from typing import Any

import gymnasium as gym

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.errors import InputError, check_count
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
    world, task = world_of(id, **arguments)
    if not isinstance(world, World):
        raise InputError(f"only a finite world with a lone agent can be solved, and {id} is not one")
    limit = gym.spec(full_id(id)).max_episode_steps if max_episode_steps is None else max_episode_steps
    return solve_tables(compile_world(world), task, check_count("max_episode_steps", limit))
