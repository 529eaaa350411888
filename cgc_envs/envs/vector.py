"""A world as a native Gymnasium vector environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from cgc_envs.arrays import Array
from cgc_envs.envs.base import METADATA, WorldBase, bad_action
from cgc_envs.envs.kernels import BAD_ACTION, NEEDS_RESET, OVER, reset_batch, step_batch
from cgc_envs.envs.streams import first_counter
from cgc_envs.errors import InputError, check_choice, check_count
from cgc_envs.tabular.tables import Tables, compile_world
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.encoding import categorical_space
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info
from cgc_envs.wrappers.vector.batches import VectorStep, final_entries, full_mask, merge_infos, seeds_by_row

MAX_ENVS = 10_000_000


class WorldVectorEnv(WorldBase, gym.vector.VectorEnv[Array, Any, Array]):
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
        self.num_envs = check_count("num_envs", num_envs, high=MAX_ENVS)
        limit = 0 if max_episode_steps in (None, -1) else check_count("max_episode_steps", max_episode_steps)
        if not isinstance(autoreset_mode, AutoresetMode):
            check_choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self._mode, "supports_reset_mask": True}
        tables, self.single_observation_space = self._compile(world, limit)
        super().__init__(world, tables, render_mode, 1 if render_mode == "human" else num_envs)
        self.single_action_space = gym.spaces.Discrete(world.n_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self._states, self._elapsed = np.full(num_envs, tables.start_states[0]), np.full(num_envs, OVER)
        self._counters, self._was_reset = np.zeros(num_envs, np.uint64), False
        self._everywhere = full_mask(num_envs)
        self._episodes = (tables.start_states, tables.start_cumulative, self._states, self._elapsed, self._counters)
        self._arguments = (
            *(tables.first, tables.cumulative, tables.next_states, tables.labels, tables.rewards, tables.endings),
            *(tables.observation_of, tables.resting_labels, tables.n_actions, tables.slip),
            *(limit, self._mode is AutoresetMode.NEXT_STEP, *self._episodes),
        )

    def _compile(self, world: World[Any], step_limit: int) -> tuple[Tables, gym.Space[Any]]:
        """The tables to step, and the space of their observations."""
        return compile_world(world), categorical_space(world.observation_sizes)

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = generator, -1
        self._counters[:] = first_counter(generator, self.num_envs)

    def get_wrapper_attr(self, name: str) -> Any:
        """The attribute of that name, as on a single environment."""
        return getattr(self, name)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        options = dict(options or {})
        mask = np.array(options.pop("reset_mask", self._everywhere), bool)
        if mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must have the shape ({self.num_envs},), not {mask.shape}")
        chosen = self._chosen_start(options)
        if self._np_random is None:
            self.np_random = np.random.default_rng()
        if seed is not None:
            self._seed(seeds_by_row(seed, self.num_envs), mask)
        reset_batch(*self._episodes, mask)
        self._was_reset = True
        if chosen is not None:
            self._states[mask] = chosen
        seen = self.tables.observation_of[self._states]
        obs, labels = self.tables.observations.take(seen, axis=0), self.tables.resting_labels[seen]
        if self.displays:
            self._show(mask, labels)
        return obs, self._reset_info(mask, labels)

    def _seed(self, seeds: list[int | None], mask: Array) -> None:
        super().reset(seed=seeds[0])
        for row in np.flatnonzero(mask).tolist():
            if seeds[row] is not None:
                self._counters[row] = first_counter(np.random.default_rng(seeds[row]))

    def step(self, actions: Any) -> VectorStep:
        size, actions = self.num_envs, np.asarray(actions)
        if actions.shape != (size,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"expected {size} whole-number actions, not an array of {actions.dtype} with shape {actions.shape}"
            )
        numbers, rewards, flags = np.empty((3, size), np.int64), np.zeros(size), np.zeros((4, size), bool)
        fault = NEEDS_RESET
        if self._was_reset:
            fault = step_batch(*self._arguments, actions.astype(np.int64, copy=False), numbers, rewards, flags)
        if fault == BAD_ACTION:
            n_actions = self.tables.n_actions
            raise bad_action(int(actions[(actions < 0) | (actions >= n_actions)][0]), n_actions)
        if fault == NEEDS_RESET:
            raise gym.error.ResetNeeded("an environment has no episode under way: reset it before step()")
        # Indexing is quicker than unpacking an array.
        seen, labels, outcomes = numbers[0], numbers[1], numbers[2]
        terminated, truncated, success, stepped = flags[0], flags[1], flags[2], flags[3]
        obs, info = self.tables.observations.take(seen, axis=0), self._step_info(stepped, labels, success, outcomes)
        if self.displays:
            self._show(self._everywhere, labels)
        if self._mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            final = final_entries(ended, obs, info)
            obs, reset_info = self.reset(options={"reset_mask": ended})
            info = merge_infos(ended, reset_info, info) | final
        return obs, rewards, terminated, truncated, info

    def end_episodes(self, mask: Array) -> None:
        """Treat these rows' episodes as over, for a wrapper that has ended them."""
        self._elapsed[mask] = OVER

    def _reset_info(self, mask: Array, labels: Array) -> Info:
        return {LABELS: labels, "_labels": mask}

    def _step_info(self, stepped: Array, labels: Array, success: Array, outcomes: Array) -> Info:
        """Rows that have not `stepped` were reset, and their outcome is -1."""
        return {LABELS: labels, "_labels": self._everywhere, IS_SUCCESS: success, "_is_success": stepped}

    def _show(self, mask: Array, labels: Array) -> None:
        for row in np.flatnonzero(mask[: len(self.displays)]):
            cell, shared = self.tables.locate(self._states[row])
            self.displays[row].update([cell], shared, [int(labels[row])], fresh=self._elapsed[row] == 0)

    def render(self) -> Any:
        return tuple(display.render() for display in self.displays) or None

    def close(self, **kwargs: Any) -> None:
        super().close()
        self.closed = True
