"""The forms of our wrappers for Gymnasium vector environments. The single forms say what each does."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, Shaping, choose_mode
from cgc_envs.lookup import narrate, propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers.autoreset import EpisodeWrapper, Rows, infos_by_row
from cgc_envs.wrappers.reading import Info, LabelFunction, Labeller, MachineReader, kept

VectorEnv = gym.vector.VectorEnv[Any, Any, Any]


class _Transitions:
    """Cuts a batch into each row's `(obs, action, next_obs, info)`, for functions that users write."""

    def __init__(self, env: VectorEnv) -> None:
        self._env = env
        self._previous: list[Any] = [None] * env.num_envs

    def of(self, rows: Rows, actions: Any, obs: Any, info: Info) -> list[tuple[Any, Any, Any, Info]]:
        """With no `actions`, these rows have just been reset."""
        env, previous = self._env, self._previous
        observations = list(iterate(env.observation_space, obs))
        taken = [] if actions is None else list(iterate(env.action_space, actions))
        transitions, infos = [], infos_by_row(info, env.num_envs)
        for row in np.arange(env.num_envs)[rows].tolist():
            before = (previous[row], taken[row]) if taken else (None, None)
            transitions.append((*before, observations[row], infos[row]))
            previous[row] = kept(observations[row])
        return transitions


class Labels(EpisodeWrapper):
    def __init__(self, env: VectorEnv, function: LabelFunction, propositions: Iterable[str]) -> None:
        super().__init__(env)
        self._labeller, self._transitions = Labeller(function, propositions), _Transitions(env)
        self.propositions = self._labeller.propositions

    def _label(self, rows: Rows, actions: Any, obs: Any, info: Info) -> None:
        masks = [self._labeller.mask(*transition) for transition in self._transitions.of(rows, actions, obs, info)]
        self._note(info, rows, labels=self.propositions.array(masks))

    def _begin(self, rows: Rows, obs: Any, info: Info) -> None:
        self._label(rows, None, obs, info)

    def _advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self._label(rows, actions, obs, info)
        return rewards, terminated


class RewardMachineObservation(EpisodeWrapper):
    machine_pays = False

    def __init__(self, env: VectorEnv, machine: RewardMachine) -> None:
        super().__init__(env)
        self.machine = machine
        self._reader = MachineReader(env, machine, env.single_observation_space)
        self._table = self._reader.table
        self.single_observation_space = self._reader.encoding.space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self._states = np.full(env.num_envs, self._table.initial)
        self._labels = self._table.propositions.array([0] * env.num_envs)

    def _begin(self, rows: Rows, obs: Any, info: Info) -> None:
        self._labels[rows] = labels = info["labels"][rows]
        self._states[rows] = list(map(self._table.start, labels.tolist()))
        self._note(info, rows, machine_state=self._table.names[self._states[rows]])

    def _read(self, rows: Rows, info: Info) -> Array:
        table, states, labels = self._table, self._states[rows], info["labels"][rows]
        moves = table.step(states, labels)
        targets = table.targets[moves]
        self._note(
            info,
            rows,
            previous_labels=self._labels[rows].copy(),
            previous_machine_state=table.names[states],
            machine_state=table.names[targets],
        )
        self._states[rows], self._labels[rows] = targets, labels
        return moves

    def _advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self._read(rows, info)
        return rewards, terminated

    def _observe(self, obs: Any) -> Any:
        return self._reader.encoding.join_batch(obs, self._reader.suffixes(self._states))


class RewardMachineTask(RewardMachineObservation):
    def __init__(self, env: VectorEnv, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        stock = isinstance(env.unwrapped, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
        if machine.terminal and not stock and not env.metadata.get("supports_reset_mask"):
            raise InputError(
                f"{env.unwrapped} cannot reset one sub-environment, which it must when the machine ends an episode: "
                "make it with vectorization_mode='sync'"
            )
        self.machine_pays = True
        self._transitions = _Transitions(env)

    def _begin(self, rows: Rows, obs: Any, info: Info) -> None:
        super()._begin(rows, obs, info)
        if self.machine.reward_functions:
            self._transitions.of(rows, None, obs, info)

    def _advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        table, moves = self._table, self._read(rows, info)
        rewards, states = table.rewards[moves], self._states[rows]
        own_labels = list(map(self._reader.own_labels.__getitem__, self._labels[rows].tolist()))
        self._note(
            info, rows, machine_labels=self.machine.propositions.array(own_labels), world_ended=terminated.copy()
        )
        if self.machine.accepting:
            self._note(info, rows, is_success=table.accepting[states])
        if self.machine.reward_functions:
            paid = np.array(
                [self._reader.function_rewards(*step) for step in self._transitions.of(rows, actions, obs, info)]
            )
            self._note(info, rows, machine_rewards=paid)
            rewards = table.rewards_with(moves, paid)
        return rewards, terminated | table.terminal[states]


class GuidedShaping(EpisodeWrapper):
    def __init__(
        self,
        env: VectorEnv,
        guide: Guide,
        gamma: float | None = None,
        mode: str | None = None,
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        super().__init__(env)
        self.shaping = Shaping(guide.follower(propositions_of(env)), choose_mode(mode, gamma), gamma, bonus)
        guide.check_fit(env)
        self._states, self._cells = np.zeros((2, env.num_envs), np.int64)
        narrate(env, guide)

    def _begin(self, rows: Rows, obs: Any, info: Info) -> None:
        self._cells[rows] = cells = self.shaping.guide.positions.locate_batch(obs, info, self.num_envs)[rows]
        self._states[rows] = list(map(self.shaping.follower.start, info["labels"][rows].tolist(), cells.tolist()))

    def _advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        shaping = self.shaping
        cells = shaping.guide.positions.locate_batch(obs, info, self.num_envs)[rows]
        columns = self._states[rows], info["labels"][rows], self._cells[rows], cells, terminated, rewards > 0
        steps = map(shaping.steps.__getitem__, zip(*[column.tolist() for column in columns]))
        self._states[rows], added = zip(*steps)
        self._cells[rows] = cells
        self._note(info, rows, task_reward=rewards.copy())
        return rewards + added, terminated
