"""Counterfactual replay for any SB3 off-policy algorithm."""

import inspect
import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, is_vecenv_wrapped

from cgc_envs.arrays import Array, Memo, Numbering
from cgc_envs.errors import InputError
from cgc_envs.lookup import check_machine
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable
from cgc_envs.wrappers.encoding import Suffix
from cgc_sb3.agents.sampling import draw, gather, tensors

CHECKED_STEPS = 64


class AnnotatedBuffer(ReplayBuffer):
    """A replay buffer for flat or Dict observations, whose subclasses keep more columns."""

    dict_form: type["AnnotatedBuffer"]

    def __new__(cls, buffer_size: int = 0, observation_space: Any = None, *args: Any, **kwargs: Any) -> Any:
        # SB3 tells a custom buffer of neither mistake, and would carry on. So look at the algorithm that is calling.
        frame = inspect.currentframe()
        caller = frame.f_back.f_locals.get("self") if frame and frame.f_back else None
        algorithm = caller if isinstance(caller, OffPolicyAlgorithm) else None
        if kwargs.get("n_steps", 1) > 1 or (algorithm and algorithm.n_steps > 1):
            raise InputError("n-step returns cannot be replayed: another machine state would lead to other actions")
        if algorithm and algorithm.env and is_vecenv_wrapped(algorithm.env, VecFrameStack):
            raise InputError("stacked frames would keep the real machine state: stack inside the machine's wrapper")
        return super().__new__(cls.dict_form if isinstance(observation_space, spaces.Dict) else cls)

    def __init__(self, *args: Any, n_steps: int = 1, **kwargs: Any) -> None:
        if kwargs.get("optimize_memory_usage"):
            raise InputError("optimize_memory_usage loses each episode's last observation, which replaying it needs")
        super().__init__(*args, **kwargs)

    def index_row(self, at: int) -> None:
        """Work out the private state that follows from a row's public columns, as after restoring them."""
        raise NotImplementedError

    def column(self, dtype: Any, *shape: int) -> Array:
        return np.zeros((self.buffer_size, self.n_envs, *shape), dtype)


class CounterfactualReplayBuffer(AnnotatedBuffer):
    """Stores each real step of a `RewardMachineTask` once, and replays it from a random machine state when sampled.

    The counters are drawn evenly from the values that the agent has met. Replay
    is exact when the world is Markov in its observation; where it is not, use `DQRM`.

    Pass it as `replay_buffer_class`, with `replay_buffer_kwargs={"machine": machine}`.
    """

    def __init__(self, *args: Any, machine: RewardMachine | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.machine = check_machine(machine)
        self._table = MachineTable(self.machine)
        self._suffix = Suffix.within(self.observation_space, len(self.machine.features), len(self.machine.counters))
        self._open_states = np.flatnonzero(~self._table.terminal[: len(self.machine.states)])
        self._numbers, self._counter_numbers = Memo(self._number), Numbering[tuple[float, ...]]()
        self._met_counters: list[tuple[int, ...]] = []
        self.labels, self.world_ended = self.column(self.machine.propositions.array([]).dtype), self.column(bool)
        self.function_rewards = self.column(np.float32, len(self.machine.reward_functions))

    def _number(self, key: tuple[int, int]) -> int:
        name, counters = key
        return self._table.number(self.machine.join(self.machine.states[name], self._met_counters[counters]))

    def _meet(self, obs: Any) -> list[int]:
        """The number of each observation's counter values, which join those met so far."""
        rows = self._suffix.view(obs)[:, self._suffix.width - self._suffix.n_counters :].tolist()
        numbers = [self._counter_numbers[tuple(row)] for row in rows]
        for row, number in zip(rows, numbers):
            if number == len(self._met_counters):
                self._met_counters.append(tuple(map(int, row)))
        return numbers

    def index_row(self, at: int) -> None:
        self._meet(gather(self.observations, np.arange(self.n_envs) + at * self.n_envs))

    def add(
        self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: list[dict[str, Any]]
    ) -> None:
        if "world_ended" not in infos[0]:
            raise InputError("counterfactual replay needs the infos of RewardMachineTask, which this environment lacks")
        if "task_reward" in infos[0]:
            raise InputError("counterfactual replay cannot recompute shaped rewards: remove GuidedShaping, or use DQRM")
        names = [info["previous_machine_state"] for info in infos]
        states = list(map(self._numbers.__getitem__, zip(names, self._meet(obs)))) if self.machine.counters else names
        for row, (state, info, paid) in enumerate(zip(states, infos, reward.tolist())):
            labels = self.labels[self.pos, row] = info["machine_labels"]
            self.world_ended[self.pos, row] = info["world_ended"]
            move = self._table.moves[state][labels]
            expected = move.reward
            if self.machine.reward_functions:
                self.function_rewards[self.pos, row] = info["machine_rewards"]
                expected = info["machine_rewards"][self._table.functions[move.number]] if move.function else expected
            if not math.isclose(paid, expected, rel_tol=1e-5, abs_tol=1e-7):
                raise InputError(
                    f"a step paid {paid:g} where the machine pays {expected:g}: counterfactual replay needs the "
                    "environment's own machine, and no wrapper that changes the reward (VecNormalize is fine)"
                )
        if self.pos < CHECKED_STEPS and not np.array_equal(
            self._suffix.view(obs), self._suffix.of_states(self._table, states)
        ):
            raise InputError("the observation does not end with this machine's state: put RewardMachineTask outermost")
        super().add(obs, next_obs, action, reward, done, infos)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        table, suffix, steps = self._table, self._suffix, draw(self, batch_size)
        obs, next_obs = gather(self.observations, steps), gather(self.next_observations, steps)
        states = self._open_states[np.random.randint(len(self._open_states), size=batch_size)]
        if self.machine.counters:
            counters = np.random.randint(len(self._met_counters), size=batch_size).tolist()
            states = np.array(list(map(self._numbers.__getitem__, zip(states.tolist(), counters))))
        moves = table.step(states, gather(self.labels, steps))
        targets, rewards = table.targets[moves], table.rewards[moves]
        if self.machine.reward_functions:
            rewards = table.rewards_with(moves, gather(self.function_rewards, steps))
        suffix.view(obs)[:], suffix.view(next_obs)[:] = (
            suffix.of_states(table, states),
            suffix.of_states(table, targets),
        )
        dones = gather(self.world_ended, steps) | table.terminal[targets]
        columns = (
            self._normalize_obs(obs, env),
            gather(self.actions, steps),
            self._normalize_obs(next_obs, env),
            dones.astype(np.float32)[:, None],
            self._normalize_reward(rewards.astype(np.float32)[:, None], env),
        )
        return (DictReplayBufferSamples if isinstance(obs, dict) else ReplayBufferSamples)(
            *(tensors(column, self.device) for column in columns)
        )


class DictCounterfactualReplayBuffer(CounterfactualReplayBuffer, DictReplayBuffer):
    pass


CounterfactualReplayBuffer.dict_form = DictCounterfactualReplayBuffer
