"""The worlds for teams. Importing this puts them in PettingZoo's registry."""

from functools import partial
from typing import Any

import gymnasium as gym
import pettingzoo
from pettingzoo.utils.conversions import parallel_to_aec

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.envs.team import TeamEnv
from cgc_envs.wrappers.parallel import RewardMachineTask, SubgoalObservation

__all__ = ["TEAM_IDS", "SubgoalObservation", "aec_env", "parallel_env"]

TEAM_IDS = ("cgc/LockedDoors-v0", "cgc/TaxiAirports-v0", "cgc/Warehouse-v0")


def parallel_env(
    id: str, n_agents: int = 2, render_mode: str | None = None, max_cycles: int | None = None, **arguments: Any
) -> Any:
    """A PettingZoo parallel environment for 1 to 8 agents. It takes the world's arguments too."""
    spec = gym.spec(full_id(id))
    limit = arguments.pop("max_episode_steps", spec.max_episode_steps)  # Gymnasium's name for max_cycles
    world, task = world_of(id, **arguments)
    env = TeamEnv(world, spec.id, n_agents, limit if max_cycles is None else max_cycles, render_mode)
    return env if task is None else RewardMachineTask(env, task)


def aec_env(id: str, n_agents: int = 2, **arguments: Any) -> Any:
    """The same, with agents acting in turn."""
    return parallel_to_aec(parallel_env(id, n_agents, **arguments))


for _id in TEAM_IDS:
    pettingzoo.register("parallel", _id, partial(parallel_env, _id))
    pettingzoo.register("aec", _id, partial(aec_env, _id))
