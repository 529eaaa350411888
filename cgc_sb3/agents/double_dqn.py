"""Double DQN (van Hasselt, Guez and Silver)."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.dqn.policies import CnnPolicy, DQNPolicy, MultiInputPolicy

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.agents.descent import AutogradDescent, ManualDescent
from cgc_sb3.agents.networks import HeadedCnnPolicy, HeadedMlpPolicy, HeadedMultiInputPolicy
from cgc_sb3.agents.sampling import draw, gather, observation_pair

_OUR_FORM = {DQNPolicy: HeadedMlpPolicy, CnnPolicy: HeadedCnnPolicy, MultiInputPolicy: HeadedMultiInputPolicy}


class Batch(NamedTuple):
    """Steps as each head would have lived them. Arrays are (batch, heads), but for the first three."""

    observations: Any
    next_observations: Any
    actions: Array
    rewards: Array
    discounts: Array
    """0 where the episode is over."""
    next_heads: Array | int = 0
    weights: Array | None = None
    """Each entry's share of the loss; equal shares if None."""


def double_q_targets(batch: Batch, next_online: Array, next_target: Array) -> Array:
    """r + γ Q_target(s′, u′, argmax Q_online(s′, u′, ·)), for values of shape (batch, heads, actions)."""
    size, n_heads, n_actions = next_online.shape
    rows = np.arange(0, size * n_heads, n_heads)[:, None] + batch.next_heads
    best = next_online.reshape(-1, n_actions).argmax(axis=1).take(rows)
    return np.asarray(batch.rewards + batch.discounts * next_target.take(rows * n_actions + best))


class DoubleDQN(DQN):
    """SB3's DQN with Double Q-learning targets, an exploration coin for each environment, and less overhead."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        name: _OUR_FORM[stock]  # type: ignore[index]
        for name, stock in DQN.policy_aliases.items()
    }
    policy: HeadedMlpPolicy
    _descent: AutogradDescent | None = None

    def _setup_model(self) -> None:
        self.policy_class = _OUR_FORM.get(self.policy_class, self.policy_class)  # type: ignore[arg-type]
        if not issubclass(self.policy_class, HeadedMlpPolicy):
            raise InputError(f"a custom policy for {type(self).__name__} must subclass {HeadedMlpPolicy}")
        super()._setup_model()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_descent"]

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        rng = self.action_space.np_random
        actions = rng.integers(self.policy.q_net.action_space.n, size=n_envs)
        if self.num_timesteps >= learning_starts:
            obs: Any = self._last_obs
            with th.no_grad():
                greedy = self.policy.q_net(obs_as_tensor(obs, self.device)).cpu().numpy().argmax(axis=1)
            actions = np.where(rng.random(n_envs) < self.exploration_rate, actions, greedy)
        return actions, actions

    def _sample_batch(self, batch_size: int) -> Batch:
        buffer, env = self.replay_buffer, self._vec_normalize_env
        assert buffer is not None
        if type(buffer) in (ReplayBuffer, DictReplayBuffer) and not buffer.optimize_memory_usage:
            steps = draw(buffer, batch_size)
            obs, next_obs = observation_pair(buffer, steps, env)
            rewards = buffer._normalize_reward(buffer.rewards.take(steps)[:, None], env)
            goes_on = 1 - buffer.dones.take(steps) * (1 - buffer.timeouts.take(steps))
            return Batch(obs, next_obs, gather(buffer.actions, steps), rewards, self.gamma * goes_on[:, None])
        data = buffer.sample(batch_size, env=env)
        discounts = self.gamma if data.discounts is None else data.discounts.cpu().numpy()
        actions, rewards, dones = (column.cpu().numpy() for column in (data.actions, data.rewards, data.dones))
        return Batch(data.observations, data.next_observations, actions, rewards, (1 - dones) * discounts)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        network, optimizer = self.policy.q_net, self.policy.optimizer
        if self._descent is None or not self._descent.is_current(network, optimizer):
            descent = ManualDescent if ManualDescent.suits(network, optimizer) else AutogradDescent
            self._descent = descent(network, self.policy.q_net_target, optimizer)
        self._update_learning_rate(optimizer)
        shape, loss = (batch_size, network.n_heads, int(network.action_space.n)), 0.0
        entries = np.arange(0, math.prod(shape), shape[2]).reshape(shape[:2])
        with th.no_grad():
            for _ in range(gradient_steps):
                batch = self._sample_batch(batch_size)
                outputs = self._descent.values(batch.observations, batch.next_observations)
                values, next_online, next_target = (output.cpu().numpy().reshape(shape) for output in outputs)
                taken = entries + batch.actions
                errors = values.take(taken) - double_q_targets(batch, next_online, next_target)
                # The Huber loss, whose gradient is the clipped error.
                clipped = np.minimum(np.maximum(errors, -1), 1)
                slopes = clipped * (1 / batch_size if batch.weights is None else batch.weights)
                gradient = np.zeros((batch_size, shape[1] * shape[2]), np.float32)
                gradient.put(taken, slopes)
                self._descent.step(th.from_numpy(gradient).to(outputs[0].device), self.max_grad_norm)
                loss += float(np.vdot(slopes, errors - clipped / 2))
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss / gradient_steps)
