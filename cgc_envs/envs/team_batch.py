"""Teams as one Gymnasium vector environment, with a row for each agent."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.vector.batches import full_mask, seeds_by_row, stack


class TeamBatch(gym.vector.VectorEnv[Any, Any, Array]):
    """Takes PettingZoo parallel environments whose agents are alike and finish together. It never resets itself.

    :param teams: The environments. Each is reset when its first agent's row is, and with that row's seed.
    """

    def __init__(self, teams: Sequence[Any]) -> None:
        self.envs, self.agents = list(teams), list(teams[0].possible_agents)
        spaces = [(teams[0].observation_space(agent), teams[0].action_space(agent)) for agent in self.agents]
        if any(pair != spaces[0] for pair in spaces):
            raise InputError("agents that share parameters need the same observation space and action space")
        self.num_envs = len(teams) * len(self.agents)
        self.single_observation_space, self.single_action_space = spaces[0]
        self.observation_space, self.action_space = (batch_space(space, self.num_envs) for space in spaces[0])
        self.metadata = {**getattr(teams[0], "metadata", {}), "autoreset_mode": gym.vector.AutoresetMode.DISABLED}
        self.render_mode = getattr(teams[0], "render_mode", None)
        self._everywhere = full_mask(self.num_envs)
        self._latest: list[tuple[Any, Info]] = [({}, {})] * len(teams)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        options = dict(options or {})
        mask = options.pop("reset_mask", self._everywhere)[:: len(self.agents)]
        seeds = seeds_by_row(seed, self.num_envs)[:: len(self.agents)]
        for number in np.flatnonzero(mask).tolist():
            self._latest[number] = self.envs[number].reset(seed=seeds[number], options=options or None)
        return self._stacked()

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        agents, results = self.agents, list[Any]()
        chosen = iter(actions.tolist() if actions.ndim == 1 else actions)
        for number, team in enumerate(self.envs):
            obs, rewards, terminated, truncated, infos = team.step(dict(zip(agents, chosen)))
            if len(team.agents) not in (0, len(agents)):
                raise InputError("an agent left its team early, but the agents of a batched team must finish together")
            self._latest[number] = obs, infos
            results += [(rewards[agent], terminated[agent], truncated[agent]) for agent in agents]
        rewards, terminated, truncated = map(np.array, zip(*results))
        obs, info = self._stacked()
        return obs, rewards, terminated, truncated, info

    def _stacked(self) -> tuple[Any, Info]:
        rows = [obs[agent] for obs, _ in self._latest for agent in self.agents]
        infos = [by_agent.get(agent, {}) for _, by_agent in self._latest for agent in self.agents]
        info: Info = {}
        shared = [key for key, value in infos[0].items() if type(value) in (bool, int, float)]
        if all(len(entry) == len(shared) and entry.keys() == infos[0].keys() for entry in infos):
            for key in shared:
                info[key], info["_" + key] = np.array([entry[key] for entry in infos]), self._everywhere
        else:
            for row, entry in enumerate(infos):
                self._add_info(info, entry, row)
        return stack(self.single_observation_space, rows), info

    def render(self) -> Any:
        return tuple(team.render() for team in self.envs)

    def close_extras(self, **kwargs: Any) -> None:
        for team in self.envs:
            team.close()
