"""`solve`: a world's exact reference values, by ID."""

from typing import Any

from cgc_envs.envs.registry import world_of
from cgc_envs.tabular.solver import Solution, solve_tables
from cgc_envs.tabular.tables import compile_world


def solve(id: str, /, **arguments: Any) -> Solution:
    """Solve a world exactly. It takes the arguments that `gym.make` does."""
    world, task = world_of(id, **arguments)
    return solve_tables(compile_world(world), task)
