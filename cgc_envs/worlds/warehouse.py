"""Warehouse, a world in which it pays to know where things tend to be."""

import itertools
import random
from collections.abc import Iterator
from typing import NamedTuple

from cgc_envs.errors import check_count
from cgc_envs.guidance.inference.problem import Problem, Thing
from cgc_envs.machines.builder import sequence_task
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World

THINGS = ("crate", "barrel", "tyre")
AISLE_ROW = 4
CRATE_SKEW = 0.7
"""Each bay is this many times as likely to hold the crate as the bay before it, in a random order."""
ARRANGEMENT_CHANCES = (0.9, 0.07, 0.03)
"""Given the crate's bay, the chances of its three arrangements of the barrel and the tyre."""

Layout = tuple[str, ...]
"""The bay of each thing."""


class Stock(NamedTuple):
    layout: Layout
    fetched: int = 0


class Warehouse(World[Stock]):
    """Fetch the crate, the barrel and then the tyre, from bays that cannot be seen into from the aisle.

    :Actions: up, right, down, left.
    :Observations: row, column, how many things are fetched, and whether this bay shows the crate, the barrel
        and the tyre.
    :Rewards: 1 for the tyre.
    :Episode end: the tyre, or 500 steps.

    :param bays: how many bays there are, from 4 to 16.
    :param layout_seed: chooses the possible layouts and their probabilities.
    :param slip: the chance that another action happens.
    """

    def __init__(self, bays: int = 12, layout_seed: int = 0, slip: float = 0.0) -> None:
        self.slip = slip
        self.bays = tuple(f"bay{number + 1}" for number in range(check_count("bays", bays, low=4, high=16)))
        self.grid, self.spots = _floor_plan(self.bays)
        self.start = (AISLE_ROW, self.grid.shape[1] // 2)
        self.layouts = _draw_layouts(self.bays, check_count("layout_seed", layout_seed, low=0))
        self.propositions = ("aisle", *self.bays, *(f"{verb}_{thing}" for verb in ("sees", "got") for thing in THINGS))
        self.observation_sizes = (*self.grid.shape, len(THINGS) + 1, 2, 2, 2)

    def initial(self) -> dict[Stock, float]:
        return {Stock(layout): chance for layout, chance in self.layouts.items()}

    def move(self, cell: Cell, shared: Stock, action: int) -> Iterator[Outcome[Stock]]:
        cell = self.grid.neighbours[cell][action]
        if cell == self.spots[shared.layout[shared.fetched]]:
            shared = shared._replace(fetched=shared.fetched + 1)
        done = shared.fetched == len(THINGS)
        yield 1.0, cell, shared, float(done), done

    def observe(self, cell: Cell, shared: Stock) -> Observation:
        here = self.grid.rooms[cell]
        in_sight = (bay == here and number >= shared.fetched for number, bay in enumerate(shared.layout))
        return (*cell, shared.fetched, *in_sight)

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        row, column, fetched, *in_sight = after
        yield self.grid.rooms[row, column]
        for thing in itertools.compress(THINGS, in_sight):
            yield f"sees_{thing}"
        if before is not None and fetched > before[2]:
            yield f"got_{THINGS[fetched - 1]}"

    def tasks(self) -> dict[str, RewardMachine]:
        return {"order": sequence_task(f"got_{thing}" for thing in THINGS)}

    def problem(self) -> Problem:
        things = tuple(Thing(thing, (f"got_{thing}",), f"sees_{thing}") for thing in THINGS)
        return Problem(self.tasks()["order"], things, self.bays, position=(0, 1))

    def sprites(self, shared: Stock) -> Iterator[Sprite]:
        for bay, (row, column) in self.spots.items():
            yield Sprite((row, column), "pallet")
            yield Sprite((row, column + 1), "sign", bay.removeprefix("bay"))
        for number in range(shared.fetched, len(THINGS)):
            yield Sprite(self.spots[shared.layout[number]], THINGS[number], hidden=True)


def _floor_plan(bays: tuple[str, ...]) -> tuple[Grid, dict[str, Cell]]:
    """The grid, and each bay's pick-up spot. Bays of 2 × 2 cells face each other in pairs across the aisle."""
    width = 2 * ((len(bays) + 1) // 2)
    rooms = {(AISLE_ROW, column): "aisle" for column in range(1, width)}
    spots, partitions = {}, []
    for number, bay in enumerate(bays):
        left = 1 + 2 * (number // 2)
        side = 1 if number % 2 else -1
        doorway, front, back = (AISLE_ROW + side * depth for depth in (1, 2, 3))
        rooms[doorway, left] = "aisle"
        spots[bay] = (back, left)
        for row in (front, back):
            rooms[row, left] = rooms[row, left + 1] = bay
            partitions.append(((row, left - 1), (row, left)))
    return Grid((2 * AISLE_ROW + 1, width + 2), rooms, partitions), spots


def _draw_layouts(bays: tuple[str, ...], seed: int) -> dict[Layout, float]:
    """Three layouts for each bay that the crate may be in. No two things share a bay."""
    draw = random.Random(seed).random  # the one stream that Python keeps the same in every version
    weights = {}
    for rank, crate_bay in enumerate(sorted(bays, key=lambda _: draw())):
        arrangements = itertools.permutations([bay for bay in bays if bay != crate_bay], len(THINGS) - 1)
        for others, chance in zip(sorted(arrangements, key=lambda _: draw()), ARRANGEMENT_CHANCES):
            weights[crate_bay, *others] = CRATE_SKEW**rank * chance
    total = sum(weights.values())
    return {layout: weight / total for layout, weight in weights.items()}
