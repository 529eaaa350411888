"""Turning resets and steps into `Episodes`, for `collect` and `explore`."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.positions import as_rows
from cgc_envs.machines.propositions import Propositions
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.info import LABELS, POSITION, TASK_REWARD, WORLD_ENDED, Info
from cgc_envs.wrappers.vector.batches import stack

MAX_MATRIX_ENTRIES = 256


class Rows(NamedTuple):
    """Some rows of a log: one for a reset, and one for each step."""

    labels: Array
    actions: Array
    rewards: Array
    ends: Array
    positions: Array
    """No columns if `info` has no position."""
    observations: dict[str, Array]

    @property
    def bytes_per_row(self) -> float:
        columns = [self.labels, self.actions, self.rewards, self.ends, self.positions, *self.observations.values()]
        return sum(column.nbytes for column in columns) / len(self.labels)

    def take(self, rows: Array) -> "Rows":
        observations = {key: part.take(rows, axis=0) for key, part in self.observations.items()}
        return Rows._make([*(column[rows] for column in self[:-1]), observations])


def joined(parts: list[Rows]) -> Rows:
    *columns, observations = zip(*parts)
    by_key = {key: np.concatenate([part[key] for part in observations]) for key in observations[0]}
    return Rows._make([*map(np.concatenate, columns), by_key])


def as_episodes(parts: list[Rows], lengths: list[int], propositions: Propositions) -> Episodes:
    """:param lengths: The number of rows in each episode."""
    rows = joined(parts)
    masks = np.unique(rows.labels)
    return Episodes(
        [frozenset(propositions.names(mask)) for mask in masks],
        masks.searchsorted(rows.labels).astype(np.int32),
        np.cumsum([0, *lengths]),
        {key: _compact(part) for key, part in rows.observations.items()},
        _compact(rows.actions),
        rows.rewards,
        positions=_compact(rows.positions) if rows.positions.size else None,
        ends=rows.ends,
    )


class Recording:
    """One episode of a single environment, which begins with a reset and is logged as it is played."""

    def __init__(self, env: gym.Env[Any, Any], propositions: Propositions, seed: int | None) -> None:
        self._env, self._propositions = env, propositions
        self.obs, self.info = env.reset(seed=seed)
        self.steps, self.terminated, self.is_over = 0, False, False
        # Only the parts that are logged are held, so that images never pile up.
        keys = _logged_parts(stack(env.observation_space, [self.obs]), 1)
        self._observations: dict[str, list[Any]] = {key: [] for key in keys}
        self._labels: list[int] = []
        self._actions: list[Any] = []
        self._rewards: list[float] = []
        self._positions: list[Any] = []
        self._add_row(0.0)

    def step(self, action: Any) -> float:
        """Take the action, and give the task's reward."""
        self._actions.append(kept(action))
        self.obs, reward, self.terminated, truncated, self.info = self._env.step(action)
        self.steps += 1
        self.is_over = self.terminated or truncated
        self._add_row(float(self.info.get(TASK_REWARD, reward)))
        return self._rewards[-1]

    def _add_row(self, reward: float) -> None:
        self._labels.append(self.info[LABELS])
        self._rewards.append(reward)
        if POSITION in self.info:
            self._positions.append(np.array(self.info[POSITION]).ravel())
        for key, parts in self._observations.items():
            parts.append(kept(self.obs[key] if key else self.obs))

    def rows(self) -> Rows:
        """The episode so far, which must have a step."""
        size, space = self.steps + 1, self._env.observation_space
        spaces: Any = space if isinstance(space, gym.spaces.Dict) else {"": space}
        observations = {key: stack(spaces[key], parts) for key, parts in self._observations.items()}
        actions = _logged_actions([self._actions[0], *self._actions], self._env.action_space, size)
        actions[0] = 0  # none led to the reset
        positions = np.array(self._positions) if self._positions else _no_columns(size)
        labels, rewards = self._propositions.array(self._labels), np.array(self._rewards, np.float32)
        ends = np.zeros(size, bool)
        ends[-1] = self.info.get(WORLD_ENDED, self.terminated)
        return Rows(labels, actions, rewards, ends, positions, _logged_parts(observations, size))


def vector_rows(env: Any, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info) -> Rows:
    """A row for each sub-environment, from one step or reset."""
    size = env.num_envs
    positions = np.array(list(info[POSITION])).reshape(size, -1) if POSITION in info else _no_columns(size)
    return Rows(
        info[LABELS],
        _logged_actions(actions, env.single_action_space, size),
        np.asarray(info.get(TASK_REWARD, rewards), np.float32),
        np.array(info.get(WORLD_ENDED, terminated), bool),
        positions,
        _logged_parts(obs, size),
    )


def _logged_parts(obs: Any, size: int) -> dict[str, Array]:
    """A matrix for each part of a batch of observations that is a number, a tuple of them or a small array."""
    parts = obs if isinstance(obs, dict) else {"": obs}
    return {key: _compact(as_rows(part, size)) for key, part in parts.items() if _is_logged(part)}


def _is_logged(batch: Any) -> bool:
    if isinstance(batch, tuple):
        return all(isinstance(piece, np.ndarray) and piece.ndim == 1 and _is_logged(piece) for piece in batch)
    if not isinstance(batch, np.ndarray) or batch.dtype.kind not in "biuf":
        return False
    return batch.ndim <= 2 or (batch.ndim == 3 and batch[0].size <= MAX_MATRIX_ENTRIES)


def _logged_actions(actions: Any, space: gym.Space[Any], size: int) -> Array:
    """Composite actions are not logged."""
    return _no_columns(size) if space.shape is None else _compact(np.array(actions))


def _no_columns(size: int) -> Array:
    return np.zeros((size, 0), np.int8)


def _compact(values: Array) -> Array:
    if values.dtype.kind not in "iu" or not values.size:
        return values
    return values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())))
