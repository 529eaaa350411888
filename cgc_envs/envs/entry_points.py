"""The entry points behind `gym.make` and `gym.make_vec`."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from cgc_envs.envs.base import METADATA
from cgc_envs.envs.registry import build_world
from cgc_envs.envs.single import WorldEnv
from cgc_envs.envs.task import WorldTask
from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.product import NoProductError
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.vector import RewardMachineTask


def _build(arguments: dict[str, Any]) -> tuple[World[Any], RewardMachine | None]:
    world, task = build_world(**arguments)
    if not isinstance(world, World):
        raise InputError(f"{type(world).__name__} is no World: for a TeamWorld, use register_team_world")
    return world, task


def make_env(render_mode: str | None = None, **arguments: Any) -> gym.Env[Any, Any]:
    """A world, with its task if it has one. `arguments` are those of `build_world`."""
    world, task = _build(arguments)
    env = WorldEnv(world, render_mode)
    return env if task is None else WorldTask(env, task)


make_env.metadata = METADATA  # type: ignore[attr-defined]  # gym.make looks for the render modes here


def make_vector_env(
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """The same as a native vector environment. `WorldVectorEnv` explains the arguments."""
    from cgc_envs.envs.vector import WorldVectorEnv  # loads numba
    from cgc_envs.envs.vector_task import WorldVectorTask

    world, task = _build(arguments)
    settings = (num_envs, max_episode_steps, autoreset_mode, render_mode)
    if task is None:
        return WorldVectorEnv(world, *settings)
    try:
        return WorldVectorTask(world, task, *settings)
    except NoProductError:
        return RewardMachineTask(WorldVectorEnv(world, *settings), task)
