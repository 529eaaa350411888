"""What a world must say about itself. docs/new-world.md walks through writing one."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid

MAX_AGENTS = 8
Shared = TypeVar("Shared", bound=Hashable)
Observation = tuple[int, ...]
Outcome = tuple[float, Cell, Shared, float, bool]
"""Probability, the agent's next cell, the next shared state, the reward, and whether the episode ends."""


class Sprite(NamedTuple):
    """Something to draw.

    :param cell: where it is.
    :param kind: a shape in `render.sprites`. Any other kind is drawn as letters.
    :param text: what is written on it.
    :param hidden: whether an agent in another room cannot know of it.
    :param image: an image file to draw in place of the kind's shape.
    """

    cell: Cell
    kind: str
    text: str = ""
    hidden: bool = False
    image: str | Path | None = None


class World(ABC, Generic[Shared]):
    """A finite POMDP on a grid. Its state is the agent's cell and a `Shared` value for all the rest.

    The rules run once, to fill tables. An ending with a positive reward is a success.
    """

    grid: Grid
    """The floor plan."""
    start: Cell
    """The agent's first cell, as (row, column)."""
    propositions: Sequence[str]
    """Every label that `label` may give."""
    observation_sizes: Sequence[int]
    """How many values each entry of an observation can take."""
    n_actions = 4
    slip = 0.0
    """The chance that another action happens in place of the chosen one."""
    hides_state = True
    """False if the observation tells the whole state, which makes every counterfactual step exact."""
    pays_by_machine = False
    """Whether the ID gives the cross product with the task, because the world itself pays nothing."""

    @abstractmethod
    def initial(self) -> Mapping[Shared, float]:
        """The probability of each shared state at reset. One of 0 can still be chosen by `choose`."""

    @abstractmethod
    def move(self, cell: Cell, shared: Shared, action: int) -> Iterable[Outcome[Shared]]:
        """What an action leads to, if the agent does not slip.

        :param cell: where the agent stands.
        :param shared: the rest of the state.
        :param action: 0 up, 1 right, 2 down or 3 left, or a further action of this world.
        """

    @abstractmethod
    def observe(self, cell: Cell, shared: Shared) -> Observation:
        """What the agent sees, as whole numbers below `observation_sizes`.

        :param cell: where the agent stands.
        :param shared: the rest of the state.
        """

    @abstractmethod
    def label(self, before: Observation | None, after: Observation) -> Iterable[str]:
        """The labels of a step.

        :param before: the observation before it, or None at reset.
        :param after: the observation after it.
        """

    def tasks(self) -> Mapping[str, RewardMachine]:
        """The world's tasks by name, the default first."""
        return {}

    def problem(self) -> Problem | None:
        """What is hidden and where it may be, for guidance. It holds no probabilities."""
        return None

    def choose(self, options: Mapping[str, Any]) -> Shared | None:
        """The initial shared state that a reset asks for, if any.

        :param options: as given to `reset(options=...)`.
        """
        return None

    def sprites(self, shared: Shared) -> Iterable[Sprite]:
        """What to draw, besides the floor and the agents.

        :param shared: the state to draw.
        """
        return ()

    def landmarks(self) -> Iterable[Cell]:
        """The cells where something can happen. Naming them makes a large map compile faster.

        All other cells must be bare floor. A move that ends there changes only the agent's cell and pays nothing.
        Observations start with the row and column, and their other entries are the same on all bare floor of a room.
        A subclass may break that promise, so it does not inherit it.
        """
        return self.grid.rooms

    def signature(self) -> Hashable | None:
        """Worlds of one class with equal signatures share their tables; None means never.

        A subclass may have further arguments, so it shares nothing unless it has a `signature` of its own.
        """
        return None
