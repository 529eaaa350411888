"""What a world must say about itself. docs/new-world.md walks through writing one."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid

Shared = TypeVar("Shared", bound=Hashable)
Observation = tuple[int, ...]
Outcome = tuple[float, Cell, Shared, float, bool]
"""Probability, the agent's next cell, the next shared state, the reward, and whether the episode ends."""


class Sprite(NamedTuple):
    """Something to draw. `kind` is a shape in `render.sprites`; any other kind is drawn as its `text`."""

    cell: Cell
    kind: str
    text: str = ""
    hidden: bool = False
    """Whether an agent in another room cannot know of it."""


class World(ABC, Generic[Shared]):
    """A finite POMDP on a grid. Its state is the agent's cell and a `Shared` value for all the rest.

    The rules run once, to fill tables. An ending with a positive reward is a success.
    """

    grid: Grid
    start: Cell
    propositions: Sequence[str]
    observation_sizes: Sequence[int]
    n_actions = 4
    slip = 0.0
    hides_state = True
    """False if the observation tells the whole state, which makes every counterfactual step exact."""
    pays_by_machine = False
    """Whether the ID gives the cross product with the task, because the world itself pays nothing."""

    @abstractmethod
    def initial(self) -> Mapping[Shared, float]:
        """The probability of each shared state at reset. One of 0 can still be chosen by `choose`."""

    @abstractmethod
    def move(self, cell: Cell, shared: Shared, action: int) -> Iterable[Outcome[Shared]]:
        """What an action leads to, if the agent does not slip."""

    @abstractmethod
    def observe(self, cell: Cell, shared: Shared) -> Observation: ...

    @abstractmethod
    def label(self, before: Observation | None, after: Observation) -> Iterable[str]:
        """The labels of a step between two observations; `before` is None at reset."""

    def tasks(self) -> Mapping[str, RewardMachine]:
        """The world's tasks by name, the default first."""
        return {}

    def problem(self) -> Problem | None:
        """What is hidden and where it may be, if FindSE applies. It holds no probabilities."""
        return None

    def choose(self, options: Mapping[str, Any]) -> Shared | None:
        """The initial shared state that `reset(options=...)` asks for, if any."""
        return None

    def sprites(self, shared: Shared) -> Iterable[Sprite]:
        return ()

    def signature(self) -> Hashable | None:
        """Worlds of one class with equal signatures share their tables; None means never."""
        return None
