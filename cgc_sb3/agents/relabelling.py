"""What a step would have paid, and whether it would have ended, from another machine state."""

from typing import Any

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.shaping import Shaping
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable


class Relabeller:
    def __init__(self, machine: RewardMachine, propositions: Propositions, pays: bool, shaping: Shaping | None) -> None:
        if shaping is not None and shaping.guide.machine != machine:
            raise InputError("steps cannot be replayed under a shaping that follows another machine than the agent's")
        self.machine, self.pays, self.shaping = machine, pays, shaping
        self.table = MachineTable(machine, propositions) if shaping is None else shaping.follower.table

    def cells(self, obs: Any, size: int) -> Array | int:
        return 0 if self.shaping is None else self.shaping.guide.positions.locate_batch(obs, {}, size)

    def outcome(
        self, states: Array, moves: Array, labels: Any, cells: Any, next_cells: Any, rewards: Any, world_ended: Any
    ) -> tuple[Any, Any]:
        """The learner's reward, and whether its episode is over. `rewards` are the world's. Arguments broadcast."""
        table, targets, done = self.table, self.table.targets[moves], world_ended
        if self.pays:
            rewards, done = table.rewards[moves], world_ended | table.terminal[targets]
        if self.shaping is not None:
            rewards = rewards + self.shaping.added(states, targets, labels, cells, next_cells, done, rewards > 0)
        return rewards, done
