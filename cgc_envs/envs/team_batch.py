"""Teams as one Gymnasium vector environment, with a row for each agent."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.wrappers.info import IS_IDLE, Info
from cgc_envs.wrappers.vector.batches import full_mask, seeds_by_row, stack


class TeamBatch(gym.vector.VectorEnv[Any, Any, Array]):
    """Takes PettingZoo parallel environments whose agents have equal spaces. It never resets itself.

    An agent that finishes before its team idles until the team has: its row repeats its last observation, pays nothing
    and terminates at each step. So no value flows from it into a real step.

    :param teams: The environments. Each takes the seed of its first row.
    """

    def __init__(self, teams: Sequence[Any]) -> None:
        self.envs, self.agents = list(teams), list(teams[0].possible_agents)
        self.team_size = len(self.agents)
        spaces = [(teams[0].observation_space(agent), teams[0].action_space(agent)) for agent in self.agents]
        if any(pair != spaces[0] for pair in spaces):
            raise InputError("agents that share parameters need the same observation space and action space")
        self.num_envs = len(teams) * len(self.agents)
        self.single_observation_space, self.single_action_space = spaces[0]
        self.observation_space, self.action_space = (batch_space(space, self.num_envs) for space in spaces[0])
        self.metadata = {**getattr(teams[0], "metadata", {}), "autoreset_mode": gym.vector.AutoresetMode.DISABLED}
        self.render_mode = getattr(teams[0], "render_mode", None)
        self._everywhere = full_mask(self.num_envs)
        self._obs: list[Any] = [None] * self.num_envs
        self._infos: list[Info] = [{}] * self.num_envs

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        options = dict(options or {})
        size = len(self.agents)
        masks = np.reshape(options.pop("reset_mask", self._everywhere), (-1, size))
        seeds = seeds_by_row(seed, self.num_envs)[::size]
        for number in np.flatnonzero(masks[:, 0]).tolist():
            team = self.envs[number]
            if masks[number].all() or self.agents[0] in team.agents:  # or else only that agent has finished
                obs, infos = team.reset(seed=seeds[number], options=options or None)
                if late := [agent for agent in self.agents if agent not in obs]:
                    raise InputError(f"{late[0]} is missing at reset, but all agents of a batched team start together")
                for row, agent in enumerate(self.agents, number * size):
                    self._obs[row], self._infos[row] = obs[agent], infos.get(agent, {})
        return self._stacked()

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        size, results = len(self.agents), list[Any]()
        chosen = actions.tolist() if actions.ndim == 1 else actions
        for number, team in enumerate(self.envs):
            rows, live = list(enumerate(self.agents, number * size)), set(team.agents)
            taken = {agent: chosen[row] for row, agent in rows if agent in live}
            obs, rewards, terminated, truncated, infos = team.step(taken)
            for row, agent in rows:
                if agent in live:
                    self._obs[row], self._infos[row] = obs[agent], infos.get(agent, {})
                    results.append((rewards[agent], terminated[agent], truncated[agent]))
                else:
                    self._infos[row] = {IS_IDLE: True}
                    results.append((0.0, True, False))
        rewards, terminated, truncated = map(np.array, zip(*results))
        obs, info = self._stacked()
        return obs, rewards, terminated, truncated, info

    def _stacked(self) -> tuple[Any, Info]:
        infos = self._infos
        info: Info = {}
        shared = [key for key, value in infos[0].items() if type(value) in (bool, int, float)]
        if all(len(entry) == len(shared) and entry.keys() == infos[0].keys() for entry in infos):
            for key in shared:
                info[key], info["_" + key] = np.array([entry[key] for entry in infos]), self._everywhere
        else:
            for row, entry in enumerate(infos):
                self._add_info(info, entry, row)
        return stack(self.single_observation_space, self._obs), info

    def render(self) -> Any:
        return tuple(team.render() for team in self.envs)

    def close_extras(self, **kwargs: Any) -> None:
        for team in self.envs:
            team.close()
