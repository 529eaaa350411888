"""The parts of a guide to hidden things, beside its model. `planning/evidence.py` defines the evidence."""

from typing import Protocol

from cgc_envs.arrays import Array
from cgc_envs.guidance.follower import Situation


class Belief(Protocol):
    """Where things probably are, given one episode's evidence."""

    ignorance: bytes
    """The evidence before anything has been seen."""

    def marginals(self, known: bytes) -> Array:
        """(things, places + 1): the chance of each place, and last of none."""

    def mixture(self, known: bytes) -> tuple[Array, Array]:
        """The joint belief: the weight of each class, and its (things, places + 1) table."""

    def mass(self, known: bytes) -> float:
        """The chance of this evidence."""


class Planner(Protocol):
    """Chooses the subgoal from the belief."""

    def choose(self, situation: Situation, cell: int, current: int = -1) -> int:
        """The goal to head for, as an index into `guide.paths.goals`; or -1 if the evidence leaves nowhere to look.

        :param situation: The task's state, and what is known.
        :param cell: Where the agent is.
        :param current: The goal so far, or -1.
        """
