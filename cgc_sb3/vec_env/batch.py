"""Our batched SB3 `VecEnv`, for lone agents and for teams."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers.autoreset import infos_by_row


class BatchVecEnv(VecEnv):
    """Adapts a Gymnasium vector environment that does not reset itself.

    `info["episode"]` holds the task's own return, so no `Monitor` is needed.
    """

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        if env.metadata.get("autoreset_mode") is not gym.vector.AutoresetMode.DISABLED:
            raise InputError("BatchVecEnv needs a vector environment made with autoreset_mode='Disabled'")
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self._returns, self._began, self._clock = np.zeros(env.num_envs), np.zeros(env.num_envs, int), 0
        self._actions: Array = np.zeros(0)

    def reset(self) -> Any:
        obs, info = self.env.reset(seed=self._seeds[0], options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = infos_by_row(info, self.num_envs)
        self._returns[:], self._began[:] = 0, self._clock
        return obs

    def step_async(self, actions: Array) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, info = self.env.step(self._actions)
        self._returns += info.get("task_reward", rewards)
        self._clock += 1
        infos, ended = infos_by_row(info, self.num_envs), terminated | truncated
        over = []
        for row in ended.nonzero()[0].tolist():
            entry = infos[row]
            entry["terminal_observation"] = (
                {key: obs[key][row].copy() for key in obs} if isinstance(obs, dict) else obs[row].copy()
            )
            entry["TimeLimit.truncated"] = not terminated[row]
            entry["episode"] = {"r": float(self._returns[row]), "l": self._clock - int(self._began[row])}
            self._returns[row], self._began[row] = 0, self._clock
            over.append(row)
        if over:
            obs, info = self.env.reset(options={"reset_mask": ended})
            for row, entry in zip(over, infos_by_row(info, self.num_envs, over)):
                self.reset_infos[row] = entry
        return obs, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Any:
        return self.env.render()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = find_attribute(self.env, attr_name)
        if value is None and not hasattr(self.env, attr_name):
            raise AttributeError(f"{self.env} has no attribute {attr_name!r}")
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._check_whole_batch(indices)
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        self._check_whole_batch(indices)
        return [self.get_attr(method_name)[0](*method_args, **method_kwargs)] * self.num_envs

    def _check_whole_batch(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise InputError("the environments are one batched object, so they cannot be addressed one by one")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        # It does a Monitor's job, and evaluate_policy must know that in order to count whole episodes.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]
