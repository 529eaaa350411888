"""Rendezvous, from Neary et al.'s work on reward machines for teams."""

from collections.abc import Iterator
from functools import cache

from cgc_envs.errors import check_count
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Grid
from cgc_envs.tabular.team_world import Role, TeamWorld
from cgc_envs.tabular.world import Sprite

MEETING = (3, 4)
STARTS = ((0, 0), (0, 3), (2, 0), (0, 8), (9, 0), (4, 0), (7, 0), (4, 9), (9, 6), (6, 9))
GOALS = ((9, 7), (7, 9), (2, 9), (9, 9), (0, 9), (7, 0), (4, 0), (5, 0), (6, 9), (8, 0))


class Rendezvous(TeamWorld):
    """All agents must stand on the meeting place at once, and then each goes to its own goal.

    :Actions: up, right, down, left, stay.
    :Observations: row, column, the state of the agent's own machine.
    :Rewards: 1 for all when the last agent has been to its goal.
    :Episode end: that, or 1,000 joint steps.

    :param n_agents: from 2 to 10.
    :param slip: the chance that a move goes to one side or the other.
    """

    grid = Grid.open(10, 10)

    def __init__(self, n_agents: int = 2, slip: float = 0.02) -> None:
        self.slip, away = slip, self.grid.rooms.keys() - {MEETING}
        self.roles = [
            Role(STARTS[n], {f"leave_{n}": away, f"arrive_{n}": [MEETING], "meet": [MEETING], f"goal_{n}": [GOALS[n]]})
            for n in range(check_count("n_agents", n_agents, 2, len(STARTS)))
        ]

    def task(self) -> RewardMachine:
        return _task(len(self.roles))

    def sprites(self, happened: frozenset[str]) -> Iterator[Sprite]:
        yield Sprite(MEETING, "switch", "green" if "meet" in happened else "yellow")
        for agent, goal in enumerate(GOALS[: len(self.roles)]):
            if f"goal_{agent}" not in happened:
                yield Sprite(goal, "goal", str(agent))


@cache
def _task(n_agents: int) -> RewardMachine:
    """A state has a bit for each agent that is at the meeting place, or later for each that has been to its goal."""
    agents, everyone = range(n_agents), 2**n_agents - 1
    edges = [Edge(f"gathering_{everyone}", "parting_0", "meet")]
    for group in range(everyone + 1):
        for agent in agents:
            changed, is_in = group ^ 1 << agent, group >> agent & 1
            event = f"leave_{agent}" if is_in else f"arrive_{agent}"
            edges.append(Edge(f"gathering_{group}", f"gathering_{changed}", event))
            if not is_in:
                edges.append(Edge(f"parting_{group}", f"parting_{changed}", f"goal_{agent}", changed == everyone))
    events = [f"{kind}_{agent}" for kind in ("leave", "arrive") for agent in agents]
    events += ["meet", *(f"goal_{agent}" for agent in agents)]
    return RewardMachine(Definition("gathering_0", edges, [f"parting_{everyone}"], propositions=events))
