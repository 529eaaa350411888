"""DQRM (Toro Icarte et al.): Double DQN with a Q function for each machine state."""

import copy
import io
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.save_util import open_path, save_to_pkl
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecNormalize

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.wrappers.relabelling import NO_STATE, Relabeller
from cgc_sb3.agents.double_dqn import DoubleDQN
from cgc_sb3.agents.networks import HeadedMlpPolicy
from cgc_sb3.agents.release_1 import DqrmBufferUnpickler, upgrade_columns
from cgc_sb3.agents.replay import EMPTY_IT, RelabellingBuffer, relabeller_of
from cgc_sb3.agents.sampling import Batch, Heads, draw, gather, make_batch, tensors

File = str | Path | io.BufferedIOBase


class AllHeadsBuffer(RelabellingBuffer):
    """Replays each sampled step from every machine state in which it is possible. Its model gives it its relabeller."""

    cell_positions: Array | None = None
    """The positions that the stored cells number."""

    def check_fit(self, relabeller: Relabeller) -> None:
        super().check_fit(relabeller)
        if not self.size():
            return
        cells = _cell_positions(relabeller)
        if cells is not None and self.cell_positions is not None and not np.array_equal(cells, self.cell_positions):
            raise InputError(f"the stored steps were located by another guide, {EMPTY_IT}")
        table, numbers = relabeller.table, np.arange(self.size() * self.n_envs)
        states, steps = self.stored_steps(numbers)
        if states.max() < len(table.states):
            suffix = relabeller.suffix_within(self.observation_space)
            expected = suffix.of_states(table, relabeller.replay(states, steps).next_states)
            goes_on = self.dones.take(numbers) == 0  # VecNormalize blurs each episode's last observation
            if (gather(suffix.view(self.next_observations), numbers) == expected)[goes_on].all():
                return
        raise InputError(f"the stored steps followed another machine, {EMPTY_IT}")

    def follow(self, relabeller: Relabeller) -> None:
        super().follow(relabeller)
        self.cell_positions = _cell_positions(relabeller)

    def sample_heads(self, size: int, gamma: float, env: VecNormalize | None = None) -> Batch:
        """A row for each possible state of each of `size` random steps."""
        relabeller, numbers = self.relabeller, draw(self, size)
        real, steps = self.stored_steps(numbers)
        features, possible = relabeller.table.features, relabeller.possible(real, steps)
        rows, slots = (possible != NO_STATE).nonzero()
        states = possible[rows, slots]
        replayed = relabeller.replay(states, self.stored_steps(numbers[rows])[1])
        discounts = gamma * ~self.are_over(numbers[rows], replayed.terminated)
        heads = Heads(rows, features[states], features[replayed.next_states])
        return make_batch(self, numbers, replayed.rewards, discounts, env, heads)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "columns" not in state:
            state = {name: value for name, value in state.items() if not name.startswith("_")}
            shaping, state["columns"] = state.pop("relabeller").shaping, upgrade_columns(state)
            if shaping is None:
                del state["columns"]["cell"]
            elif hasattr(shaping.guide, "positions"):
                state["cell_positions"] = shaping.guide.positions.cells
        vars(self).update(state)


class DictAllHeadsBuffer(AllHeadsBuffer, DictReplayBuffer):
    """What `AllHeadsBuffer` becomes for Dict observations."""


AllHeadsBuffer.dict_form = DictAllHeadsBuffer


def _cell_positions(relabeller: Relabeller) -> Array | None:
    return None if relabeller.shaping is None else relabeller.shaping.guide.positions.cells


class MachineDQN(DoubleDQN):
    """What `DQRM` and `DeepHRM` share: heads that follow from the environment's machine, and a buffer to replay."""

    replay_buffer: AllHeadsBuffer
    saved_buffer_kwargs: dict[str, Any] | None = None
    """`replay_buffer_kwargs` again. In the first release's files that entry holds a relabeller, and is never read."""

    @classmethod
    def load(
        cls,
        path: File,
        env: GymEnv | None = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """SB3's `load`, with its arguments. The machine and the shaping come from `env`, or later from `set_env`."""
        custom_objects = {"replay_buffer_kwargs": None, **(custom_objects or {})}
        return super().load(path, env, device, custom_objects, print_system_info, force_reset, **kwargs)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """SB3's `set_env`, with its arguments. The stored steps are replayed with the new environment's rewards."""
        relabeller = self._relabeller_for(env)
        self.replay_buffer.check_fit(relabeller)
        super().set_env(env, force_reset)
        self.replay_buffer.follow(relabeller)

    def save_replay_buffer(self, path: File) -> None:
        """SB3's `save_replay_buffer`. The file holds the steps, and neither the machine nor the shaping."""
        buffer = copy.copy(self.replay_buffer)
        vars(buffer).pop("relabeller", None)
        save_to_pkl(path, buffer, self.verbose)

    def load_replay_buffer(self, path: File, truncate_last_traj: bool = True) -> None:
        """SB3's `load_replay_buffer`, with its arguments."""
        file = open_path(path, "r", suffix="pkl")
        try:
            buffer = DqrmBufferUnpickler(file).load()
        finally:
            if file is not path:
                file.close()
        if not isinstance(buffer, AllHeadsBuffer):
            raise InputError(f"{path} is not a replay buffer that {type(self).__name__} saved")
        if (buffer.observation_space, buffer.n_envs) != (self.observation_space, self.n_envs):
            raise InputError(f"{path} holds {buffer.n_envs} environments with {buffer.observation_space}, unlike ours")
        if self.env is not None:
            buffer.follow(self._relabeller_for(self.env))
        self.replay_buffer, buffer.device = buffer, self.device

    def _relabeller_for(self, env: GymEnv) -> Relabeller:
        relabeller = relabeller_of(env, assume_hidden=True)
        machine, shaping, name = relabeller.machine, relabeller.shaping, type(self).__name__
        if machine.counters:
            raise InputError(f"{name} has heads for machine states, and none for counters: use counterfactual replay")
        relabeller.suffix_within(env.observation_space)
        if any(self.policy_kwargs.get(key, heads) != heads for key, heads in self._heads_for(relabeller).items()):
            raise InputError(f"this model's heads are for another machine, or order of tasks, than {machine}")
        if shaping is not None and shaping.mode != "progress" and shaping.gamma != self.gamma:
            raise InputError(f"the shaping's gamma is {shaping.gamma} and {name}'s is {self.gamma}: give both the same")
        return relabeller

    def _heads_for(self, relabeller: Relabeller) -> dict[str, Any]:
        """The policy's arguments that follow from the machine."""
        return {"n_heads": len(relabeller.machine.features)}

    def _setup_model(self) -> None:
        name, self.replay_buffer_class = type(self).__name__, self.replay_buffer_class or AllHeadsBuffer
        if not issubclass(self.replay_buffer_class, AllHeadsBuffer):
            raise InputError(f"{name} already replays each step under every machine state, so it takes no other buffer")
        if not issubclass(self._our_policy_class(), HeadedMlpPolicy):
            raise InputError(f"a custom policy for {name} must subclass cgc_sb3.agents.networks.HeadedMlpPolicy")
        if self.replay_buffer_kwargs is None:
            self.replay_buffer_kwargs = self.saved_buffer_kwargs or {}
        self.saved_buffer_kwargs = self.replay_buffer_kwargs
        relabeller = None if self.env is None else self._relabeller_for(self.env)
        if relabeller is not None:
            self.policy_kwargs = {**self.policy_kwargs, **self._heads_for(relabeller)}
        super()._setup_model()
        if relabeller is not None:
            self.replay_buffer.follow(relabeller)


class DQRM(MachineDQN):
    """Trains every machine state's Q function from every step. It takes DQN's arguments.

    It follows the machine and the shaping of its environment, which must have `RewardMachineObservation` or
    `RewardMachineTask`, and may have `GuidedShaping`. States with the same feature (subgoal) share a head.
    On the linear plan with `paper` shaping this is the paper's Algorithm 2, CGC-DQRM.
    """

    def _sample_batch(self, batch_size: int) -> Batch:
        return self.replay_buffer.sample_heads(batch_size, self.gamma, self._vec_normalize_env)

    def _autograd_step(self, batch: Batch) -> float:
        """Give each row its own observations, which show its heads. Then the loss is Double DQN's."""
        assert batch.heads is not None
        obs = self._showing(batch.observations, batch.heads.steps, batch.heads.before)
        next_obs = self._showing(batch.next_observations, batch.heads.steps, batch.heads.after)
        return super()._autograd_step(batch._replace(observations=obs, next_observations=next_obs, heads=None))

    def _showing(self, obs: Any, steps: Array, heads: Array) -> Any:
        rows = {key: part[steps] for key, part in obs.items()} if isinstance(obs, dict) else obs[steps]
        suffix = self.replay_buffer.suffix
        suffix.view(rows)[:] = tensors(suffix.encode(heads), self.device)
        return rows
