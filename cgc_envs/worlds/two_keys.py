"""2-Keys, from Toro Icarte et al., 2019 (LRM)."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World
from cgc_envs.worlds.three_rooms import ROOMS, SPOTS, START, filled_spots, floor_plan

DOORS = ((8, 9), (8, 11))
GOAL = (6, 13)
# Each state says where the keys still lie.
PERFECT_MEMORY = """
initial unknown
accepting done
unknown -> two_north : north and sees_two_keys or south and not sees_key
unknown -> two_south : south and sees_two_keys or north and not sees_key
unknown -> one_each  : sees_key
two_north -> north   : north and not sees_two_keys
two_south -> south   : south and not sees_two_keys
one_each -> north    : south and not sees_key
one_each -> south    : north and not sees_key
north -> none        : north and not sees_key
south -> none        : south and not sees_key
none -> done         : goal; reward 1
"""


class Keys(NamedTuple):
    lying: frozenset[Cell]
    carried: bool = False
    locked: frozenset[Cell] = frozenset(DOORS)


class TwoKeys(World[Keys]):
    """Fetch two keys, one at a time, to open two doors and reach the goal.

    :Actions: up, right, down, left.
    :Observations: row, column, has a key, and whether this room shows a key on its left spot, a key on its
        right spot, door 1 locked and door 2 locked.
    :Rewards: 1 at the goal.
    :Episode end: the goal, or 5,000 steps.

    :param slip: the chance that another action happens.
    """

    grid = floor_plan(inner_walls=True)
    start = START
    propositions = (*ROOMS.values(), "has_key", "sees_key", "sees_two_keys", "sees_lock1", "sees_lock2", "goal")
    observation_sizes = (*grid.shape, 2, 2, 2, 2, 2)

    def __init__(self, slip: float = 0.05) -> None:
        self.slip = slip

    def initial(self) -> dict[Keys, float]:
        together = {Keys(frozenset(spots)): 1 / 3 for spots in SPOTS.values()}
        return together | {Keys(frozenset(spots)): 1 / 12 for spots in itertools.product(*SPOTS.values())}

    def move(self, cell: Cell, shared: Keys, action: int) -> Iterator[Outcome[Keys]]:
        target = self.grid.neighbours[cell][action]
        if target in shared.locked and not shared.carried:
            target = cell
        elif target in shared.locked:
            shared = shared._replace(carried=False, locked=shared.locked - {target})
        elif target in shared.lying and not shared.carried:
            shared = shared._replace(carried=True, lying=shared.lying - {target})
        yield 1.0, target, shared, float(target == GOAL), target == GOAL

    def observe(self, cell: Cell, shared: Keys) -> Observation:
        room = self.grid.rooms[cell]
        locks = (room == "east" and door in shared.locked for door in DOORS)
        return (*cell, shared.carried, *filled_spots(room, shared.lying), *locks)

    def label(self, before: Observation | None, after: Observation) -> list[str]:
        row, column, carried, left, right, lock1, lock2 = after
        flags = (carried, left or right, left and right, lock1, lock2, (row, column) == GOAL)
        return [self.grid.rooms[row, column], *itertools.compress(self.propositions[len(ROOMS) :], flags)]

    def tasks(self) -> dict[str, RewardMachine]:
        return {"goal": RewardMachine.from_text(PERFECT_MEMORY)}

    def sprites(self, shared: Keys) -> Iterator[Sprite]:
        yield Sprite(GOAL, "flag")
        for door in DOORS:
            yield from (Sprite(door, kind) for kind in (("door", "lock") if door in shared.locked else ("open door",)))
        for cell in sorted(shared.lying):
            yield Sprite(cell, "key", hidden=True)
