"""What a world whose agents have different jobs must say about itself. docs/teams.md walks through writing one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.world import Sprite

STAY = 4
"""The action after the four moves."""
MAX_DRAWN_CELLS = 4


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

    def __post_init__(self) -> None:
        if not isinstance(self.parts, Mapping) or not isinstance(self.gates, Mapping):
            raise InputError("a role's `parts` and `gates` are dicts of event → list of cells")
        if isinstance(self.hears, str):
            raise InputError(f"`hears` is a list of events, such as [{self.hears!r}]")
        for cells in ([self.start], self.barred, *self.parts.values(), *self.gates.values()):
            if not all(isinstance(cell, tuple) for cell in cells):
                raise InputError(f"expected a list of (row, column) tuples, not {cells!r:.80}")
        for event, cells in self.parts.items():
            if not set(cells) - set(self.barred):
                raise InputError(f"a role has no cell that it may enter for its part in {event}")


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
        """What to draw, besides the floor and the agents. By default, shut gates and events that have few cells.

        :param happened: The events of the episode so far.
        """
        for role in self.roles:
            for event, cells in role.parts.items():
                yield from (Sprite(cell, "event", event) for cell in cells if len(cells) <= MAX_DRAWN_CELLS)
            for event, cells in role.gates.items():
                yield from (Sprite(cell, "gate", event) for cell in cells if event not in happened)
