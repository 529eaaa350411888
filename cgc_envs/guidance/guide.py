"""Guides: a machine to show the learner, and a potential to shape its reward."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import FAILED, FINISHED, UNDER_WAY, Aim, Caption, Follower, MachineFollower, Situation
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.positions import NO_POSITIONS, Positions
from cgc_envs.machines.analysis import counter_bound, edges_left, state_values
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions

if TYPE_CHECKING:  # it loads SciPy
    from cgc_envs.guidance.regret import Regret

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

    @property
    def has_subgoals(self) -> bool:
        """Whether it comes from data, and so knows where to head for."""
        return False

    @property
    def regret(self) -> "Regret":
        """What each step loses on the way to a subgoal."""
        raise InputError("this needs subgoals, so it needs a guide from data: pass find_guidance a log")

    @property
    def footprint(self) -> Footprint:
        """What the guide's data showed of its map."""
        return Footprint({}, np.zeros((0, 2), np.int64))

    @property
    def is_too_sparse(self) -> bool:
        """Whether progress shaping would have too little to say between one subgoal and the next."""
        return False

    def follower(self, propositions: Propositions) -> Follower:
        """What follows this guide in an environment with these labels."""
        return MachineFollower(self, propositions)

    @property
    def has_machine(self) -> bool:
        """Whether its plan is a finite machine. Finding out may mean writing the plan out."""
        try:
            return self.machine is not None
        except InputError:
            return False

    def follows(self, machine: RewardMachine) -> bool:
        """Whether `machine` is this guide's own."""
        return self.has_machine and self.machine == machine

    def check_fit(self, env: Any) -> None:
        """Raise if the guide does not belong with this single, vector or parallel environment."""
        self.positions.check_env(env)

    def aim_of(self, state: State, propositions: Propositions) -> Aim:
        """What a state of `machine` is after."""
        return Aim(0, 0, 0, False, self.outcome_of(state, self.machine))

    @staticmethod
    def outcome_of(state: State, machine: RewardMachine) -> int:
        name = machine.split(state)[0]
        if name in machine.accepting:
            return FINISHED
        return FAILED if name in machine.failing else UNDER_WAY

    def situation_of(self, state: State) -> Situation:
        """What a state of `machine` knows."""
        return Situation(0, b"")

    def caption_of(self, state: State) -> Caption:
        """A state of `machine` in words."""
        machine = self.machine
        name, counters = machine.split(state)
        if machine.definition.features:
            return Caption("Subgoal", (machine.features[machine.feature_of[name]].replace("_", " "),))
        values = [f"{counter} = {value}" for counter, value in zip(machine.counters, counters)]
        return Caption("Machine state", (", ".join([name, *values]),))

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

    @property
    def positions(self) -> Positions:
        return NO_POSITIONS

    @cached_property
    def _values(self) -> dict[State, float]:
        return state_values(self.task, EDGE_DISCOUNT)

    def potentials(self, states: Sequence[State], gamma: float) -> Array:
        bound = counter_bound(self.task)
        return np.array([[self._values.get(self.task.clip(state, bound), 0.0)] for state in states])

    @cached_property
    def _edges_left(self) -> dict[State, int]:
        return edges_left(self.task)

    def aim_of(self, state: State, propositions: Propositions) -> Aim:
        """Its `field` is the fewest edges to acceptance. A state with no way there has as good as failed."""
        edges = self._edges_left.get(self.task.clip(state, counter_bound(self.task)))
        return Aim(edges or 0, 0, 0, False, FAILED if edges is None else self.outcome_of(state, self.task))
