"""Guides: a machine to show the learner, and a potential to shape its reward."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.positions import Positions
from cgc_envs.machines.analysis import counter_bound, state_values
from cgc_envs.machines.machine import RewardMachine, State

EDGE_DISCOUNT = 0.9


class Guide(ABC):
    @property
    @abstractmethod
    def machine(self) -> RewardMachine: ...

    @property
    @abstractmethod
    def positions(self) -> Positions: ...

    @abstractmethod
    def potentials(self, states: Sequence[State], gamma: float) -> Array:
        """Φ as (states, cells), where `positions` numbers the cells."""

    def __deepcopy__(self, memo: object) -> Self:
        return self  # never changed, and Gymnasium copies every wrapper's arguments


@dataclass(frozen=True, eq=False)
class MachineGuide(Guide):
    """Guidance from a machine alone: Φ is the value of its state, counters included.

    An edge takes many steps to fire, so edges are discounted by 0.9 whatever the learner's γ.
    """

    task: RewardMachine

    @property
    def machine(self) -> RewardMachine:
        return self.task

    @cached_property
    def positions(self) -> Positions:
        return Positions(np.zeros((0, 0), np.int64))

    @cached_property
    def _values(self) -> dict[State, float]:
        return state_values(self.task, EDGE_DISCOUNT)

    def potentials(self, states: Sequence[State], gamma: float) -> Array:
        bound = counter_bound(self.task)
        return np.array([[self._values.get(self.task.clip(state, bound), 0.0)] for state in states])
