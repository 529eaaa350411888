"""A world as a native Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from cgc_envs.arrays import Array
from cgc_envs.envs.base import WorldBase
from cgc_envs.envs.batch import NativeBatch
from cgc_envs.envs.kernels import reset_batch, step_batch
from cgc_envs.tabular.tables import Tables, compile_world
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info
from cgc_envs.wrappers.vector.batches import VectorStep


class WorldVectorEnv(WorldBase, NativeBatch):
    """Many copies of a world in one compiled step. It gives what `SyncVectorEnv` would, seed for seed.

    :param world: The rules.
    :param num_envs: The number of copies.
    :param max_episode_steps: The step limit; None or -1 for none.
    :param autoreset_mode: Any of Gymnasium's three.
    :param render_mode: `human` draws the first copy, and `rgb_array` and `ansi` draw them all.
    """

    def __init__(
        self,
        world: World[Any],
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        NativeBatch.__init__(self, num_envs, max_episode_steps, autoreset_mode)
        tables, observation_space = self._compile(world, self._limit)
        WorldBase.__init__(self, world, tables, render_mode, num_envs)
        self._set_spaces(observation_space, gym.spaces.Discrete(world.n_actions))
        self._states = np.full(num_envs, tables.start_states[0])
        self._episodes = (tables.start_states, tables.start_cumulative, self._states, self.elapsed, self._counters)
        self._arguments: Any = (*table_arguments(tables), self._limit, self._autoresets, *self._episodes)

    def _compile(self, world: World[Any], step_limit: int) -> tuple[Tables, gym.Space[Any]]:
        """The tables to step, and the space of their observations."""
        return compile_world(world), categorical_space(world.observation_sizes)

    def _begin(self, mask: Array, options: Info) -> tuple[Array, Info]:
        chosen = self._chosen_start(options)
        reset_batch(*self._episodes, mask)
        if chosen is not None:
            self._states[mask] = chosen
        seen = self.tables.observation_of[self._states]
        obs, labels = self.tables.observations.take(seen, axis=0), self.tables.resting_labels[seen]
        if self.displays:
            self._show(mask, labels)
        return obs, self._reset_info(mask, labels)

    def step(self, actions: Any) -> VectorStep:
        size, actions = self.num_envs, self._whole_actions(actions)
        numbers, rewards, flags = np.empty((3, size), np.int64), np.zeros(size), np.zeros((4, size), bool)
        if fault := step_batch(*self._arguments, actions, numbers, rewards, flags):  # type: ignore[call-arg]
            raise self._error(fault, actions)
        # Indexing is quicker than unpacking an array.
        seen, labels, outcomes = numbers[0], numbers[1], numbers[2]
        terminated, truncated, success, stepped = flags[0], flags[1], flags[2], flags[3]
        obs, info = self.tables.observations.take(seen, axis=0), self._step_info(stepped, labels, success, outcomes)
        if self.displays:
            self._show(self._everywhere, labels)
        return self._stepped(obs, rewards, terminated, truncated, info)

    def _reset_info(self, mask: Array, labels: Array) -> Info:
        return {LABELS: labels, "_labels": mask}

    def _step_info(self, stepped: Array, labels: Array, success: Array, outcomes: Array) -> Info:
        """Rows that have not `stepped` were reset, and their outcome is -1."""
        return {LABELS: labels, "_labels": self._everywhere, IS_SUCCESS: success, "_is_success": stepped}

    def _show(self, mask: Array, labels: Array) -> None:
        for row in np.flatnonzero(mask[: len(self.displays)]):
            cell, shared = self.tables.locate(self._states[row])
            self.displays[row].update([cell], shared, [int(labels[row])], fresh=self.elapsed[row] == 0)


def table_arguments(tables: Tables) -> tuple[Any, ...]:
    """The first arguments of the kernels that step a world's tables."""
    by_outcome = tables.first, tables.cumulative, tables.next_states, tables.labels, tables.rewards, tables.endings
    return *by_outcome, tables.observation_of, tables.resting_labels, tables.n_actions, tables.slip
