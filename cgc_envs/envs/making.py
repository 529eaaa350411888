"""The entry points behind `gym.make` and `gym.make_vec`."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from cgc_envs.arrays import Array, Memo
from cgc_envs.envs.registry import build_world
from cgc_envs.envs.simulator import METADATA
from cgc_envs.envs.single import WorldEnv
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.product import NoProductError
from cgc_envs.wrappers import RewardMachineTask
from cgc_envs.wrappers.base import Step


class CrossProduct(RewardMachineTask):
    """`RewardMachineTask` directly on a world, whose steps are few enough to remember whole."""

    def __init__(self, env: WorldEnv, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        self._world_env, self._whole_steps = env, Memo(self._whole_step)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec  # the ID's arguments say how to remake this, and the spec must stay JSON

    def _whole_step(self, key: tuple[int, int, int]) -> tuple[int, int, Array, float, bool, dict[str, Any]]:
        self._state, self._labels, outcome = key
        _, obs, _, ended, success, labels = self._world_env.simulator.outcomes[outcome]
        obs, reward, done, _, info = self._pay(None, obs, ended, False, {"labels": labels, "is_success": success})
        return self._state, labels, obs, reward, done, info

    def step(self, action: Any) -> Step:
        if self._has_functions:
            return super().step(action)
        key = self._state, self._labels, self._world_env.advance(action)
        self._state, self._labels, obs, reward, done, self._last_info = self._whole_steps[key]
        return obs.copy(), reward, done, False, self._last_info.copy()


def make_env(render_mode: str | None = None, **arguments: Any) -> gym.Env[Any, Any]:
    world, task = build_world(**arguments)
    env = WorldEnv(world, render_mode)
    return env if task is None else CrossProduct(env, task)


make_env.metadata = METADATA  # type: ignore[attr-defined]  # gym.make looks for the render modes here


def make_vector_env(
    num_envs: int = 1,
    max_episode_steps: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
    **arguments: Any,
) -> Any:
    from cgc_envs.envs.vector import WorldVectorEnv  # loads numba

    world, task = build_world(**arguments)
    settings = (world, num_envs, max_episode_steps, autoreset_mode, render_mode)
    try:
        return WorldVectorEnv(*settings, task)
    except NoProductError:
        bare: Any = WorldVectorEnv(*settings)
        assert task is not None
        return RewardMachineTask(bare, task)
