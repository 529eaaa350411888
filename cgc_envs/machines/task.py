"""One step of a world whose task is a machine. Every wrapper, table and learner gets it from here."""

from typing import Any, NamedTuple

from cgc_envs.arrays import Array
from cgc_envs.machines.table import MachineTable


class TaskStep(NamedTuple):
    """For a batch of moves, each entry is an array."""

    state: Any
    """The number of the machine's next state."""
    reward: Any
    terminated: Any
    success: Any


def task_step(
    table: MachineTable, move: Any, world_ended: Any, world_success: Any = False, function_rewards: Array | None = None
) -> TaskStep:
    """The machine pays in the world's place, and either of them may end the episode.

    The arguments are plain numbers, or arrays that broadcast.

    :param table: The machine, bound to the world's labels.
    :param move: The number of the machine's move: `table.moves[state][labels].number`, or from `table.step`.
    :param world_ended: Whether the world terminated. A timeout does not count.
    :param world_success: The world's own verdict, which stands if the machine has no accepting state.
    :param function_rewards: What each of the machine's reward functions pays for this step, along the last axis.
    """
    state = table.targets[move]
    reward = table.rewards[move] if function_rewards is None else table.rewards_with(move, function_rewards)
    success = table.accepting[state] if table.machine.accepting else world_success
    return TaskStep(state, reward, table.terminal[state] | world_ended, success)
