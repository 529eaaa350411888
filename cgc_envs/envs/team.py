"""A world as a PettingZoo parallel environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from cgc_envs.arrays import Array
from cgc_envs.envs.base import METADATA, WorldBase, checked_action
from cgc_envs.envs.simulator import Simulator
from cgc_envs.envs.streams import Stream, first_counter
from cgc_envs.errors import InputError, check_count
from cgc_envs.tabular.tables import compile_world, draw_outcome
from cgc_envs.tabular.team_world import agent_name
from cgc_envs.tabular.world import MAX_AGENTS, World
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info

ByAgent = dict[str, Any]


class TeamEnv(ParallelEnv[str, Any, Any]):
    """What our PettingZoo environments share. Their agents have equal spaces, and finish together.

    :param name: The environment's ID.
    :param n_agents: The size of the team.
    :param observation_sizes: How many values each entry of an observation can take.
    :param n_actions: How many actions an agent has.
    """

    def __init__(self, name: str, n_agents: int, observation_sizes: Sequence[int], n_actions: int) -> None:
        self.metadata, self._n_actions = {**METADATA, "name": name, "is_parallelizable": True}, n_actions
        self.possible_agents, self.agents = list(map(agent_name, range(n_agents))), []
        self.observation_spaces = {agent: categorical_space(observation_sizes) for agent in self.possible_agents}
        self.action_spaces = {agent: spaces.Discrete(n_actions) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def _chosen(self, actions: ByAgent) -> list[int]:
        """Each agent's action, checked."""
        if not self.agents:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        try:
            return [checked_action(actions[agent], self._n_actions) for agent in self.agents]
        except KeyError as error:
            raise InputError(f"no action was given for {error.args[0]}") from None


class WorldParallelEnv(WorldBase, TeamEnv):
    """Agents share one world, and move one after another under a lone agent's rules.

    All get the reward and finish together. Each agent's `info["labels"]` are those of its own move.
    `state()` holds every agent's row and column, and then the number of the shared state.

    :param world: The rules.
    :param name: The environment's ID.
    :param n_agents: From 1 to `MAX_AGENTS`.
    :param max_episode_steps: The limit on joint steps.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    """

    def __init__(
        self, world: World[Any], name: str, n_agents: int, max_episode_steps: int, render_mode: str | None = None
    ) -> None:
        self.max_cycles = check_count("max_episode_steps", max_episode_steps)
        n_agents = check_count("n_agents", n_agents, high=MAX_AGENTS)
        WorldBase.__init__(self, world, compile_world(world), render_mode)
        TeamEnv.__init__(self, name, n_agents, world.observation_sizes, world.n_actions)
        self.state_space = spaces.MultiDiscrete([*world.grid.shape] * n_agents + [len(self.tables.shared)])
        self.simulator = Simulator(self.tables)
        # An agent's state in the tables is the shared offset plus its cell.
        self._offset, self._cells, self._elapsed = 0, [0] * n_agents, 0
        self.np_random = np.random.default_rng()

    @property
    def np_random(self) -> np.random.Generator:
        """The generator from which the `stream` of resets and moves starts."""
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self.stream = generator, Stream(first_counter(generator))

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.np_random = np.random.default_rng(check_count("seed", seed, low=0))
        state = self.simulator.draw_start(self.stream.draw(), self._chosen_start(options))
        cell = state % len(self.tables.cells)
        self.agents = list(self.possible_agents)
        self._offset, self._cells, self._elapsed = state - cell, [cell] * len(self.agents), 0
        obs, labels = self.simulator.views[state]
        if self.displays:
            self._show([labels], fresh=True)
        return {agent: obs.copy() for agent in self.agents}, {agent: {LABELS: labels} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        chosen = self._chosen(actions)
        agents, simulator, cells, offset = self.agents, self.simulator, self._cells, self._offset
        tables, first, cumulative = self.tables, simulator.first, simulator.cumulative
        total, ended, success, labels = 0.0, False, False, []
        for number, action in enumerate(chosen):
            if ended:  # a teammate has just finished, so this agent stays put
                labels.append(simulator.views[offset + cells[number]].labels)
                continue
            state, uniform = offset + cells[number], self.stream.draw()
            step = simulator.steps[
                draw_outcome(first, cumulative, tables.n_actions, tables.slip, state, action, uniform)
            ]
            cells[number] = step.state % len(tables.cells)
            offset, total = step.state - cells[number], total + step.reward
            ended, success = step.terminated, step.success
            labels.append(step.labels)
        self._offset, self._elapsed = offset, self._elapsed + 1
        timed_out = self._elapsed >= self.max_cycles
        obs, rewards, terminated, truncated, infos = {}, {}, {}, {}, {}
        for agent, cell, mask in zip(agents, cells, labels):
            obs[agent] = simulator.views[offset + cell].obs.copy()
            rewards[agent], terminated[agent], truncated[agent] = total, ended, timed_out
            infos[agent] = {LABELS: mask, IS_SUCCESS: success}
        if ended or timed_out:
            self.agents = []
        if self.displays:
            self._show(labels, fresh=False)
        return obs, rewards, terminated, truncated, infos

    def state(self) -> Array:
        cells = self.tables.cells
        return np.array([*(axis for cell in self._cells for axis in cells[cell]), self._offset // len(cells)])

    def _show(self, labels: list[int], fresh: bool) -> None:
        _, shared = self.tables.locate(self._offset)
        self.displays[0].update([self.tables.cells[cell] for cell in self._cells], shared, labels, fresh)
