"""Our batched SB3 `VecEnv`, for lone agents and for teams."""

from inspect import getattr_static
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorWrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.lookup import layers
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.info import IS_IDLE, TASK_REWARD
from cgc_envs.wrappers.order import check_episodes_are_plain, check_partial_resets, skipper_above
from cgc_envs.wrappers.vector.batches import infos_by_row

_ABSENT = object()
RAW_TERMINAL_OBSERVATION = "raw_terminal_observation"
"""The last observation again, under a key that `VecNormalize` does not overwrite."""


class BatchVecEnv(VecEnv):
    """Adapts a Gymnasium vector environment. `info["episode"]` holds the task's own return, so no `Monitor` is needed.

    :param env: Made with `autoreset_mode="Disabled"`, since this resets each row as SB3 expects.
    """

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        is_vector = isinstance(env, gym.vector.VectorEnv)
        if not is_vector or env.metadata.get("autoreset_mode") is not gym.vector.AutoresetMode.DISABLED:
            raise InputError("BatchVecEnv needs a vector environment made with autoreset_mode='Disabled'")
        check_episodes_are_plain(env)
        check_partial_resets(env)
        if skipper := skipper_above(env, "shaping"):
            raise InputError(
                f"{type(skipper).__name__} drops steps' task rewards, so returns would be wrong: use DummyVecEnv"
            )
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata = {**env.metadata, **self.metadata}
        self._returns, self._began, self._clock = np.zeros(env.num_envs), np.zeros(env.num_envs, int), 0
        self._actions: Array = np.zeros(0)

    def reset(self) -> Any:
        obs = self._reset_rows(np.ones(self.num_envs, bool), self._seeds, self._options[0])
        if any(self._options):  # a vector environment takes one set of options at a time
            for row in range(1, self.num_envs):
                obs = self._reset_rows(np.arange(self.num_envs) == row, self._seeds, self._options[row])
        self._reset_seeds()
        self._reset_options()
        return obs

    def _reset_rows(self, mask: Array, seeds: Any, options: dict[str, Any]) -> Any:
        rows = mask.nonzero()[0].tolist()
        if len(rows) < self.num_envs:
            options = {**options, "reset_mask": mask}
        obs, info = self.env.reset(seed=seeds, options=options or None)
        for row, entry in zip(rows, infos_by_row(info, self.num_envs, rows)):
            self.reset_infos[row], self._returns[row], self._began[row] = entry, 0, self._clock
        return kept(obs)

    def step_async(self, actions: Array) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, info = self.env.step(self._actions)
        self._returns += info.get(TASK_REWARD, rewards)
        self._clock += 1
        obs, infos, ended = kept(obs), infos_by_row(info, self.num_envs), terminated | truncated
        rows = ended.nonzero()[0].tolist()
        for row in rows:
            entry, length = infos[row], self._clock - int(self._began[row])
            entry["terminal_observation"] = entry[RAW_TERMINAL_OBSERVATION] = row_of(obs, row)
            entry["TimeLimit.truncated"] = not terminated[row]
            if IS_IDLE not in entry:
                entry["episode"] = {"r": float(self._returns[row]), "l": length}
        if rows:
            obs = self._reset_rows(ended, None, {})
        return obs, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Any:
        return self.env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        owner, rows = self._owner(attr_name), self._get_indices(indices)
        if isinstance(owner, list):
            return [getattr(_layer_with(owner[row], attr_name), attr_name) for row in rows]
        if not isinstance(owner, AsyncVectorEnv):
            name = "single_" + attr_name if attr_name in ("observation_space", "action_space") else attr_name
            return [getattr(owner, name) for _ in rows]
        if not all(owner.call("has_wrapper_attr", attr_name)):  # an error in a worker would end it
            raise AttributeError(f"{self.env} has no attribute {attr_name!r}")
        values = owner.call("get_wrapper_attr", attr_name)
        return [values[row] for row in rows]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        owner = self._owner(attr_name)
        if isinstance(owner, list):
            for row in self._get_indices(indices):
                setattr(_layer_with(owner[row], attr_name), attr_name, value)
            return
        self._check_whole_batch(indices)
        if isinstance(owner, AsyncVectorEnv):
            owner.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(owner, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        owner = self._owner(method_name)
        if isinstance(owner, list):
            return [method(*method_args, **method_kwargs) for method in self.get_attr(method_name, indices)]
        self._check_whole_batch(indices)
        if isinstance(owner, AsyncVectorEnv):
            return list(owner.call(method_name, *method_args, **method_kwargs))
        return [getattr(owner, method_name)(*method_args, **method_kwargs)] * self.num_envs

    def _owner(self, name: str) -> Any:
        """The vector wrapper that adds this name; or else a list of each row's own environment, or the batch."""
        env = self.env
        while isinstance(env, VectorWrapper):
            if hasattr(env, name) and (not hasattr(VectorWrapper, name) or name.endswith("_space")):
                return env
            env = env.env
        members = getattr(env, "envs", None)  # a team serves several rows
        return [members[row * len(members) // env.num_envs] for row in range(env.num_envs)] if members else env

    def _check_whole_batch(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise InputError(
                "these environments are one batched object, so they cannot be addressed one by one: "
                "make them with vectorization_mode='sync'"
            )

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        # It does a Monitor's job, and evaluate_policy must know that in order to read the task's own returns.
        found = wrapper_class is Monitor or any(isinstance(layer, wrapper_class) for layer in layers(self.env))
        return [found for _ in self._get_indices(indices)]


def _layer_with(env: Any, name: str) -> Any:
    """The outermost layer that defines a name, or else the outermost of all."""
    return next((layer for layer in layers(env) if getattr_static(layer, name, _ABSENT) is not _ABSENT), env)


def row_of(obs: Any, row: int) -> Any:
    """A copy of one observation of a batch."""
    if isinstance(obs, tuple):
        return tuple(row_of(part, row) for part in obs)
    return {key: row_of(part, row) for key, part in obs.items()} if isinstance(obs, dict) else obs[row].copy()
