"""Taxi-airports, the paper's Example 1."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cgc_envs.errors import InputError, check_fraction
from cgc_envs.guidance.inference.problem import Problem, Thing
from cgc_envs.machines.builder import sequence_task
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World

AIRPORTS = {(0, 0): "airport1", (0, 2): "airport2", (2, 2): "airport3"}


class Travellers(NamedTuple):
    first: Cell
    second: Cell
    aboard: int = 0


class TaxiAirports(World[Travellers]):
    """Pick up traveller 1 and then traveller 2, without knowing at which airports they wait.

    :Actions: up, right, down, left.
    :Observations: row, column, traveller 1 is aboard, traveller 2 is here.
    :Rewards: 1 for picking up traveller 2.
    :Episode end: that pick-up, or 50 steps.

    :param traveller1: the first traveller's three probabilities, by airport.
    :param traveller2: the second's.
    :param slip: the chance that another action happens.
    """

    grid = Grid((3, 3), {cell: AIRPORTS.get(cell, "road") for cell in Grid.open(3, 3).rooms})
    start = (2, 0)
    propositions = (*AIRPORTS.values(), "sees_traveller2", "got_traveller1", "got_traveller2")
    observation_sizes = (3, 3, 2, 2)

    def __init__(
        self,
        traveller1: Sequence[float] = (0.5, 0.35, 0.15),
        traveller2: Sequence[float] = (0.15, 0.25, 0.6),
        slip: float = 0.0,
    ) -> None:
        self.slip = slip
        self._first, self._second = _by_airport("traveller1", traveller1), _by_airport("traveller2", traveller2)

    def initial(self) -> dict[Travellers, float]:
        return {Travellers(a, b): p * q for a, p in self._first.items() for b, q in self._second.items()}

    def move(self, cell: Cell, shared: Travellers, action: int) -> Iterator[Outcome[Travellers]]:
        cell = self.grid.neighbours[cell][action]
        if cell == (shared.second if shared.aboard else shared.first):
            shared = shared._replace(aboard=shared.aboard + 1)
        yield 1.0, cell, shared, float(shared.aboard == 2), shared.aboard == 2

    def observe(self, cell: Cell, shared: Travellers) -> Observation:
        return (*cell, shared.aboard > 0, cell == shared.second)

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        row, column, aboard, second_is_here = after
        if (row, column) in AIRPORTS:
            yield AIRPORTS[row, column]
        if second_is_here:
            yield "sees_traveller2"
        if before is not None:
            _, _, was_aboard, _ = before
            if aboard and not was_aboard:
                yield "got_traveller1"
            if was_aboard and second_is_here:
                yield "got_traveller2"

    def tasks(self) -> dict[str, RewardMachine]:
        return {"travellers": sequence_task(["got_traveller1", "got_traveller2"])}

    def problem(self) -> Problem:
        things = (Thing("traveller1", ("got_traveller1",)), Thing("traveller2", ("got_traveller2",), "sees_traveller2"))
        return Problem(self.tasks()["travellers"], things, tuple(AIRPORTS.values()), position=(0, 1))

    def sprites(self, shared: Travellers) -> Iterator[Sprite]:
        for cell, name in AIRPORTS.items():
            yield Sprite(cell, "airport", name[-1])
        for number, cell in [(1, shared.first), (2, shared.second)][shared.aboard :]:
            yield Sprite(cell, "traveller", str(number), hidden=True)


def _by_airport(name: str, chances: Sequence[float]) -> dict[Cell, float]:
    if isinstance(chances, str) or not hasattr(chances, "__len__") or len(chances) != len(AIRPORTS):
        raise InputError(f"{name} must be three probabilities, one for each airport, not {chances!r}")
    checked = [check_fraction(f"each probability of {name}", chance) for chance in chances]
    if abs(sum(checked) - 1) > 0.011:
        raise InputError(f"the probabilities of {name} sum to {sum(checked):.4g}, not 1")
    return {cell: chance / sum(checked) for cell, chance in zip(AIRPORTS, checked)}
