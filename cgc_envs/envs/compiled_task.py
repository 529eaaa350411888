"""A fast form of the vector `RewardMachineTask`, for a native batch that has few labels and flat float observations."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import OVER
from cgc_envs.jit import compiled
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import turn_labels
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.vector import RewardMachineTask
from cgc_envs.wrappers.vector.batches import VectorStep

MAX_ENTRIES = 20_000
NEXT_STATE, ENDS, SUCCEEDS, START = range(4)


@compiled
def _read(
    answers: Array,
    payments: Array,
    own_labels: Array,
    suffixes: Array,
    states: Array,
    last_labels: Array,
    elapsed: Array,
    labels: Array,
    stepped: Array,
    inner: Array,
    out_obs: Array,
    out_rewards: Array,
    out_numbers: Array,
    out_flags: Array,
) -> None:
    """`out_numbers` has rows for the state, the one before, the labels before and the machine's own labels."""
    width = inner.shape[1]
    for row in range(len(states)):
        state, mask = states[row], labels[row]
        if stepped[row]:
            out_numbers[1, row], out_numbers[2, row], out_numbers[3, row] = state, last_labels[row], own_labels[mask]
            out_rewards[row], states[row] = payments[state, mask], answers[NEXT_STATE, state, mask]
            if answers[ENDS, state, mask]:
                out_flags[0, row], out_flags[1, row], elapsed[row] = True, answers[SUCCEEDS, state, mask], OVER
        else:
            states[row] = answers[START, 0, mask]
        out_numbers[0, row], last_labels[row] = states[row], mask
        for column in range(width):
            out_obs[row, column] = inner[row, column]
        for column in range(suffixes.shape[1]):
            out_obs[row, width + column] = suffixes[states[row], column]


class CompiledTask(RewardMachineTask):
    """Tabulates the machine's answer to every label set. The world beneath must never terminate by itself."""

    env: Any

    @staticmethod
    def suits(env: Any, machine: RewardMachine) -> bool:
        if env.render_mode or env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
            return False
        is_plain = machine.accepting and not (machine.counters or machine.reward_functions or turn_labels(machine))
        return bool(is_plain) and len(machine.states) << len(env.propositions) <= MAX_ENTRIES

    def __init__(self, env: Any, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        table, masks = self.table, range(1 << len(env.propositions))
        states, labels = np.indices((len(machine.states), len(masks)))
        step, _ = self._reader.outcome(states, table.step(states.ravel(), labels.ravel()).reshape(states.shape), False)
        starts = np.broadcast_to(list(map(table.start, masks)), states.shape)
        self._arguments = (
            np.array([step.state, step.terminated, step.success, starts]),
            step.reward,
            np.array([self._reader.own_labels[mask] for mask in masks]),
            self.encoding.suffix.of_states(table, states[:, 0]),
            *(self._states, self._labels, env.elapsed),
        )

    def step(self, actions: Any) -> VectorStep:
        inner, rewards, world_ended, truncated, info = self.env.step(actions)
        size, stepped = self.num_envs, info["_is_success"]
        obs = np.empty((size, self.observation_size), inner.dtype)
        numbers, flags = np.zeros((4, size), np.int64), np.zeros((2, size), bool)
        _read(*self._arguments, info[keys.LABELS], stepped, inner, obs, rewards, numbers, flags)
        info[keys.MACHINE_STATE], info["_machine_state"] = numbers[0], self._everywhere
        info[keys.PREVIOUS_MACHINE_STATE], info["_previous_machine_state"] = numbers[1], stepped
        info[keys.PREVIOUS_LABELS], info["_previous_labels"] = numbers[2], stepped
        info[keys.MACHINE_LABELS], info["_machine_labels"] = numbers[3], stepped
        info[keys.WORLD_ENDED], info["_world_ended"], info[keys.IS_SUCCESS] = world_ended, stepped, flags[1]
        for key, column in self._constants.items():
            info[key], info["_" + key] = column.copy(), stepped
        return obs, rewards, flags[0], truncated, info
