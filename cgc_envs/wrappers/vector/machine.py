"""A reward machine on any labelled Gymnasium vector environment."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.machines.given_task import Tasks, as_machine
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.task import TaskStep
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.info import LABELS, MACHINE_LABELS, MACHINE_REWARDS, MACHINE_STATE, PREVIOUS_LABELS, Info
from cgc_envs.wrappers.machine_reader import MachineReader
from cgc_envs.wrappers.order import check_partial_resets
from cgc_envs.wrappers.turns import taking_turns
from cgc_envs.wrappers.vector.base import EpisodeWrapper, Rows, Transitions, VectorEnv


class RewardMachineObservation(EpisodeWrapper):
    """`cgc_envs.wrappers.RewardMachineObservation` for a vector environment."""

    machine_pays = False

    def __init__(self, env: VectorEnv, machine: RewardMachine) -> None:
        super().__init__(env)
        self.encoding = Encoding.for_machine(env.single_observation_space, machine)
        self._reader = MachineReader(env, machine, self.machine_pays, self.encoding.size)
        self.machine, self.table = machine, self._reader.table
        self._constants = {key: np.full(env.num_envs, value) for key, value in self._reader.constants.items()}
        self._set_observation_space(self.encoding.space)
        self.observation_size = self.encoding.size
        self._states = np.full(env.num_envs, self.table.initial)
        self._labels = self.table.propositions.array([0] * env.num_envs)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        labels = info[LABELS][rows]
        self._enter(rows, list(map(self.table.start, labels.tolist())), labels)
        self.add_info(info, rows, {MACHINE_STATE: self.table.names[self._states[rows]]})

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self._read(rows, terminated, info)
        return rewards, terminated

    def observe(self, obs: Any) -> Any:
        return self.encoding.join_batch(obs, self.encoding.suffix.of_states(self.table, self._states))

    def _read(self, rows: Rows, world_ended: Array, info: Info, paid: Array | None = None) -> TaskStep:
        states, labels = self._states[rows], info[LABELS][rows]
        step, entries = self._reader.outcome(states, self.table.step(states, labels), world_ended, paid)
        for key, column in (*self._constants.items(), (PREVIOUS_LABELS, self._labels)):
            entries[key] = column[rows].copy()
        self.add_info(info, rows, entries)
        self._enter(rows, step.state, labels)
        return step

    def _enter(self, rows: Rows, states: Any, labels: Array) -> None:
        self._states[rows], self._labels[rows] = states, labels
        for row, board in self._boards_in(rows):
            board.post_caption(self._reader.caption(self._states[row]))


class RewardMachineTask(RewardMachineObservation):
    """`cgc_envs.wrappers.RewardMachineTask` for a vector environment, which must be able to reset single rows."""

    machine_pays = True

    def __init__(self, env: VectorEnv, machine: Tasks) -> None:
        machine = as_machine(machine)
        super().__init__(taking_turns(env, machine), machine)
        if machine.terminal:
            check_partial_resets(env)
        self._transitions = Transitions(env)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        super().begin(rows, obs, info)
        if self._reader.calls_functions:
            self._transitions.of(rows, None, obs, info)

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        reader, paid = self._reader, None
        own_labels = [reader.own_labels[labels] for labels in info[LABELS][rows].tolist()]
        entries = {MACHINE_LABELS: self.machine.propositions.array(own_labels)}
        if reader.calls_functions:
            steps = self._transitions.of(rows, actions, obs, info)
            entries[MACHINE_REWARDS] = paid = np.array([reader.function_rewards(*step) for step in steps])
        step = self._read(rows, terminated, info, paid)
        self.add_info(info, rows, entries)
        return step.reward, step.terminated
