"""What a world whose agents have different jobs must say about itself. docs/teams.md walks through writing one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.world import Sprite

STAY = 4
"""The action after the four moves."""


def agent_name(number: int) -> str:
    """What PettingZoo calls the agent with this number."""
    return f"agent_{number}"


@dataclass(frozen=True)
class Role:
    """One agent's job. The events that it knows of are those in `parts` and `hears`.

    :param start: Its first cell.
    :param parts: For each event in which it takes part, the cells on which it must stand.
    :param hears: The events that it is only told of.
    :param gates: For an event that it knows of, the cells that it cannot enter until that has happened.
    :param barred: The cells that it can never enter.
    """

    start: Cell
    parts: Mapping[str, Collection[Cell]]
    hears: Sequence[str] = ()
    gates: Mapping[str, Collection[Cell]] = field(default_factory=dict)
    barred: Collection[Cell] = ()


class TeamWorld(ABC):
    """Agents on a grid, with one task. An event happens when all who take part are in place, and the task can take it.

    All move at once, and may share cells. Then the task reads the events one at a time, in the order of its
    `propositions`. Actions are up, right, down, left and stay. Each agent observes its row, its column, and the state
    of its own share of the task.
    """

    grid: Grid
    """The floor plan."""
    roles: Sequence[Role]
    """One for each agent, from agent_0 on."""
    slip = 0.0
    """The chance that a move goes to one side or the other."""
    lasting: Collection[str] = ()
    """The events for which all must be in place for two steps running."""
    pays_by_machine = False  # the task is part of the rules, so no wrapper adds it

    @abstractmethod
    def task(self) -> RewardMachine:
        """The team's machine. It must split soundly among the roles."""

    def tasks(self) -> dict[str, RewardMachine]:
        return {"team": self.task()}

    def sprites(self, happened: frozenset[str]) -> Iterable[Sprite]:
        """What to draw, besides the floor and the agents.

        :param happened: The events of the episode so far.
        """
        return ()
