"""Water as a Gymnasium environment, single and vector. Both call the same compiled dynamics."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from cgc_envs.arrays import Array
from cgc_envs.envs import water_kernels as kernels
from cgc_envs.envs.base import METADATA, Drawn, checked_action
from cgc_envs.envs.batch import NativeBatch, needs_reset
from cgc_envs.envs.compiled_task import CompiledTask
from cgc_envs.envs.registry import build_world
from cgc_envs.envs.streams import first_counter
from cgc_envs.envs.task import OwnTask
from cgc_envs.errors import InputError
from cgc_envs.machines.propositions import Propositions
from cgc_envs.render.water import WaterDisplay
from cgc_envs.worlds.water import Water
from cgc_envs.worlds.water_dynamics import N_BALLS, OBSERVATION_SIZE, THRUSTS
from cgc_envs.wrappers.info import IS_SUCCESS, LABELS, Info
from cgc_envs.wrappers.vector import RewardMachineTask
from cgc_envs.wrappers.vector.batches import VectorStep

WATER_METADATA = METADATA | {"render_fps": WaterDisplay.frames_per_second}
_THRUSTS = THRUSTS.tolist()


class WaterBase(Drawn):
    """Some copies of the world, and their displays."""

    hides_state = False

    def __init__(self, world: Water, n_copies: int, render_mode: str | None) -> None:
        self.world, self.propositions = world, Propositions(world.propositions)
        super().__init__(render_mode, n_copies, lambda mode: WaterDisplay(self.propositions, mode))
        self._bodies = np.zeros((n_copies, 4, 1 + N_BALLS))
        self._fixed_start = np.zeros(0, np.uint64)
        if world.start_seed is not None:
            self._fixed_start = first_counter(np.random.default_rng(world.start_seed), 1)

    def _spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        actions = gym.spaces.Box(-1, 1, (2,)) if self.world.continuous else gym.spaces.Discrete(len(THRUSTS))
        return gym.spaces.Box(-1, 1, (OBSERVATION_SIZE,)), actions

    def _show(self, row: int, labels: int, fresh: bool) -> None:
        display: Any = self.displays[row]
        display.move(self._bodies[row], labels, fresh)


def _checked_thrusts(actions: Any, shape: tuple[int, ...]) -> Array:
    """A thrust past 1 counts as 1."""
    thrusts = np.asarray(actions)
    if thrusts.shape != shape or thrusts.dtype.kind not in "iuf" or np.isnan(thrusts).any():
        raise InputError(f"expected thrusts from -1 to 1 with the shape {shape}, not {actions!r:.200}")
    return np.asarray(np.minimum(np.maximum(thrusts, -1), 1), float)


class WaterEnv(WaterBase, gym.Env[Array, Any]):
    """`info` holds `labels`, a bit mask over `propositions`, and after a step `is_success`.

    :param world: Its class documents the actions, observations, rewards and arguments.
    :param render_mode: `human`, `rgb_array`, `ansi` or None.
    """

    metadata = WATER_METADATA

    def __init__(self, world: Water, render_mode: str | None = None) -> None:
        super().__init__(world, 1, render_mode)
        self.observation_space, self.action_space = self._spaces()
        self._counter, self._drawn_from = np.zeros(1, np.uint64), None
        self._was_reset = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        if self._drawn_from is not self.np_random:
            self._counter[0], self._drawn_from = first_counter(self.np_random), self.np_random  # type: ignore[assignment]
        kernels.begin(self._bodies[0], self._counter, 0, self._fixed_start)
        self._was_reset = True
        if self.displays:
            self._show(0, 0, fresh=True)
        return kernels.observe_batch(self._bodies)[0], {LABELS: 0}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if not self._was_reset:
            raise needs_reset()
        obs = np.empty(OBSERVATION_SIZE, np.float32)
        right, up = self._thrust(action)
        labels = kernels.step_one(self._bodies[0], right, up, obs)
        if self.displays:
            self._show(0, labels, fresh=False)
        return obs, 0.0, False, False, {LABELS: labels, IS_SUCCESS: False}

    def _thrust(self, action: Any) -> Any:
        if self.world.continuous:
            return _checked_thrusts(action, (2,)).tolist()
        return _THRUSTS[checked_action(action, len(_THRUSTS))]


class WaterVectorEnv(WaterBase, NativeBatch):
    """Many copies in one compiled step. It gives what `SyncVectorEnv` would. The arguments are `WorldVectorEnv`'s."""

    def __init__(
        self,
        world: Water,
        num_envs: int,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        NativeBatch.__init__(self, num_envs, max_episode_steps, autoreset_mode)
        WaterBase.__init__(self, world, num_envs, render_mode)
        self.metadata |= WATER_METADATA
        self._set_spaces(*self._spaces())
        self._arguments = self._bodies, self.elapsed, self._counters, self._fixed_start, self._limit, self._autoresets
        self._no_actions, self._no_thrusts = np.zeros(0, np.int64), np.zeros((0, 2))

    def _begin(self, mask: Array, options: Info) -> tuple[Array, Info]:
        for row in np.flatnonzero(mask).tolist():
            kernels.begin(self._bodies[row], self._counters, row, self._fixed_start)
            self.elapsed[row] = 0
            if row < len(self.displays):
                self._show(row, 0, fresh=True)
        return kernels.observe_batch(self._bodies), {LABELS: np.zeros(self.num_envs, np.int64), "_labels": mask}

    def step(self, actions: Any) -> VectorStep:
        size = self.num_envs
        if not self.world.continuous:
            chosen = self._whole_actions(actions), self._no_thrusts
        elif self._was_reset:
            chosen = self._no_actions, np.ascontiguousarray(_checked_thrusts(actions, (size, 2)))
        else:
            raise needs_reset()
        obs, labels = np.empty((size, OBSERVATION_SIZE), np.float32), np.empty(size, np.int64)
        flags = np.zeros((4, size), bool)
        if fault := kernels.step_batch(*self._arguments, *chosen, obs, labels, flags):
            raise self._error(fault, chosen[0])
        for row in range(len(self.displays)):
            self._show(row, int(labels[row]), fresh=not flags[2, row])
        info = {LABELS: labels, "_labels": self._everywhere, IS_SUCCESS: flags[3], "_is_success": flags[2]}
        return self._stepped(obs, np.zeros(size), flags[0], flags[1], info)


def make_env(render_mode: str | None = None, **arguments: Any) -> gym.Env[Any, Any]:
    """The entry point behind `gym.make`. `arguments` are those of `build_world`."""
    world, task = build_world(**arguments)
    env = WaterEnv(world, render_mode)
    return env if task is None else OwnTask(env, task)


make_env.metadata = WATER_METADATA  # type: ignore[attr-defined]  # gym.make looks for the render modes here


def make_vector_env(
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """The entry point behind `gym.make_vec`."""
    world, task = build_world(**arguments)
    env = WaterVectorEnv(world, num_envs, max_episode_steps, autoreset_mode, render_mode)
    if task is None:
        return env
    return CompiledTask(env, task) if CompiledTask.suits(env, task) else RewardMachineTask(env, task)
