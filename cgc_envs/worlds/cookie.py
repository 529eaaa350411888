"""Cookie, from Toro Icarte et al., 2019 (LRM)."""

from collections.abc import Iterator

from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World
from cgc_envs.worlds.three_rooms import ROOMS, SPOTS, START, filled_spots, floor_plan

BUTTON = (8, 13)
ALL_SPOTS = (*SPOTS["north"], *SPOTS["south"])
PERFECT_MEMORY = """
initial none
none -> somewhere  : button
somewhere -> north : north and sees_cookie or south and not sees_cookie
somewhere -> south : south and sees_cookie or north and not sees_cookie
north -> none      : ate_cookie; reward 1
south -> none      : ate_cookie; reward 1
north -> somewhere : button
south -> somewhere : button
"""


class Cookie(World[Cell | None]):
    """Press the button, find the cookie that it makes, eat it, and start again.

    :Actions: up, right, down, left.
    :Observations: row, column, and whether this room has a cookie on its left spot and on its right.
    :Rewards: 1 for each cookie.
    :Episode end: 5,000 steps.

    :param slip: the chance that another action happens.
    """

    grid = floor_plan(inner_walls=False)
    start = START
    propositions = (*ROOMS.values(), "sees_cookie", "button", "ate_cookie")
    observation_sizes = (*grid.shape, 2, 2)

    def __init__(self, slip: float = 0.05) -> None:
        self.slip = slip

    def initial(self) -> dict[Cell | None, float]:
        return {None: 1.0}

    def move(self, cell: Cell, shared: Cell | None, action: int) -> list[Outcome[Cell | None]]:
        cell = self.grid.neighbours[cell][action]
        if cell == BUTTON:
            return [(1 / len(ALL_SPOTS), cell, spot, 0.0, False) for spot in ALL_SPOTS]
        return [(1.0, cell, None if cell == shared else shared, float(cell == shared), False)]

    def observe(self, cell: Cell, shared: Cell | None) -> Observation:
        return (*cell, *filled_spots(self.grid.rooms[cell], [shared]))

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        cell = (after[0], after[1])
        yield self.grid.rooms[cell]
        if any(after[2:]):
            yield "sees_cookie"
        elif before is not None and any(before[2:]) and cell in ALL_SPOTS:
            yield "ate_cookie"
        if cell == BUTTON:
            yield "button"

    def tasks(self) -> dict[str, RewardMachine]:
        return {"cookies": RewardMachine.from_text(PERFECT_MEMORY)}

    def sprites(self, shared: Cell | None) -> Iterator[Sprite]:
        yield Sprite(BUTTON, "button")
        if shared is not None:
            yield Sprite(shared, "cookie", hidden=True)
