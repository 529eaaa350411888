"""HRM with networks: one with a head for each option, and one for the controller."""

from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.dqn.policies import CnnPolicy, MultiInputPolicy
from torch.nn import functional

from cgc_envs.arrays import Array, Memo
from cgc_envs.wrappers.info import MACHINE_STATE, PREVIOUS_MACHINE_STATE, Info
from cgc_envs.wrappers.relabelling import Relabeller
from cgc_sb3.agents.double_dqn import DoubleDQN
from cgc_sb3.agents.dqrm import MachineDQN
from cgc_sb3.agents.networks import HeadedMlpPolicy, HeadedQNetwork, OptionNetwork
from cgc_sb3.agents.options import NO_OPTION, EdgeOptions, running_options
from cgc_sb3.agents.sampling import Batch, Heads, draw, make_batch
from cgc_sb3.vec_env.batch import row_of

CONTROLLER_BUFFER_SIZE = 20_000
CONTROLLER_BATCH_SIZE = 32
UPDATES_PER_CONTROLLER_UPDATE = 8
"""The controller gets one sample for each option that ends, so it has far less to learn from."""


def _as_batch(obs: Any) -> Any:
    """One observation as a batch of one, which is how a buffer takes it."""
    return {key: _as_batch(part) for key, part in obs.items()} if isinstance(obs, dict) else np.asarray(obs)[None]


class OptionPolicy(HeadedMlpPolicy):
    """SB3's `MlpPolicy`, with its arguments. Its memory is the option that it follows.

    :param sources: For each option, the machine state in which it starts. `DeepHRM` sets it.
    """

    def __init__(self, *args: Any, sources: list[int], **kwargs: Any) -> None:
        self.sources = sources
        super().__init__(*args, **kwargs)

    def make_q_net(self) -> OptionNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return OptionNetwork(**arguments, n_heads=self.n_heads, n_options=len(self.sources)).to(self.device)

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        arguments["action_space"] = spaces.Discrete(len(self.sources))
        self.controller = HeadedQNetwork(**arguments)
        self.controller_optimizer = th.optim.Adam(self.controller.parameters(), lr_schedule(1))

    def may_start(self, obs: Any) -> th.Tensor:
        """(observations, options)."""
        shown: th.Tensor = self.q_net.shown(obs)
        return shown[:, None] == th.tensor(self.sources, device=self.device)

    def controller_values(self, obs: Any) -> th.Tensor:
        """Each option's value, or a very low one where it may not start."""
        return th.where(self.may_start(obs), self.controller(obs), -1e9)

    def _act(self, obs: Any, running: Array) -> tuple[th.Tensor, th.Tensor]:
        """Greedy actions, and their options: the running ones where those go on, and else the best."""
        rows, options = th.arange(len(running)), th.as_tensor(running, device=self.device)
        goes_on = (options != NO_OPTION) & self.may_start(obs)[rows, options]
        if not goes_on.all():
            options = th.where(goes_on, options, self.controller_values(obs).argmax(dim=1))
        return self.q_net(obs)[rows, options].argmax(dim=1) + int(self.q_net.action_space.start), options

    def _predict(self, obs: Any, deterministic: bool = True) -> th.Tensor:
        return self._act(obs, np.full(len(self.q_net.shown(obs)), NO_OPTION))[0]

    @th.no_grad()
    def predict(  # type: ignore[override]
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Array]:
        self.set_training_mode(False)
        obs, is_batch = self.obs_to_tensor(observation)
        actions, options = self._act(obs, running_options(len(self.q_net.shown(obs)), state, episode_start))
        return (actions if is_batch else actions[0]).cpu().numpy(), options.cpu().numpy()

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "sources": self.sources}


class OptionCnnPolicy(OptionPolicy, CnnPolicy):
    """The same for images."""


class OptionMultiInputPolicy(OptionPolicy, MultiInputPolicy):
    """The same for Dict observations."""


class DeepHRM(MachineDQN):
    """`HRM` with Double DQN for the options. It takes DQN's arguments, and an environment under `RewardMachineTask`.

    Pass the memory that `predict` gives back to it, as for RecurrentPPO, so that an option runs to its end.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": OptionPolicy,
        "CnnPolicy": OptionCnnPolicy,
        "MultiInputPolicy": OptionMultiInputPolicy,
    }
    policy: OptionPolicy

    def _heads_for(self, relabeller: Relabeller) -> dict[str, Any]:
        return super()._heads_for(relabeller) | {"sources": EdgeOptions(relabeller).sources.tolist()}

    def _setup_model(self) -> None:
        super()._setup_model()
        self._options = Memo(EdgeOptions)
        self._running = np.full(self.n_envs, NO_OPTION)
        # For each running option, where it started and the discounted reward since then:
        self._starts: list[Any] = [None] * self.n_envs
        self._earned, self._discounts = np.zeros(self.n_envs), np.ones(self.n_envs)
        kind = DictReplayBuffer if isinstance(self.observation_space, spaces.Dict) else ReplayBuffer
        space: Any = self.observation_space
        self.controller_buffer = kind(CONTROLLER_BUFFER_SIZE, space, self.policy.controller.action_space, self.device)
        """A whole option is a step of it. Its `dones` hold 1 less the discount over the option."""

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        before = self._last_obs
        result = super()._setup_learn(*args, **kwargs)
        if self._last_obs is not before:  # the environments were reset
            self._running[:] = NO_OPTION
        return result

    def _sample_action(self, *args: Any, **kwargs: Any) -> tuple[Array, Array]:
        if len(idle := np.flatnonzero(self._running == NO_OPTION)):
            last_obs: Any = self._last_obs
            obs, draw_uniform = obs_as_tensor(last_obs, self.device), self.action_space.np_random.random
            with th.no_grad():
                values = self.policy.controller_values(obs).cpu().numpy()
            for row in idle.tolist():
                if draw_uniform() < self.exploration_rate:
                    values[row] = np.where(values[row] > -1e9, draw_uniform(values.shape[1]), -1)
                self._running[row], self._starts[row] = values[row].argmax(), _as_batch(row_of(last_obs, row))
                self._earned[row], self._discounts[row] = 0.0, 1.0
        return super()._sample_action(*args, **kwargs)

    def _values(self, obs: Any) -> Array:
        return np.asarray(super()._values(obs)[np.arange(self.n_envs), self._running])

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Array, new_obs: Any, reward: Array, dones: Array, infos: list[Info]
    ) -> None:
        self._earned += self._discounts * reward
        self._discounts *= self.gamma
        for row, (done, info) in enumerate(zip(dones.tolist(), infos)):
            if done or info[MACHINE_STATE] != info[PREVIOUS_MACHINE_STATE]:
                last = _as_batch(info["terminal_observation"] if done else row_of(new_obs, row))
                discount = 0.0 if done and not info.get("TimeLimit.truncated") else self._discounts[row]
                outcome = self._running[[row]], self._earned[[row]], np.array([1 - discount])
                self.controller_buffer.add(self._starts[row], last, *outcome, [{}])
                self._running[row] = NO_OPTION
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)

    def _sample_batch(self, batch_size: int) -> Batch:
        """A row for each option in each of `batch_size` random steps."""
        buffer = self.replay_buffer
        options, numbers = self._options[buffer.relabeller], draw(buffer, batch_size)
        steps, heads = np.indices((batch_size, len(options))).reshape(2, -1)
        rewards, ended = options.replay(heads, buffer.stored_steps(numbers[steps])[1])
        discounts = self.gamma * ~buffer.are_over(numbers[steps], ended)
        return make_batch(buffer, numbers, rewards, discounts, self._vec_normalize_env, Heads(steps, heads, heads))

    def compute_loss(self, batch: Batch) -> th.Tensor:
        """Double DQN's loss, where each row trains one option.

        :param batch: Steps from the replay buffer, with their `heads`.
        """
        assert batch.heads is not None
        steps, options, _ = batch.heads
        with th.no_grad():
            next_actions = self.q_net(batch.next_observations).argmax(dim=2)[steps, options]
            next_values = self.q_net_target(batch.next_observations)[steps, options, next_actions]
        values = self.q_net(batch.observations)[steps, options, batch.actions]
        return functional.smooth_l1_loss(values, batch.rewards + batch.discounts * next_values)

    _methods_by_hand: ClassVar[list[Any]] = [compute_loss, DoubleDQN.greedy_actions]

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Update the options and the controller, as SB3 asks after each rollout.

        :param gradient_steps: How many updates the options get.
        :param batch_size: The real steps in each.
        """
        owed = (self._n_updates % UPDATES_PER_CONTROLLER_UPDATE + gradient_steps) // UPDATES_PER_CONTROLLER_UPDATE
        super().train(gradient_steps, batch_size)
        has_choices = len(set(self.policy.sources)) < len(self.policy.sources)
        for _ in range(owed if has_choices and self.controller_buffer.size() else 0):
            self._train_controller()

    def _train_controller(self) -> None:
        policy, data = self.policy, self.controller_buffer.sample(CONTROLLER_BATCH_SIZE)
        self._update_learning_rate(policy.controller_optimizer)
        with th.no_grad():  # options lead on through the machine, so these targets need no slow copy
            following = policy.controller_values(data.next_observations).amax(dim=1, keepdim=True)
            targets = data.rewards + th.where(data.dones < 1, (1 - data.dones) * following, 0)
        loss = functional.smooth_l1_loss(policy.controller(data.observations).gather(1, data.actions.long()), targets)
        policy.controller_optimizer.zero_grad()
        loss.backward()
        policy.controller_optimizer.step()

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        state_dicts, variables = super()._get_torch_save_params()
        return [*state_dicts, "policy.controller_optimizer"], variables

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "controller_buffer", "_options", "_starts"]
