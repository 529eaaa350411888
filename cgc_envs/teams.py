"""The worlds for teams. Importing this puts them in PettingZoo's registry."""

from functools import partial
from typing import Any

import gymnasium as gym
import pettingzoo
from pettingzoo.utils.conversions import parallel_to_aec

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.envs.team import WorldParallelEnv
from cgc_envs.wrappers import SubgoalObservation
from cgc_envs.wrappers.parallel import RewardMachineTask

__all__ = ["TEAM_IDS", "SubgoalObservation", "aec_env", "parallel_env"]

TEAM_IDS = ("cgc/LockedDoors-v0", "cgc/TaxiAirports-v0", "cgc/Warehouse-v0")


def parallel_env(
    id: str, n_agents: int = 2, render_mode: str | None = None, max_cycles: int | None = None, **arguments: Any
) -> Any:
    """A world as a PettingZoo parallel environment.

    :param id: The world's ID.
    :param n_agents: From 1 to 8.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    :param max_cycles: The limit on joint steps; by default the ID's own.
    :param arguments: The world's arguments, as for `gym.make`.
    """
    spec = gym.spec(full_id(id))
    limit = arguments.pop("max_episode_steps", spec.max_episode_steps)  # Gymnasium's name for max_cycles
    world, task = world_of(id, **arguments)
    env = WorldParallelEnv(world, spec.id, n_agents, limit if max_cycles is None else max_cycles, render_mode)
    return env if task is None else RewardMachineTask(env, task)


def aec_env(id: str, n_agents: int = 2, **arguments: Any) -> Any:
    """`parallel_env`, with the same arguments, for agents that act in turn."""
    return parallel_to_aec(parallel_env(id, n_agents, **arguments))


for _id in TEAM_IDS:
    pettingzoo.register("parallel", _id, partial(parallel_env, _id))
    pettingzoo.register("aec", _id, partial(aec_env, _id))
