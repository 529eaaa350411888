"""Running a task's machine over logged episodes."""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable


class TaskReplay(NamedTuple):
    """Each array has an entry for each row of the log."""

    before: Array
    """An index into `task.states`."""
    after: Array
    rewards: Array
    """What the machine pays, apart from its reward functions."""


def replay_task(task: RewardMachine, data: Episodes) -> TaskReplay:
    """What the task's machine would have done on each row."""
    table = MachineTable(task)
    masks = [task.propositions.mask(labels.intersection(task.propositions)) for labels in data.label_sets]
    # Most rows have none of the task's labels, and most machines then stay where they are.
    waits = not task.counters and all(table.moves[state][0].target == state for state in range(len(task.states)))
    matters = data.has_any(task.propositions) if waits else np.ones(len(data.labels), bool)
    is_reset = np.zeros(len(data.labels), bool)
    is_reset[data.starts[:-1]] = True
    rows = np.flatnonzero(matters | is_reset)
    state = table.initial
    states = []
    rewards = []
    for labels, begins in zip(data.labels[rows].tolist(), is_reset[rows].tolist()):
        move = table.moves[state][masks[labels]]
        state = table.start(masks[labels]) if begins else move.target
        states.append(state)
        rewards.append(0.0 if begins else move.reward)
    after = table.names[states][np.cumsum(matters | is_reset) - 1]
    before = np.where(is_reset, table.names[table.initial], np.roll(after, 1))
    paid = np.array([table.moves[number][0].reward for number in range(len(task.states))])[before]
    paid[rows] = rewards
    return TaskReplay(before, after, paid)
