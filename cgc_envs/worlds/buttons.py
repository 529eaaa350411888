"""Buttons, from Neary et al.'s work on reward machines for teams."""

from collections.abc import Iterator
from itertools import product

from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Grid
from cgc_envs.tabular.team_world import Role, TeamWorld
from cgc_envs.tabular.world import Sprite

PLAN = """
...#...#..
...#...#..
...#...#..
...#...#..
...#...#..
...#......
...#......
...#######
..........
..........
"""
GRID = Grid.from_text(PLAN, {".": "floor"})
BUTTONS = {"yellow": (0, 2), "green": (5, 6), "red": (6, 9)}
GATES = {
    "yellow": list(product((2, 3), (4, 5, 6))),
    "green": list(product((2, 3), (8, 9))),
    "red": list(product((8, 9), (5, 6, 7, 8))),
}
GOAL, ON_RED, OFF_RED = (8, 9), [BUTTONS["red"]], GRID.rooms.keys() - {BUTTONS["red"]}
TASK = """
propositions yellow green off_1 off_2 on_1 on_2 red goal
initial start
accepting done
start    -> yellow   : yellow
yellow   -> green    : green
green    -> only_1   : on_1
green    -> only_2   : on_2
only_1   -> green    : off_1
only_1   -> both     : on_2
only_2   -> green    : off_2
only_2   -> both     : on_1
both     -> only_2   : off_1
both     -> only_1   : off_2
both     -> red      : red
red      -> done     : goal; reward 1
"""


class Buttons(TeamWorld):
    """Three agents open gates for each other, so that the first can reach its goal.

    :Actions: up, right, down, left, stay.
    :Observations: row, column, the state of the agent's own machine.
    :Rewards: 1 for all when agent 0 reaches the goal.
    :Episode end: the goal, or 1,000 joint steps.

    :param n_agents: always 3.
    :param slip: the chance that a move goes to one side or the other.
    """

    grid = GRID
    lasting = ("red",)
    roles = (
        Role((0, 0), {"yellow": [BUTTONS["yellow"]], "goal": [GOAL]}, ["red"], {"red": GATES["red"]}),
        Role(
            (0, 5),
            {"green": [BUTTONS["green"]], "on_1": ON_RED, "off_1": OFF_RED, "red": ON_RED},
            ["yellow"],
            {"yellow": GATES["yellow"]},
        ),
        Role((0, 8), {"on_2": ON_RED, "off_2": OFF_RED, "red": ON_RED}, ["green"], {"green": GATES["green"]}),
    )

    def __init__(self, n_agents: int = 3, slip: float = 0.02) -> None:
        if n_agents != len(self.roles):
            raise InputError(f"Buttons is for {len(self.roles)} agents, not for {n_agents!r}")
        self.slip = slip

    def task(self) -> RewardMachine:
        return RewardMachine.from_text(TASK)

    def sprites(self, happened: frozenset[str]) -> Iterator[Sprite]:
        yield Sprite(GOAL, "goal", "0")
        for colour, cell in BUTTONS.items():
            yield Sprite(cell, "switch", colour)
            if colour not in happened:
                yield from (Sprite(gate, "gate", colour) for gate in GATES[colour])
