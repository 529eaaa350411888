"""The options of HRM (Toro Icarte et al.): one for each edge between two states of the task's machine."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.machines.several import CHOOSING, turn_labels
from cgc_envs.wrappers.relabelling import Relabeller, WorldStep

BONUS = 1.0
"""What an option is paid for taking its own edge."""
MAX_OPTIONS = 2000
NO_OPTION = -1


def running_options(size: int, memory: Any, episode_start: Any) -> Array:
    """The option that each row of a batch is in, from the arguments of SB3's `predict`."""
    running = np.full(size, NO_OPTION if memory is None else memory)
    return running if episode_start is None else np.where(episode_start, NO_OPTION, running)


class EdgeOptions:
    """An option may start in its source, and ends when the machine leaves that.

    None heads for a failing state. A state with nowhere else to go has one option, which stays and earns no bonus.

    :param relabeller: For an environment whose machine pays.
    """

    def __init__(self, relabeller: Relabeller) -> None:
        self.relabeller, machine = relabeller, relabeller.machine
        if not relabeller.pays or relabeller.shaping is not None:
            raise InputError("HRM needs a RewardMachineTask with no shaping: it makes its own rewards from the machine")
        if machine.counters or machine.definition.features:
            raise InputError("HRM needs a machine without counters or features, since its options join plain states")
        numbers, pairs = {state: number for number, state in enumerate(machine.states)}, []
        for state, edges in machine.edges.items():
            if state not in machine.terminal and not (state == CHOOSING and turn_labels(machine)):
                targets = dict.fromkeys(edge.target for edge in edges if edge.target not in {state, *machine.failing})
                pairs += [(numbers[state], numbers[target]) for target in targets or [state]]
        if len(pairs) > MAX_OPTIONS:
            raise InputError(f"the machine gives {len(pairs):,} options, and HRM takes at most {MAX_OPTIONS:,}")
        self.sources, self.targets = np.array(pairs).T.copy()
        self.of_state = [np.flatnonzero(self.sources == number) for number in numbers.values()]

    def __len__(self) -> int:
        return len(self.sources)

    def replay(self, options: Array, steps: WorldStep) -> tuple[Array, Array]:
        """What each step pays the option beside it, and whether it ends that option. One step may stand for all."""
        sources = self.sources[options]
        replayed = self.relabeller.replay(sources, steps)
        has_left = replayed.next_states != sources
        arrived = has_left & (replayed.next_states == self.targets[options])
        return replayed.rewards + BONUS * arrived, has_left | replayed.terminated
