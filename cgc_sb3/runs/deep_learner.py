"""The SB3 algorithms as learners, with checkpoints that hold only plain arrays."""

import sys
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.agents.double_dqn import DoubleDQN
from cgc_sb3.agents.dqrm import DQRM
from cgc_sb3.agents.networks import CounterExtractor
from cgc_sb3.agents.recurrent import FusedLstmPolicy
from cgc_sb3.agents.replay import AnnotatedBuffer, CounterfactualReplayBuffer
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.runs.folder import under_prefix, with_prefix
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.settings import Settings
from cgc_sb3.vec_env import BatchVecEnv

CLASSES: dict[str, Any] = {
    "dqn": DQN,
    "ddqn": DoubleDQN,
    "dqrm": DQRM,
    "lrm-dqrm": DQRM,
    "ppo": PPO,
    "recurrent-ppo": RecurrentPPO,
}
NOT_FOR_SB3 = (
    "n_envs",
    "net_arch",
    "final_learning_rate",
    "lstm_hidden_size",
    "reward_scale",
    "max_states",
    "trace_steps",
    "search_effort",
)


class _Hook(BaseCallback):
    def __init__(self, learner: "DeepLearner", total_timesteps: int) -> None:
        super().__init__()
        self.learner, self.total_timesteps = learner, total_timesteps

    def _on_training_start(self) -> None:
        self.model._total_timesteps = self.total_timesteps  # exploration decays over the run, not over a chunk

    def _on_step(self) -> bool:
        self.learner.on_step(self.locals["rewards"], self.locals["dones"], self.locals["infos"])
        return True


class DeepLearner(Learner):
    def __init__(self, settings: Settings, arena: EnvStack, device: str = "cpu", resumed_at: int = 0) -> None:
        super().__init__(settings, arena, device, resumed_at)
        try:
            th.zeros(1, device=None if device == "auto" else device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"the device {device!r} cannot be used: {str(error).splitlines()[0]:.200}") from None
        if device == "cpu":
            th.set_num_threads(1)  # small networks train several times faster so
        values = settings.hyperparameters
        self.has_memory, self._team_size = settings.algo == "recurrent-ppo", settings.agents or 1
        self._n_worlds = max(1, values["n_envs"] // self._team_size)
        self.granule = self._n_worlds * values["n_steps" if "n_steps" in values else "train_freq"]
        self._episodes: list[tuple[float, ...]] = []
        self._build()

    def _build(self) -> None:
        values, env = self.settings.hyperparameters, BatchVecEnv(self.arena.batch(self._n_worlds))
        arguments = {name: value for name, value in values.items() if name not in NOT_FOR_SB3}
        policy = {
            "net_arch": values["net_arch"],
            "optimizer_kwargs": {"fused": True, "eps": 1e-5 if "n_steps" in values else 1e-8},
        }
        if isinstance(env.observation_space, spaces.Box):
            policy["features_extractor_class"] = CounterExtractor
        if self.has_memory:
            policy["lstm_hidden_size"] = values["lstm_hidden_size"]
        if "n_steps" in values:  # equal minibatches, whatever the size of the team
            rollout = env.num_envs * values["n_steps"]
            arguments["batch_size"] = max(2, -(-rollout // max(1, round(rollout / values["batch_size"]))))
        if self.settings.counterfactual and self.settings.algo in ("dqn", "ddqn"):
            arguments |= {
                "replay_buffer_class": CounterfactualReplayBuffer,
                "replay_buffer_kwargs": {"machine": self.arena.task},
            }
        arguments |= {"learning_rate": lambda _: self.learning_rate, "policy_kwargs": policy, "seed": self.seed}
        self.model = CLASSES[self.settings.algo](
            FusedLstmPolicy if self.has_memory else "MlpPolicy", env, device=self.device, **arguments
        )
        self.model.set_logger(Logger(None, []))

    def on_step(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        self.steps += self._n_worlds
        if "reward_scale" in self.settings.hyperparameters:
            rewards *= self.settings.hyperparameters["reward_scale"]
        for row in dones.nonzero()[0].tolist():
            if row % self._team_size == 0 and (episode := infos[row].get("episode")):
                self._episodes.append((self.steps, episode["l"], episode["r"], infos[row].get("is_success", False)))

    def advance(self, steps: int) -> Array:
        self._episodes, remaining = [], max((self.settings.steps or 0) - self.steps, steps)
        hook = _Hook(self, self.model.num_timesteps + remaining * self._team_size)
        self.model.learn(steps * self._team_size, hook, log_interval=sys.maxsize, reset_num_timesteps=False)
        return np.array(self._episodes, float).reshape(-1, 4)

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        actions, memory = self.model.predict(obs, memory, starts, deterministic=True)
        return actions, memory

    def policy(self) -> dict[str, Array]:
        return _to_arrays(self.model.policy.state_dict())

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self.model.policy.load_state_dict({name: th.from_numpy(array) for name, array in arrays.items()})

    def _buffer_columns(self) -> dict[str, Array]:
        columns = vars(self.model.replay_buffer) if hasattr(self.model, "replay_buffer") else {}
        return {name: value for name, value in columns.items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def state(self) -> dict[str, Array]:
        arrays = with_prefix("policy", self.policy())
        for number, moments in self.model.policy.optimizer.state_dict()["state"].items():
            arrays |= with_prefix(f"optimizer/{number}", _to_arrays(moments))
        if columns := self._buffer_columns():
            buffer = self.model.replay_buffer
            arrays |= with_prefix("buffer", {name: column[: buffer.size()] for name, column in columns.items()})
            arrays["buffer_position"] = np.array([buffer.pos, buffer.full])
        return arrays | {"timesteps": np.array(self.model.num_timesteps)}

    def load_state(self, arrays: dict[str, Array]) -> None:
        self.load_policy(under_prefix("policy", arrays))
        self.model.num_timesteps = int(arrays["timesteps"])
        optimizer, moments = self.model.policy.optimizer, dict[int, dict[str, th.Tensor]]()
        for path, array in under_prefix("optimizer", arrays).items():
            number, name = path.split("/")
            moments.setdefault(int(number), {})[name] = th.from_numpy(array)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        if columns := self._buffer_columns():
            buffer = self.model.replay_buffer
            buffer.pos, buffer.full = map(int, arrays["buffer_position"])
            for name, column in columns.items():
                column[: buffer.size()] = arrays[f"buffer/{name}"]
            for row in range(buffer.size()) if isinstance(buffer, AnnotatedBuffer) else ():
                buffer.index_row(row)


def _to_arrays(tensors: dict[str, th.Tensor]) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
