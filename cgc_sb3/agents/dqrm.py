"""DQRM (Toro Icarte et al.): Double DQN with a Q function for each machine state."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from cgc_envs.arrays import Array, Numbering, with_room
from cgc_envs.errors import InputError
from cgc_sb3.agents.double_dqn import Batch, DoubleDQN
from cgc_sb3.agents.relabelling import Relabeller
from cgc_sb3.agents.replay import AnnotatedBuffer
from cgc_sb3.agents.sampling import draw, gather, observation_pair


class AllHeadsBuffer(AnnotatedBuffer):
    """Replays each step under every head that has really seen its pair of consecutive label sets.

    In a POMDP the machine's state says something about what is hidden, so under other heads the step may be
    impossible. A head stands for the last machine state in which it saw that pair.
    """

    def __init__(self, *args: Any, relabeller: Relabeller, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.relabeller = relabeller
        self.label_pairs = self.column(relabeller.table.propositions.array([]).dtype, 2)
        self.states, self.cells = self.column(np.int32), self.column(np.int32, 2)
        self.world_rewards, self.world_ended = self.column(np.float32), self.column(bool)
        self._pair_of, self._moves = self.column(np.int32), self.column(np.int32)
        self._pairs: Numbering[tuple[int, int]] = Numbering()
        self._seen = np.full((0, len(relabeller.machine.features), 2), -1)  # (pair, head): a state and its move

    def add(
        self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: list[dict[str, Any]]
    ) -> None:
        at, relabeller = self.pos, self.relabeller
        self.label_pairs[at] = [(info["previous_labels"], info["labels"]) for info in infos]
        self.states[at] = [info["previous_machine_state"] for info in infos]
        self.world_rewards[at] = [info.get("task_reward", paid) for info, paid in zip(infos, reward.tolist())]
        self.world_ended[at] = [
            info["world_ended"] if relabeller.pays else ended and not info.get("TimeLimit.truncated")
            for info, ended in zip(infos, done.tolist())
        ]
        self.cells[at, :, 0], self.cells[at, :, 1] = (
            relabeller.cells(obs, len(infos)),
            relabeller.cells(next_obs, len(infos)),
        )
        self.index_row(at)
        if reward.any() and at % 8 == 0:
            step = (self.label_pairs[at, :, 1], *self.cells[at].T, self.world_rewards[at], self.world_ended[at])
            if np.abs(relabeller.outcome(self.states[at], self._moves[at], *step)[0] - reward).max() > 1e-4:
                raise InputError(
                    "DQRM cannot recompute these rewards: only GuidedShaping and VecNormalize may change them"
                )
        super().add(obs, next_obs, action, reward, done, infos)

    def index_row(self, at: int) -> None:
        table, states = self.relabeller.table, self.states[at]
        self._pair_of[at] = pairs = [self._pairs[before, after] for before, after in self.label_pairs[at].tolist()]
        self._moves[at] = moves = table.step(states, self.label_pairs[at, :, 1])
        self._seen = with_room(self._seen, len(self._pairs), -1)
        heads = table.features[states]
        self._seen[pairs, heads, 0], self._seen[pairs, heads, 1] = states, moves

    def sample_heads(self, size: int, gamma: float, env: VecNormalize | None = None) -> Batch:
        table, steps = self.relabeller.table, draw(self, size)
        seen, real = self._seen.take(gather(self._pair_of, steps), axis=0), gather(self.states, steps)
        states, moves, own_heads = seen[..., 0], seen[..., 1], (np.arange(size), table.features[real])
        states[own_heads], moves[own_heads] = real, gather(self._moves, steps)
        possible = (states >= 0) & ~table.terminal[states]
        possible[own_heads] = True
        rows, heads = possible.nonzero()
        moves, cells = moves[rows, heads], gather(self.cells, steps[rows])
        paid, done = self.relabeller.outcome(
            states[rows, heads],
            moves,
            gather(self.label_pairs, steps)[rows, 1],
            cells[:, 0],
            cells[:, 1],
            gather(self.world_rewards, steps[rows]),
            gather(self.world_ended, steps[rows]),
        )
        (rewards, discounts), next_heads = (np.zeros((2, *possible.shape), np.float32), np.zeros(possible.shape, int))
        rewards[rows, heads], discounts[rows, heads] = self._normalize_reward(paid, env), gamma * ~done
        next_heads[rows, heads] = table.features[table.targets[moves]]
        obs, next_obs = observation_pair(self, steps, env)
        return Batch(obs, next_obs, gather(self.actions, steps), rewards, discounts, next_heads, possible / len(rows))


class DictAllHeadsBuffer(AllHeadsBuffer, DictReplayBuffer):
    pass


AllHeadsBuffer.dict_form = DictAllHeadsBuffer


class DQRM(DoubleDQN):
    """Trains every machine state's Q function from every step, in one batched pass.

    It finds the machine and the shaping in the environment, which must have `RewardMachineObservation` or
    `RewardMachineTask`, and may have `GuidedShaping`. States with the same feature (subgoal) share a head.
    On the linear plan with `paper` shaping this is the paper's Algorithm 2, CGC-DQRM.
    """

    def _setup_model(self) -> None:
        if self.replay_buffer_class not in (None, AllHeadsBuffer):
            raise InputError("DQRM already replays each step under every machine state, so it takes no other buffer")
        if self.env is not None:  # a model that is loaded without one keeps what it was saved with
            relabeller = _find_relabeller(self.env)
            self.replay_buffer_class, self.replay_buffer_kwargs = AllHeadsBuffer, {"relabeller": relabeller}
            self.policy_kwargs = {**self.policy_kwargs, "n_heads": len(relabeller.machine.features)}
        super()._setup_model()

    def _sample_batch(self, batch_size: int) -> Batch:
        assert isinstance(self.replay_buffer, AllHeadsBuffer)
        return self.replay_buffer.sample_heads(batch_size, self.gamma, self._vec_normalize_env)


def _find_relabeller(env: VecEnv) -> Relabeller:
    found: Any = (
        env.get_attr(name, 0)[0] if env.has_attr(name) else None
        for name in ("machine", "propositions", "machine_pays", "shaping")
    )
    machine, propositions, pays, shaping = found
    if pays is None:
        raise InputError("DQRM needs a lone agent's environment with RewardMachineObservation or RewardMachineTask")
    if machine.counters or (pays and machine.reward_functions):
        raise InputError(
            "DQRM keeps a Q function and a fixed reward for each machine state, which counters and reward "
            "functions do not allow: use counterfactual replay"
        )
    return Relabeller(machine, propositions, pays, shaping)
