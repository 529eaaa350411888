"""Worlds that hide nothing, and keep every assumption of guidance."""

import random
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cgc_envs.errors import check_count
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.solver import solve_tables
from cgc_envs.tabular.tables import compile_world
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World
from cgc_envs.worlds.generated.floors import random_grid, shortest_way
from cgc_envs.worlds.generated.tasks import GOALS, LABELS, random_task

STEP_LIMIT = 200
FEATURES = (
    *("slip", "hazards", "lava", "tolls", "step cost", "bonus", "exit"),
    *("door", "one-way", "teleporter", "random starts", "gap", "named position"),
)
FEATURE_CHANCE = 0.35
LEAST_SUCCESS = 0.6
LEAST_STEPS = 6


class Situation(NamedTuple):
    """All of the state but the agent's cell."""

    start: Cell | None
    """Where the agent stands until its first move. A world has one start cell, so random starts are kept here."""
    variant: int
    """Which of the gaps is shut."""
    has_key: bool = False


class SoundWorld(World[Situation]):
    """A random mix of walls, hazards, tolls, doors and other features, with a random task that can be done.

    :Observations: row, column, the gap that is shut, whether the agent has the key; then the machine's state.

    :param seed: picks the world.
    """

    propositions = LABELS
    hides_state = False
    pays_by_machine = True

    def __init__(self, seed: int = 0) -> None:
        self.seed = check_count("seed", seed, low=0)
        rng = random.Random(seed)
        self._draw(rng)
        while not self._is_worth_solving():
            self._draw(rng)

    def _draw(self, rng: random.Random) -> None:
        self.features = [feature for feature in FEATURES if rng.random() < FEATURE_CHANCE]
        self.grid = random_grid(rng)
        self.observation_sizes = (*self.grid.shape, 2, 2)
        self.slip = rng.choice([0.05, 0.1, 0.2]) if "slip" in self.features else 0.0
        self.task = random_task(rng, self.features)
        self._free = rng.sample(list(self.grid.rooms), len(self.grid.rooms))
        self.start = self._free.pop()
        self.labels = {self._free.pop(): goal for goal in GOALS}
        self._way = shortest_way(self.grid, self.start, next(iter(self.labels)))
        self.starts = [self.start, *self._cells_for("random starts", 3)]
        self.doors = self._cells_for("door", 2, on_the_way=1)
        self.gaps = self._cells_for("gap", 2, on_the_way=1)
        self.one_way = {cell: rng.randrange(4) for cell in self._cells_for("one-way", 2, on_the_way=1)}
        self.teleporter = self._cells_for("teleporter", 2)
        self.lava = self._cells_for("lava", rng.randint(1, 4), on_the_way=1)
        self.labels |= dict.fromkeys(self._cells_for("hazards", rng.randint(1, 4), on_the_way=1), "hazard")
        self.labels |= dict.fromkeys(self._cells_for("tolls", rng.randint(2, 5), on_the_way=2), "toll")
        for feature, label in (("bonus", "bonus"), ("exit", "exit"), ("door", "key")):
            self.labels |= dict.fromkeys(self._cells_for(feature, 1), label)

    def _cells_for(self, feature: str, count: int, on_the_way: int = 0) -> list[Cell]:
        """Free cells for a feature, if the world has it. Some lie on the way to the first goal, so that it matters."""
        if feature not in self.features:
            return []
        chosen = [cell for cell in self._free if cell in self._way][:on_the_way]
        chosen += [cell for cell in self._free if cell not in chosen][: count - len(chosen)]
        self._free = [cell for cell in self._free if cell not in chosen]
        return chosen

    def _is_worth_solving(self) -> bool:
        if len(self._free) < 5:
            return False
        solution = solve_tables(compile_world(self), self.task, STEP_LIMIT)
        pay = max(edge.reward for edge in self.task.definition.edges if not callable(edge.reward))
        is_trivial = solution.best_steps is not None and solution.best_steps < LEAST_STEPS
        return not is_trivial and solution.max_success_rate >= LEAST_SUCCESS and solution.max_return >= 0.2 * pay

    def initial(self) -> dict[Situation, float]:
        situations = [Situation(start, variant) for start in self.starts for variant in range(len(self.gaps) or 1)]
        return dict.fromkeys(situations, 1 / len(situations))

    def is_shut(self, cell: Cell, shared: Situation) -> bool:
        """Whether a cell cannot be entered just now."""
        return (cell in self.doors and not shared.has_key) or [cell] == self.gaps[shared.variant : shared.variant + 1]

    def move(self, cell: Cell, shared: Situation, action: int) -> Iterator[Outcome[Situation]]:
        cell = shared.start or cell
        target = self.grid.neighbours[cell][action]
        if self.is_shut(target, shared) or self.one_way.get(target, action) != action:
            target = cell
        if [target] == self.teleporter[:1]:
            target = self.teleporter[-1]
        has_key = shared.has_key or self.labels.get(target) == "key"
        yield 1.0, target, shared._replace(start=None, has_key=has_key), 0.0, target in self.lava

    def observe(self, cell: Cell, shared: Situation) -> Observation:
        return *(shared.start or cell), shared.variant, shared.has_key

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        if (after[0], after[1]) in self.labels:
            yield self.labels[after[0], after[1]]

    def tasks(self) -> dict[str, RewardMachine]:
        return {"task": self.task}

    def problem(self) -> Problem | None:
        """Where the position is named, guidance must find for itself that the other entries matter."""
        return Problem(self.task, position=(0, 1)) if "named position" in self.features else None

    def sprites(self, shared: Situation) -> list[Sprite]:
        names = dict.fromkeys(self.lava, "lava") | dict.fromkeys(self.teleporter, "port") | self.labels
        names |= {cell: "shut" for cell in self.grid.rooms if self.is_shut(cell, shared)}
        return [Sprite(cell, "letter", name[0]) for cell, name in names.items()]

    def signature(self) -> Hashable:
        return self.seed, self.task.to_text(), tuple(self._free)
