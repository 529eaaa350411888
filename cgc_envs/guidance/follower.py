"""Following a guide through an episode.

A follower keeps no episode of its own. Its states are hashable values, and `move` is a pure function of them, so one
follower serves any number of environments, and a step can be replayed from any state.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cgc_envs.arrays import with_room
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

if TYPE_CHECKING:
    from cgc_envs.guidance.guide import Guide

UNDER_WAY, FAILED, FINISHED = range(3)
UNKNOWN_ACTION = -(2**30)
Belief = tuple[tuple[str, tuple[tuple[str, float], ...]], ...]
"""For each thing, its name and the chance of each place."""


class Aim(NamedTuple):
    """What a state is after. For a batch of states, each entry is an array."""

    field: Any
    """The number of the guide's field that leads there."""
    goal: Any
    """A number that stays the same while the task moves on along the way."""
    arrival: Any
    """A mask of the labels that mark getting there."""
    is_place: Any
    """Whether the goal is a place to look at, and not a step of the task."""
    outcome: Any
    """`UNDER_WAY`, `FAILED` or `FINISHED`."""


class Step(NamedTuple):
    """What happened in a step, for shaping. For a batch of steps, each entry is an array."""

    cell: Any
    action: Any
    """The environment's own number for it, or `UNKNOWN_ACTION`."""
    next_cell: Any
    terminated: Any
    reward: Any
    """The task's own."""


class Situation(NamedTuple):
    """All that a decision depends on, but for where the agent is."""

    task: int
    """The number of the task's state."""
    evidence: bytes
    """Empty until things are in place."""
    looked: int = 0
    """A bit for each place that has been in view."""


class Caption(NamedTuple):
    """A state in words."""

    heading: str = "Subgoal"
    lines: tuple[str, ...] = ()
    """One for each agent."""
    belief: Belief = ()


class Follower(ABC):
    """A guide, bound to one environment's labels. Labels are masks, and cells come from `guide.positions`."""

    features: tuple[str, ...]
    """The names of the subgoals that a learner may be shown."""

    def __init__(self, guide: "Guide", propositions: Propositions) -> None:
        self.guide, self.propositions = guide, propositions

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.guide, self.propositions)

    @abstractmethod
    def start(self, labels: int, cell: int) -> Any:
        """The state after a reset."""

    @abstractmethod
    def move(self, state: Any, labels: int, cell: int) -> Any:
        """The state after a step that ended on `cell` with these labels."""

    @abstractmethod
    def feature(self, state: Any) -> int:
        """The index in `features` of what the learner is shown."""

    @abstractmethod
    def aim(self, state: Any) -> Aim: ...

    @abstractmethod
    def caption(self, state: Any) -> Caption: ...

    @abstractmethod
    def situation(self, state: Any) -> Situation: ...

    def has_moved_on(self, state: Any, next_state: Any) -> bool:
        """Whether the plan went on to another stage. Without that, a subgoal's label is no arrival."""
        return bool(state != next_state)

    # A team keeps a state for each agent. By default all agents have the same one.

    def hear(self, state: Any, labels: int, cell: int) -> Any:
        """Like `move`, but the goal is left for the team to choose."""
        return self.move(state, labels, cell)

    def share(self, state: Any, teammate: Any) -> Any:
        """The state with a teammate's newer knowledge."""
        return teammate

    def assign(self, state: Any, goal: int) -> Any:
        """The state with this one of the guide's goals."""
        return state

    def settle(self, state: Any) -> Any:
        """The state with the goal that a lone agent would choose."""
        return state


class MachineFollower(Follower):
    """Follows `guide.machine`. States are numbers in `table`, and `aim` also takes an array of them."""

    def __init__(self, guide: "Guide", propositions: Propositions) -> None:
        super().__init__(guide, propositions)
        self.table, self.features = MachineTable(guide.machine, propositions), guide.machine.features
        self._aims, self._aimed = np.zeros((0, len(Aim._fields)), propositions.array([]).dtype), 0

    def start(self, labels: int, cell: int) -> int:
        return self.table.start(labels)

    def move(self, state: int, labels: int, cell: int) -> int:
        return self.table.moves[state][labels].target

    def feature(self, state: int) -> int:
        return int(self.table.features[state])

    def aim(self, state: Any) -> Aim:
        states = self.table.states
        if self._aimed < len(states):  # a counting machine keeps meeting new states
            self._aims = with_room(self._aims, len(states))
            for number in range(self._aimed, len(states)):
                self._aims[number] = self.guide.aim_of(states[number], self.propositions)
            self._aimed = len(states)
        field, goal, arrival, is_place, outcome = self._aims[state].T
        return Aim(np.intp(field), goal, arrival, is_place, outcome)

    def caption(self, state: int) -> Caption:
        return self.guide.caption_of(self.table.states[state])

    def situation(self, state: int) -> Situation:
        return self.guide.situation_of(self.table.states[state])
