"""Reading random steps from an SB3 replay buffer, with fewer copies than SB3 makes."""

from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from cgc_envs.arrays import Array


class Heads(NamedTuple):
    """How the rows of a batch share its observations. Each entry has the shape (rows,)."""

    steps: Array
    """The index of the row's observations."""
    before: Array
    """The head whose value is learned."""
    after: Array
    """The head that gives the value of the next observation."""


class Batch(NamedTuple):
    """Steps to learn from. `actions`, `rewards` and `discounts` have the shape (rows,)."""

    observations: Any
    next_observations: Any
    actions: th.Tensor
    """Counted from 0, whatever the action space starts at."""
    rewards: th.Tensor
    discounts: th.Tensor
    """What the next observation's value counts for: γ, or 0 where the episode terminated."""
    heads: Heads | None = None
    """Only inside DQRM, where one step gives several rows."""


def random_indices(count: int, size: int) -> Array:
    """As `randint(count, size=size)`, which takes twice as long. SB3 seeds this generator."""
    return (np.random.random(size) * count).astype(np.intp)


def draw(buffer: ReplayBuffer, size: int) -> Array:
    """Random steps, numbered across all environments."""
    return random_indices(buffer.size() * buffer.n_envs, size)


def gather(column: Any, steps: Array) -> Any:
    """Those steps' entries in a column of shape (time, environments, ...), or in a dict of columns."""
    if isinstance(column, dict):
        return {key: gather(part, steps) for key, part in column.items()}
    return column.reshape(column.shape[0] * column.shape[1], *column.shape[2:]).take(steps, axis=0)


def tensors(value: Any, device: th.device) -> Any:
    """An array, or a dict of arrays, on the device."""
    if isinstance(value, dict):
        return {key: tensors(part, device) for key, part in value.items()}
    return th.from_numpy(value).to(device)


def make_batch(
    buffer: ReplayBuffer,
    steps: Array,
    rewards: Array,
    discounts: Array,
    env: VecNormalize | None,
    heads: Heads | None = None,
) -> Batch:
    """Those steps of the buffer with these rewards and discounts, normalised as `env` does."""
    columns = (
        buffer._normalize_obs(gather(buffer.observations, steps), env),
        buffer._normalize_obs(gather(buffer.next_observations, steps), env),
        buffer.actions.take(steps if heads is None else steps[heads.steps]).astype(np.int64, copy=False),
        buffer._normalize_reward(rewards.astype(np.float32, copy=False), env),
        discounts.astype(np.float32, copy=False),
    )
    obs, next_obs, actions, paid, discounted = (tensors(column, buffer.device) for column in columns)
    return Batch(obs, next_obs, actions, paid, discounted, heads)
