"""Running a machine on an environment's labels, for every form of the machine wrappers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import Caption
from cgc_envs.guidance.guide import MachineGuide
from cgc_envs.lookup import check_machine, find_attribute, propositions_of
from cgc_envs.machines.definition import RewardFunction
from cgc_envs.machines.formulas import holds
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable
from cgc_envs.machines.task import TaskStep, task_step
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.info import Info, info_mask
from cgc_envs.wrappers.order import check_machine_may_pay, check_no_labels_are_skipped


@dataclass(frozen=True, slots=True)  # its fields are read faster than a named tuple's
class MachineStep:
    """A `TaskStep` in plain numbers, with what it adds to `info`."""

    state: int
    reward: float
    terminated: bool
    entries: Info


class MachineReader:
    """A machine, bound to one environment's labels. It keeps no episode of its own.

    :param env: The labelled environment beneath the wrapper.
    :param machine: The machine.
    :param pays: Whether the machine is the task, and is not only shown.
    :param observation_size: The `size` of the wrapper's encoding.
    """

    def __init__(self, env: Any, machine: RewardMachine, pays: bool, observation_size: int = 0) -> None:
        self.machine, self.pays = check_machine(machine), pays
        self.table = MachineTable(machine, propositions_of(env))
        check_no_labels_are_skipped(env)
        self.constants: Info = {}
        """What a task tells a replay buffer, which sees nothing of the environment but `info`."""
        if pays:
            check_machine_may_pay(env)
            hides_state = bool(find_attribute(env, "hides_state"))
            self.constants = {keys.OBSERVATION_SIZE: observation_size, keys.HIDES_STATE: hides_state}
        self.calls_functions = pays and bool(machine.reward_functions)
        self.own_labels = Memo(self._own_labels)
        """From the environment's mask to the machine's."""
        self._steps, self._payable = Memo(self._step), Memo(self._payable_functions)

    def outcome(self, state: Any, move: Any, world_ended: Any, paid: Array | None = None) -> tuple[TaskStep, Info]:
        """A move's result and its entries of `info`, in NumPy's numbers or arrays. The arguments are `task_step`'s."""
        names = self.table.names
        step = task_step(self.table, move, world_ended, None, paid)
        entries = {keys.PREVIOUS_MACHINE_STATE: names[state], keys.MACHINE_STATE: names[step.state]}
        if self.pays:
            entries[keys.WORLD_ENDED] = np.array(world_ended, bool)
            if step.success is not None:  # or else the environment's own verdict stays in `info`
                entries[keys.IS_SUCCESS] = step.success
        return step, entries

    def step(self, state: int, obs: Any, action: Any, next_obs: Any, world_ended: bool, info: Info) -> MachineStep:
        """Read one step of one agent. Only reward functions look at the observations and the action."""
        key = state, info[keys.LABELS] & self.table.heeded[state], world_ended
        if not self.calls_functions:
            return self._steps[key]
        paid = self.function_rewards(obs, action, next_obs, info)
        step = self._step(key, paid)
        step.entries[keys.MACHINE_REWARDS] = paid
        return step

    def _step(self, key: tuple[int, int, bool], paid: Array | None = None) -> MachineStep:
        state, labels, world_ended = key
        step, entries = self.outcome(state, self.table.moves[state][labels].number, bool(world_ended), paid)
        plain_entries = {name: value.item() for name, value in entries.items()} | self.constants
        return MachineStep(int(step.state), float(step.reward), bool(step.terminated), plain_entries)

    def function_rewards(self, obs: Any, action: Any, next_obs: Any, info: Info) -> Array:
        """What each reward function pays for this step, if these labels could fire its edge; else 0."""
        payable = self._payable[int(info[keys.LABELS])]
        functions = self.machine.reward_functions
        return np.array([float(f(obs, action, next_obs, info)) if f in payable else 0.0 for f in functions])

    def caption(self, state: int) -> Caption:
        """A state in words."""
        return MachineGuide(self.machine).caption_of(self.table.states[state])

    def template(self, encoding: Encoding, state: int) -> Array:
        """An observation that shows this state, and lacks only its inner part."""
        return encoding.template(encoding.suffix.of_states(self.table, [state])[0])

    def _own_labels(self, labels: int) -> int:
        own = self.machine.propositions
        return info_mask(own.mask(self.table.propositions.names(labels) & own.bits.keys()), len(own))

    def _payable_functions(self, labels: int) -> set[RewardFunction]:
        names, edges = self.table.propositions.names(labels), self.machine.definition.edges
        return {edge.reward for edge in edges if callable(edge.reward) and holds(edge.formula, names)}
