"""A world as a PettingZoo parallel environment."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from cgc_envs.arrays import Array
from cgc_envs.envs.simulator import METADATA, Simulator, make_displays
from cgc_envs.envs.streams import Stream, first_counter
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.tabular.tables import draw_outcome
from cgc_envs.tabular.world import World

MAX_AGENTS = 8
ByAgent = dict[str, Any]


class TeamEnv(ParallelEnv[str, Any, Any]):
    """Agents share one world, and move one after another under a lone agent's rules.

    All get the reward and finish together. Each agent's `info["labels"]` are those of its own move.
    `state()` holds every agent's row and column, and then the number of the shared state.
    """

    def __init__(
        self, world: World[Any], name: str, n_agents: int, max_episode_steps: int, render_mode: str | None = None
    ) -> None:
        self.world, self.render_mode = world, render_mode
        self.metadata = {**METADATA, "name": name, "is_parallelizable": True}
        self.max_cycles = check_count("max_episode_steps", max_episode_steps)
        self.possible_agents = [
            f"agent_{number}" for number in range(check_count("n_agents", n_agents, high=MAX_AGENTS))
        ]
        self.agents = []
        self._simulator = simulator = Simulator(world)
        self.propositions = simulator.tables.propositions
        own_spaces = {agent: simulator.spaces() for agent in self.possible_agents}
        self.observation_spaces = {agent: pair[0] for agent, pair in own_spaces.items()}
        self.action_spaces = {agent: pair[1] for agent, pair in own_spaces.items()}
        self.state_space = spaces.MultiDiscrete([*world.grid.shape] * n_agents + [len(simulator.tables.shared)])
        self.displays = make_displays(world, simulator.tables, render_mode)
        self.stream = Stream(first_counter(np.random.default_rng()))
        # An agent's state in the tables is the shared offset plus its cell.
        self._offset, self._cells, self._elapsed = 0, [0] * n_agents, 0

    @cached_property
    def problem(self) -> Problem | None:
        return self.world.problem()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.stream = Stream(first_counter(np.random.default_rng(seed)))
        state = self._simulator.start(self.stream.draw(), options)
        cell = state % len(self._simulator.tables.cells)
        self.agents = list(self.possible_agents)
        self._offset, self._cells, self._elapsed = state - cell, [cell] * len(self.agents), 0
        obs, labels = self._simulator.views[state]
        observations = {agent: obs.copy() for agent in self.agents}
        if self.displays:
            self._show(observations, [labels] * len(self.agents), fresh=True)
        return observations, {agent: {"labels": labels} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents, simulator, cells, offset = self.agents, self._simulator, self._cells, self._offset
        if not agents:
            raise gym.error.ResetNeeded("no episode is under way: call reset() before step()")
        try:
            chosen = [simulator.check_action(actions[agent]) for agent in agents]
        except KeyError as error:
            raise InputError(f"no action was given for {error.args[0]}") from None
        tables, views, n_cells = simulator.tables, simulator.views, len(simulator.tables.cells)
        total, ended, success, labels = 0.0, False, False, []
        for number, action in enumerate(chosen):
            state = offset + cells[number]
            if ended:  # a teammate has just finished, so this agent stays put
                labels.append(views[state][1])
                continue
            outcome = draw_outcome(
                simulator.first,
                simulator.cumulative,
                tables.n_actions,
                tables.slip,
                state,
                action,
                self.stream.draw(),
            )
            state, _, reward, ended, success, mask = simulator.outcomes[outcome]
            cells[number] = cell = state % n_cells
            offset, total = state - cell, total + reward
            labels.append(mask)
        self._offset, self._elapsed = offset, self._elapsed + 1
        truncated = self._elapsed >= self.max_cycles
        observations, rewards, terminations, truncations, infos = {}, {}, {}, {}, {}
        for agent, cell, mask in zip(agents, cells, labels):
            observations[agent], infos[agent] = (
                views[offset + cell][0].copy(),
                {"labels": mask, "is_success": success},
            )
            rewards[agent], terminations[agent], truncations[agent] = total, ended, truncated
        if ended or truncated:
            self.agents = []
        if self.displays:
            self._show(observations, labels, fresh=False)
        return observations, rewards, terminations, truncations, infos

    def state(self) -> Array:
        cells = self._simulator.tables.cells
        return np.array([*(axis for cell in self._cells for axis in cells[cell]), self._offset // len(cells)])

    def _show(self, observations: ByAgent, labels: list[int], fresh: bool) -> None:
        tables = self._simulator.tables
        cells = [tables.cells[cell] for cell in self._cells]
        self.displays[0].update(cells, tables.locate(self._offset)[1], labels, list(observations.values()), fresh)

    def render(self) -> Any:
        return self.displays[0].render() if self.displays else None

    def close(self) -> None:
        for display in self.displays:
            display.close()
