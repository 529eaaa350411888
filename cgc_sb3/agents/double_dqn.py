"""Double DQN (van Hasselt, Guez and Silver)."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.dqn.policies import CnnPolicy, DQNPolicy, MultiInputPolicy
from torch.nn import functional

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.agents.descent import ManualDescent
from cgc_sb3.agents.descent_kernels import epsilon_greedy
from cgc_sb3.agents.networks import HeadedCnnPolicy, HeadedMlpPolicy, HeadedMultiInputPolicy
from cgc_sb3.agents.replay import N_STEPS, RelabellingBuffer
from cgc_sb3.agents.sampling import Batch, draw, make_batch

_OUR_FORM: dict[type[BasePolicy], type[BasePolicy]] = {
    DQNPolicy: HeadedMlpPolicy,
    CnnPolicy: HeadedCnnPolicy,
    MultiInputPolicy: HeadedMultiInputPolicy,
}
MAX_ROWS_AT_ONCE = 2048


class DoubleDQN(DQN):
    """SB3's DQN with Double Q-learning targets, an exploration coin for each environment, and less overhead.

    It takes DQN's arguments. To change what it learns, override `compute_loss`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        name: _OUR_FORM[stock] for name, stock in DQN.policy_aliases.items()
    }
    action_space: spaces.Discrete[np.int64]
    _descent: ManualDescent | None = None

    def compute_loss(self, batch: Batch) -> th.Tensor:
        """The Huber loss of Q(s, a) against r + γ Q_target(s′, argmax Q(s′, ·)).

        Change it in a subclass, not here: while it is not overridden, `ManualDescent` does the same without calling it.

        :param batch: Steps from the replay buffer.
        """
        rows = th.arange(len(batch.actions))
        with th.no_grad():
            next_actions = self.greedy_actions(batch.next_observations)
            next_values = self.q_net_target(batch.next_observations)[rows, next_actions]
            targets = batch.rewards + batch.discounts * next_values
        values = self.q_net(batch.observations)[rows, batch.actions]
        return functional.smooth_l1_loss(values, targets)

    def greedy_actions(self, observations: Any) -> th.Tensor:
        """The actions of highest value, counted from 0. As when acting, dropout is off and batch norm is left alone.

        :param observations: A batch of tensors.
        """
        self.q_net.set_training_mode(False)
        actions: th.Tensor = self.q_net(observations).argmax(dim=1)
        self.q_net.set_training_mode(self.policy.training)
        return actions

    _methods_by_hand: ClassVar[list[Any]] = [compute_loss, greedy_actions]
    """What `ManualDescent` stands in for."""

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Update the network, as SB3 asks after each rollout.

        :param gradient_steps: How many updates to make.
        :param batch_size: The real steps in each.
        """
        self._update_learning_rate(self.policy.optimizer)
        descent, loss = self._manual_descent(), 0.0
        # Drawing costs more than a small update, so where it gives the same steps, many batches are drawn at once.
        together = max(1, MAX_ROWS_AT_ONCE // batch_size) if descent and self._draws_plainly() else 1
        for done in range(0, gradient_steps, together):
            n_updates = min(together, gradient_steps - done)
            batch = self._sample_batch(n_updates * batch_size)
            loss += descent.step(batch, self.max_grad_norm, n_updates) if descent else self._autograd_step(batch)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", loss / max(gradient_steps, 1))

    def _autograd_step(self, batch: Batch) -> float:
        self.policy.set_training_mode(True)
        loss = self.compute_loss(batch)
        self.policy.optimizer.zero_grad()
        loss.backward()
        th.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        self.policy.optimizer.step()
        return loss.item()

    def _manual_descent(self) -> ManualDescent | None:
        """The hand-written step, if just now it does what `_autograd_step` would."""
        parts = self.q_net, self.q_net_target, self.policy.optimizer
        methods = [getattr(method, "__func__", None) for method in (self.compute_loss, self.greedy_actions)]
        if methods != self._methods_by_hand or not ManualDescent.suits(*parts):
            self._descent = None
        elif self._descent is None or not self._descent.is_current(*parts):
            self._descent = ManualDescent(*parts)
        return self._descent

    def _draws_plainly(self) -> bool:
        """Whether the buffer is one of SB3's, whose steps are drawn independently and read as they are."""
        buffer = self.replay_buffer
        return type(buffer) in (ReplayBuffer, DictReplayBuffer) and not getattr(buffer, "optimize_memory_usage", False)

    def _sample_batch(self, batch_size: int) -> Batch:
        buffer, env = self.replay_buffer, self._vec_normalize_env
        assert buffer is not None
        if self._draws_plainly():
            steps = draw(buffer, batch_size)
            terminated = buffer.dones.take(steps) > buffer.timeouts.take(steps)
            return make_batch(buffer, steps, buffer.rewards.take(steps), self.gamma * ~terminated, env)
        data = buffer.sample(batch_size, env=env)
        discounts = (1 - data.dones) * (self.gamma if data.discounts is None else data.discounts)
        actions = data.actions.long().ravel()
        return Batch(data.observations, data.next_observations, actions, data.rewards.ravel(), discounts.ravel())

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        space = self.action_space
        draws = space.np_random.random((2, n_envs))
        if self.num_timesteps >= learning_starts:
            actions = epsilon_greedy(self._values(self._last_obs), draws, self.exploration_rate)
        else:
            actions = epsilon_greedy(np.zeros((n_envs, space.n), np.float32), draws, 1.0)
        return actions + space.start if space.start else actions, actions

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Array, new_obs: Any, reward: Array, dones: Array, infos: list[Any]
    ) -> None:
        if self._vec_normalize_env is not None or any(dones.tolist()):
            return super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        # SB3 copies the observation in order to put an episode's last one in its place, and here there is none.
        replay_buffer.add(self._last_obs, new_obs, buffer_action, reward, dones, infos)
        self._last_original_obs, self._last_obs = self._last_obs, new_obs

    def _values(self, obs: Any) -> Array:
        """Each action's value, for a batch of NumPy observations."""
        if self._descent is None:
            with th.no_grad():
                return np.asarray(self.q_net(obs_as_tensor(obs, self.device)).cpu().numpy())
        return np.asarray(self._descent.network.own_head(self._descent.outputs(obs), obs))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        self._manual_descent()  # acting uses it too, and the network may have been changed since the last update
        return super()._setup_learn(*args, **kwargs)

    def _our_policy_class(self) -> type[BasePolicy]:
        return _OUR_FORM.get(self.policy_class, self.policy_class)

    def _setup_model(self) -> None:
        self.policy_class = self._our_policy_class()
        if self.action_space.start and not issubclass(self.policy_class, HeadedMlpPolicy):
            raise InputError("SB3's policies count actions from 0: subclass cgc_sb3.agents.networks.HeadedMlpPolicy")
        if self.n_steps > 1 and issubclass(self.replay_buffer_class or ReplayBuffer, RelabellingBuffer):
            raise InputError(N_STEPS)
        super()._setup_model()

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_descent"]
