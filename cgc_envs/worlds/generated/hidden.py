"""Worlds in which things lie hidden in places."""

import itertools
import math
import random
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cgc_envs.errors import check_choice, check_count
from cgc_envs.guidance.inference.problem import Problem, Thing
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome, World
from cgc_envs.worlds.generated.floors import random_grid

KINDS = ("plain", "misses", "absent", "spots", "wrong pick", "failing step", "sign")
PICK = 4
"""The action that takes a thing."""
MISS = 0.3
ABSENT = -1


class Hiding(NamedTuple):
    """All of the state but the agent's cell."""

    spots: tuple[int, ...]
    """Each thing's index into the world's `spots`, or `ABSENT`."""
    taken: int = 0
    """How many things have been taken. They must be taken in order."""
    is_missed: bool = False
    """Whether the sensor fails on this step."""


class HiddenWorld(World[Hiding]):
    """Pick up one or two things, which lie in places of a few cells each. Taking the last pays 1.

    :Actions: up, right, down, left, pick.
    :Observations: row, column, the things taken, a bit for each thing in sight, and what the sign says.

    :param seed: picks the world.
    :param kind: what else it has. "misses": sightings fail 3 times in 10. "absent": the last thing may be nowhere.
        "spots": a thing may be on any cell of its place. "wrong pick": things cannot be seen, and picking at an empty
        spot ends the episode. "failing step": the first thing is a trap, which fails the task on being stepped on.
        "sign": things cannot be seen, but a sign names the first thing's place.
    """

    n_actions = 5

    def __init__(self, seed: int = 0, kind: str = "plain") -> None:
        check_choice("kind", kind, KINDS)
        rng = random.Random(check_count("seed", seed, low=0))
        self.seed = seed
        self.kind = kind
        self.grid = random_grid(rng, smallest=5, largest=8)
        self.slip = rng.choice([0.0, 0.0, 0.1])
        self.start, self.sign, *free = rng.sample(list(self.grid.rooms), len(self.grid.rooms))
        self.places = [f"place{number}" for number in range(rng.randint(2, 4))]
        self.place_of: dict[Cell, int] = {}
        self.spots: list[Cell] = []
        for place in range(len(self.places)):
            centre = next(cell for cell in free if cell not in self.place_of)
            beside = [cell for cell in self.grid.neighbours[centre] if cell in free and cell not in self.place_of]
            cells = list(dict.fromkeys([centre, *beside]))[:3]
            self.place_of |= dict.fromkeys(cells, place)
            self.spots += cells if kind == "spots" else [centre]
        self.things = ["trap", "prize"] if kind == "failing step" else ["first", "second"][: rng.randint(1, 2)]
        self.layouts = self._draw_layouts(rng)
        self.observation_sizes = (*self.grid.shape, len(self.things) + 2, 2 ** len(self.things), len(self.places) + 1)
        of_things = [f"{verb}_{thing}" for thing in self.things for verb in ("sees", "got")]
        self.propositions = (*self.places, *of_things, *(f"sign_{place}" for place in self.places))

    def _draw_layouts(self, rng: random.Random) -> dict[tuple[int, ...], float]:
        """The things are correlated, and no two share a spot."""
        layouts = list(itertools.permutations(range(len(self.spots)), len(self.things)))
        if self.kind == "absent":
            layouts += [(*others, ABSENT) for others in dict.fromkeys(layout[:-1] for layout in layouts)]
        weights = [rng.expovariate(1) + 0.1 for _ in layouts]
        return {layout: weight / math.fsum(weights) for layout, weight in zip(layouts, weights)}

    @property
    def _are_visible(self) -> bool:
        return self.kind not in ("wrong pick", "sign")

    def initial(self) -> dict[Hiding, float]:
        already_taken = int(self.kind == "failing step")  # nobody takes a trap
        return {Hiding(layout, already_taken): chance for layout, chance in self.layouts.items()}

    def _cell_of(self, shared: Hiding, thing: int) -> Cell | None:
        is_lying = thing < len(self.things) and shared.spots[thing] != ABSENT
        return self.spots[shared.spots[thing]] if is_lying else None

    def move(self, cell: Cell, shared: Hiding, action: int) -> Iterator[Outcome[Hiding]]:
        reward = 0.0
        ends = False
        if action != PICK:
            cell = self.grid.neighbours[cell][action]
            if self.kind == "failing step" and cell == self._cell_of(shared, 0):
                shared = shared._replace(taken=len(self.things) + 1)
                ends = True
        elif cell == self._cell_of(shared, shared.taken):
            shared = shared._replace(taken=shared.taken + 1)
            ends = shared.taken == len(self.things)
            reward = float(ends)
        else:
            ends = self.kind == "wrong pick" and cell in self.spots
        miss = MISS if self.kind == "misses" else 0.0
        yield 1 - miss, cell, shared._replace(is_missed=False), reward, ends
        yield miss, cell, shared._replace(is_missed=True), reward, ends

    def observe(self, cell: Cell, shared: Hiding) -> Observation:
        in_sight = 0
        if self._are_visible and not shared.is_missed and cell in self.place_of:
            for thing, name in enumerate(self.things):
                lies_at = self._cell_of(shared, thing) if thing >= shared.taken or name == "trap" else None
                in_sight |= (lies_at is not None and self.place_of[lies_at] == self.place_of[cell]) << thing
        is_reading = self.kind == "sign" and cell == self.sign
        return *cell, shared.taken, in_sight, 1 + self.place_of[self.spots[shared.spots[0]]] if is_reading else 0

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        row, column, taken, in_sight, sign = after
        if (row, column) in self.place_of:
            yield self.places[self.place_of[row, column]]
        yield from (f"sees_{name}" for thing, name in enumerate(self.things) if in_sight >> thing & 1)
        if before is not None and taken > before[2]:
            yield f"got_{self.things[taken - 1]}" if taken <= len(self.things) else f"got_{self.things[0]}"
        if sign:
            yield f"sign_{self.places[sign - 1]}"

    def tasks(self) -> dict[str, RewardMachine]:
        if self.kind == "failing step":
            return {"fetch": RewardMachine.from_ltl("F got_prize & G !got_trap")}
        return {"fetch": RewardMachine.from_ltl("F(got_first & F got_second)" if self.things[1:] else "F got_first")}

    def problem(self) -> Problem:
        things = (Thing(name, (f"got_{name}",), f"sees_{name}" if self._are_visible else None) for name in self.things)
        return Problem(self.tasks()["fetch"], tuple(things), tuple(self.places), position=(0, 1))

    def signature(self) -> Hashable:
        return self.seed, self.kind
