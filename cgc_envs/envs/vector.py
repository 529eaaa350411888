"""A world as a native Gymnasium vector environment."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import BAD_ACTION, OVER, step_batch
from cgc_envs.envs.simulator import METADATA, bad_action, chosen_start, make_displays
from cgc_envs.envs.streams import INCREMENT, first_counter, uniform_at
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.lookup import narrate
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.product import cross_product
from cgc_envs.tabular.tables import compile_world
from cgc_envs.tabular.world import World
from cgc_envs.wrappers.autoreset import VectorStep, final_entries, full_mask, merge_infos
from cgc_envs.wrappers.encoding import Encoding, categorical_space

MAX_ENVS = 10_000_000
Info = dict[str, Any]


class WorldVectorEnv(gym.vector.VectorEnv[Array, Any, Array]):
    """Many copies of a world in one compiled step. With a `task`, it steps their cross product."""

    def __init__(
        self,
        world: World[Any],
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        task: RewardMachine | None = None,
    ) -> None:
        self.world, self.render_mode = world, render_mode
        self.num_envs = check_count("num_envs", num_envs, high=MAX_ENVS)
        limit = 0 if max_episode_steps in (None, -1) else check_count("max_episode_steps", max_episode_steps)
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self._mode, "supports_reset_mask": True}
        tables = compile_world(world)
        self.single_observation_space = categorical_space(world.observation_sizes)
        self.displays = make_displays(world, tables, render_mode, 1 if render_mode == "human" else num_envs)
        self.machine = task
        if task is not None:
            # No counter can pass this within an episode, so the bound changes nothing.
            changes = [abs(by) for edge in task.definition.edges for by in edge.changes.values()]
            reach = max(changes, default=0) * (limit + 1 if limit else 2**40)
            tables = cross_product(tables, task, reach + max(map(abs, task.definition.counters.values()), default=0))
            self.single_observation_space = Encoding.for_machine(self.single_observation_space, task).space
            narrate(self, task)
        self._tables, self.propositions = tables, tables.propositions
        self.single_action_space = spaces.Discrete(world.n_actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self._states, self._elapsed = np.full(num_envs, tables.start_states[0]), np.full(num_envs, OVER)
        self._rng, self._was_reset = first_counter(np.random.default_rng(), num_envs), False
        self._everywhere = full_mask(num_envs)
        self._start_states, self._start_cumulative = tables.start_states, tables.start_cumulative
        self._arguments = (
            *(tables.first, tables.cumulative, tables.next_states, tables.labels, tables.rewards, tables.endings),
            *(tables.observation_of, tables.resting_labels, self._start_states, self._start_cumulative),
            *(tables.n_actions, tables.slip, limit, self._mode is AutoresetMode.NEXT_STEP),
            *(self._states, self._elapsed, self._rng),
        )

    @cached_property
    def problem(self) -> Problem | None:
        return self.world.problem()

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Array, Info]:
        mask = np.asarray((options or {}).get("reset_mask", self._everywhere), bool)
        if mask.shape != (self.num_envs,):
            raise InputError(f"reset_mask must have the shape ({self.num_envs},), not {mask.shape}")
        for row, own_seed in enumerate([] if seed is None else seed if np.ndim(seed) else range(seed, seed + len(mask))):
            if own_seed is not None and mask[row]:
                self._rng[row] = first_counter(np.random.default_rng(own_seed))
        self._rng[mask] += INCREMENT
        drawn = self._start_cumulative.searchsorted(uniform_at(self._rng[mask]), "right")
        chosen = chosen_start(self.world, self._tables, options)
        self._states[mask] = self._start_states[drawn] if chosen is None else chosen
        self._elapsed[mask], self._was_reset = 0, True
        seen = self._tables.observation_of[self._states]
        obs, labels = self._tables.observations.take(seen, axis=0), self._tables.resting_labels[seen]
        if self.displays:
            self._show(mask, obs, labels)
        return obs, {"labels": labels, "_labels": mask}

    def step(self, actions: Any) -> VectorStep:
        size = self.num_envs
        actions = np.asarray(actions)
        if actions.shape != (size,) or actions.dtype.kind not in "iu":
            raise InputError(
                f"expected {size} whole-number actions, not an array of {actions.dtype} with shape {actions.shape}"
            )
        seen, labels = np.empty(size, np.intp), np.empty(size, np.int64)
        rewards, flags = np.zeros(size), np.zeros((3, size), bool)
        outputs = (actions.astype(np.int64, copy=False), seen, labels, rewards, flags)
        if not self._was_reset or (fault := step_batch(*self._arguments, *outputs)):
            if self._was_reset and fault == BAD_ACTION:
                n_actions = self._tables.n_actions
                raise bad_action(int(actions[(actions < 0) | (actions >= n_actions)][0]), n_actions)
            raise gym.error.ResetNeeded("an environment has no episode under way: reset it before step()")
        obs, everywhere = self._tables.observations.take(seen, axis=0), self._everywhere
        info = {"labels": labels, "_labels": everywhere, "is_success": flags[2], "_is_success": everywhere}
        if self.displays:
            self._show(everywhere, obs, labels)
        if self._mode is AutoresetMode.SAME_STEP and (ended := flags[0] | flags[1]).any():
            final = final_entries(ended, obs, info)
            obs, reset_info = self.reset(options={"reset_mask": ended})
            info = merge_infos(ended, reset_info, info) | final
        return obs, rewards, flags[0], flags[1], info

    def _show(self, mask: Array, obs: Array, labels: Array) -> None:
        for row in np.flatnonzero(mask[: len(self.displays)]):
            cell, shared = self._tables.locate(self._states[row])
            self.displays[row].update([cell], shared, [int(labels[row])], [obs[row]], fresh=self._elapsed[row] == 0)

    def render(self) -> Any:
        return tuple(display.render() for display in self.displays) or None

    def close_extras(self, **kwargs: Any) -> None:
        for display in self.displays:
            display.close()
