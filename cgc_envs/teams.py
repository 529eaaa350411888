"""The worlds for teams. Importing this puts them in PettingZoo's registry."""

import inspect
from functools import partial
from typing import Any

import gymnasium as gym
import pettingzoo
from pettingzoo.utils.conversions import parallel_to_aec

from cgc_envs.envs.registry import TEAM_WORLDS, TeamSpec, full_id, world_of
from cgc_envs.envs.team import WorldParallelEnv
from cgc_envs.errors import InputError, check_choice, check_count
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import check_suits_a_team
from cgc_envs.tabular.team_world import TeamWorld, agent_name
from cgc_envs.tabular.world import MAX_AGENTS, World
from cgc_envs.wrappers import RewardMachineTask, SubgoalObservation

__all__ = ["TEAM_IDS", "SubgoalObservation", "aec_env", "parallel_env", "register_team_world", "solo_env"]

TEAM_IDS = ("cgc/LockedDoors-v0", "cgc/TaxiAirports-v0", "cgc/Warehouse-v0")
"""The worlds for a lone agent that PettingZoo knows too."""


class _Team:
    """What the arguments of `parallel_env` ask for."""

    task: RewardMachine | None

    def __init__(self, id: str, n_agents: int | None, max_cycles: int | None, arguments: dict[str, Any]) -> None:
        self.id = full_id(id)
        own_limit = (TEAM_WORLDS.get(self.id) or gym.spec(self.id)).max_episode_steps
        limit = arguments.pop("max_episode_steps", own_limit)  # Gymnasium's name for max_cycles
        self.limit = check_count("max_episode_steps", limit if max_cycles is None else max_cycles)
        self.world, self.task = world_of(id, **arguments)
        if isinstance(self.world, World):
            self.size = check_count("n_agents", 2 if n_agents is None else n_agents, high=MAX_AGENTS)
            if self.task is not None:
                check_suits_a_team(self.task)
            return
        if not isinstance(self.world, TeamWorld):
            raise InputError(f"{id} is for a lone agent")
        if self.task is not None:
            raise InputError(f"the roles of {id} belong to its own task, so it takes no other")
        if n_agents not in (None, len(self.world.roles)):
            if "n_agents" not in inspect.signature(type(self.world)).parameters:
                raise InputError(f"{id} is for {len(self.world.roles)} agents, not for {n_agents!r}")
            self.world, _ = world_of(id, **arguments, n_agents=n_agents)
        self.size = len(self.world.roles)


def parallel_env(
    id: str,
    n_agents: int | None = None,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    **arguments: Any,
) -> Any:
    """A world as a PettingZoo parallel environment.

    :param id: The world's ID.
    :param n_agents: For a lone agent's world, from 1 to 8, and 2 by default. A world with roles has its own sizes.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    :param max_cycles: The limit on joint steps; by default the ID's own.
    :param arguments: The world's arguments, as for `gym.make`.
    """
    team = _Team(id, n_agents, max_cycles, arguments)
    if isinstance(team.world, TeamWorld):
        from cgc_envs.envs.roles import RoleParallelEnv  # loads numba

        return RoleParallelEnv(team.world, team.id, team.limit, render_mode)
    env = WorldParallelEnv(team.world, team.id, team.size, team.limit, render_mode)
    return env if team.task is None else RewardMachineTask(env, team.task)  # type: ignore[arg-type]


def aec_env(id: str, n_agents: int | None = None, **arguments: Any) -> Any:
    """`parallel_env`, for agents that act in turn.

    :param id: The world's ID.
    :param n_agents: The size of the team.
    :param arguments: The other arguments of `parallel_env`.
    """
    return parallel_to_aec(parallel_env(id, n_agents, **arguments))


def native_teams(
    id: str, n_teams: int, n_agents: int | None = None, max_cycles: int | None = None, **arguments: Any
) -> Any:
    """Many teams as one compiled vector environment, with a row for each agent. `make_vec_env` stands on this."""
    from cgc_envs.envs.team_vector import RoleTeams, WorldTeams  # loads numba
    from cgc_envs.tabular.role_tables import compile_roles
    from cgc_envs.wrappers.vector.team import TeamTask

    team = _Team(id, n_agents, max_cycles, arguments)
    if isinstance(team.world, TeamWorld):
        return RoleTeams(compile_roles(team.world), team.world.grid.shape, n_teams, team.limit)
    env = WorldTeams(team.world, n_teams, team.size, team.limit)
    return env if team.task is None else TeamTask(env, team.task)


def solo_env(
    id: str,
    agent: str,
    n_agents: int | None = None,
    help_chance: float = 0.3,
    max_cycles: int | None = None,
    **arguments: Any,
) -> gym.Env[Any, Any]:
    """One role as a Gymnasium environment, whose task is its own machine. A policy for it also acts in the team.

    :param id: The ID of a world with roles.
    :param agent: Such as "agent_0".
    :param n_agents: The size of the team.
    :param help_chance: For an event in which others take part, the chance at each step that they are in place too.
    :param max_cycles: The step limit; by default the ID's own.
    :param arguments: The world's arguments.
    """
    from cgc_envs.envs.solo import SoloEnv  # loads SciPy

    team = _Team(id, n_agents, max_cycles, arguments)
    if not isinstance(team.world, TeamWorld):
        raise InputError(f"the agents of {id} have no roles: use gym.make")
    check_choice("agent", agent, names := list(map(agent_name, range(team.size))))
    env = SoloEnv(team.world, names.index(agent), help_chance)
    return gym.wrappers.TimeLimit(RewardMachineTask(env, env.share.machine), team.limit)


def register_team_world(id: str, world: type[TeamWorld] | str, max_episode_steps: int) -> None:
    """Give a world with roles an ID, for PettingZoo, `parallel_env`, `make_vec_env` and the `cgc` command.

    :param id: Such as "mine/Relay-v0".
    :param world: Its class, or "module:Class".
    :param max_episode_steps: The limit on joint steps.
    """
    TEAM_WORLDS[id] = TeamSpec(world, check_count("max_episode_steps", max_episode_steps))
    _tell_pettingzoo(id)


def _tell_pettingzoo(id: str) -> None:
    pettingzoo.register("parallel", id, partial(parallel_env, id))
    pettingzoo.register("aec", id, partial(aec_env, id))


for _id in (*TEAM_IDS, *TEAM_WORLDS):
    _tell_pettingzoo(_id)
