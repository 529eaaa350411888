"""The entry points behind `gym.make` and `gym.make_vec`."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from cgc_envs.envs.registry import build_world
from cgc_envs.envs.simulator import METADATA
from cgc_envs.envs.single import WorldEnv
from cgc_envs.worlds.product import NoProductError
from cgc_envs.wrappers import RewardMachineTask


class CrossProduct(RewardMachineTask):
    """The ID's arguments already say how to remake this, so it adds nothing to the spec, which stays JSON."""

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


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
