"""Many teams in one compiled step, as a Gymnasium vector environment with a row for each agent."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from cgc_envs.arrays import Array
from cgc_envs.envs import team_kernels as kernels
from cgc_envs.envs.base import WorldBase
from cgc_envs.envs.batch import NativeBatch
from cgc_envs.envs.kernels import reset_batch
from cgc_envs.envs.vector import table_arguments
from cgc_envs.tabular.role_tables import N_ACTIONS, RoleTables
from cgc_envs.tabular.tables import compile_world
from cgc_envs.tabular.team_world import agent_name
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info
from cgc_envs.wrappers.vector.batches import VectorStep


class NativeTeams(NativeBatch):
    """It never resets a team by itself, and it draws nothing.

    :param n_teams: How many teams there are.
    :param n_agents: The size of each.
    :param max_episode_steps: The limit on joint steps.
    """

    def __init__(self, n_teams: int, n_agents: int, max_episode_steps: int) -> None:
        super().__init__(n_teams, max_episode_steps, AutoresetMode.DISABLED, n_agents)
        self.possible_agents = list(map(agent_name, range(n_agents)))
        self.cells = np.zeros(self.num_envs, np.int64)

    def _joint_step(self, obs: Array, labels: Array, rewards: Array, flags: Array) -> VectorStep:
        info = {LABELS: labels, "_labels": self._everywhere, IS_SUCCESS: flags[2], "_is_success": self._everywhere}
        return obs, rewards, flags[0], flags[1], info


class WorldTeams(WorldBase, NativeTeams):
    """Gives what a `TeamBatch` of `WorldParallelEnv`s would, seed for seed.

    :param world: The rules.
    :param sizes: As for `NativeTeams`.
    """

    def __init__(self, world: World[Any], *sizes: int) -> None:
        NativeTeams.__init__(self, *sizes)
        WorldBase.__init__(self, world, tables := compile_world(world), None)
        self._set_spaces(categorical_space(world.observation_sizes), spaces.Discrete(world.n_actions))
        self._offsets, self._starts = np.zeros_like(self.elapsed), (tables.start_states, tables.start_cumulative)
        episodes = self._offsets, self.cells, self.elapsed, self._counters
        self._arguments: Any = (*table_arguments(tables), len(tables.cells), self._limit, *episodes)

    def _begin(self, mask: Array, options: Info) -> tuple[Array, Info]:
        tables, rows, chosen = self.tables, mask.repeat(self.team_size), self._chosen_start(options)
        states = np.zeros_like(self._offsets)
        reset_batch(*self._starts, states, self.elapsed, self._counters, mask)
        if chosen is not None:
            states[:] = chosen
        cells = states[mask] % len(tables.cells)
        self._offsets[mask], self.cells[rows] = states[mask] - cells, cells.repeat(self.team_size)
        seen = tables.observation_of[self._offsets.repeat(self.team_size) + self.cells]
        return tables.observations.take(seen, axis=0), {LABELS: tables.resting_labels[seen], "_labels": rows}

    def step(self, actions: Any) -> VectorStep:
        size, actions = self.num_envs, self._whole_actions(actions)
        numbers, rewards, flags = np.empty((2, size), np.int64), np.empty(size), np.empty((3, size), bool)
        if fault := kernels.step_alike(*self._arguments, actions, numbers, rewards, flags):  # type: ignore[call-arg]
            raise self._error(fault, actions)
        return self._joint_step(self.tables.observations.take(numbers[0], axis=0), numbers[1], rewards, flags)


class RoleTeams(NativeTeams):
    """Teams of a `TeamWorld`. Each observation ends with the agent's number, so that one policy can serve all roles.

    :param tables: The rules.
    :param shape: The grid's.
    :param n_teams: How many teams there are.
    :param max_episode_steps: The limit on joint steps.
    """

    def __init__(self, tables: RoleTables, shape: tuple[int, int], n_teams: int, max_episode_steps: int) -> None:
        super().__init__(n_teams, len(tables.starts), max_episode_steps)
        self.roles, self.propositions, split = tables, tables.events, tables.split
        self.machine, self.projections = tables.machine, split.projections
        sizes = [*shape, split.own_states.max() + 1, self.team_size]
        self._set_spaces(categorical_space(sizes), spaces.Discrete(N_ACTIONS))
        self.states, self.happened = np.zeros_like(self.elapsed), np.zeros_like(self.elapsed)
        self._seen = np.array(tables.cells), split.own_states, self.cells, self.states
        self._arguments = (
            *(tables.neighbours, tables.openers, tables.in_place, tables.known, tables.lasting, tables.slip),
            *(split.next_states, split.rewards, split.endings, self._limit),
            *(*self._seen, self.happened, self.elapsed, self._counters),
        )

    def _begin(self, mask: Array, options: Info) -> tuple[Array, Info]:
        self.cells.reshape(len(mask), -1)[mask] = self.roles.starts
        self.states[mask] = self.happened[mask] = self.elapsed[mask] = 0
        obs = np.empty((self.num_envs, 4), np.int64)
        kernels.observe_roles(*self._seen, obs)
        return obs, {LABELS: np.zeros(self.num_envs, np.int64), "_labels": mask.repeat(self.team_size)}

    def step(self, actions: Any) -> VectorStep:
        size, actions = self.num_envs, self._whole_actions(actions)
        obs, labels = np.empty((size, 4), np.int64), np.empty(size, np.int64)
        rewards, flags = np.empty(size), np.empty((3, size), bool)
        if fault := kernels.step_roles(*self._arguments, actions, obs, labels, rewards, flags):
            raise self._error(fault, actions)
        return self._joint_step(obs, labels, rewards, flags)
