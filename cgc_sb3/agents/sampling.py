"""Reading random steps from an SB3 replay buffer, with fewer copies than SB3 makes."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from cgc_envs.arrays import Array


def draw(buffer: ReplayBuffer, size: int) -> Array:
    """Random steps, numbered across all environments."""
    return np.random.randint(buffer.size() * buffer.n_envs, size=size)  # SB3 seeds this generator


def gather(column: Any, steps: Array) -> Any:
    if isinstance(column, dict):
        return {key: gather(part, steps) for key, part in column.items()}
    return column.reshape(column.shape[0] * column.shape[1], *column.shape[2:]).take(steps, axis=0)


def tensors(value: Any, device: th.device) -> Any:
    if isinstance(value, dict):
        return {key: tensors(part, device) for key, part in value.items()}
    return th.from_numpy(value).to(device)


def observation_pair(buffer: ReplayBuffer, steps: Array, env: VecNormalize | None) -> list[Any]:
    """The steps' observations and next observations, ready for a network."""
    columns = buffer.observations, buffer.next_observations
    return [tensors(buffer._normalize_obs(gather(column, steps), env), buffer.device) for column in columns]
