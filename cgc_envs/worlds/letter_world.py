"""Letter World, from the counterfactual Q-learning tutorial of Bester et al."""

from collections.abc import Iterator

from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.grid import Cell, Grid
from cgc_envs.tabular.world import Observation, Outcome, Sprite, World

LETTER, C = (1, 1), (1, 5)
TASK = """
counters owed
initial count
accepting done
default -0.1
count -> count : A; owed += 1; reward -0.1
count -> repay : B; reward -0.1
repay -> repay : C; owed != 0; owed -= 1; reward -0.1
repay -> done  : C; owed == 0; reward 1
"""


class LetterWorld(World[bool]):
    """Visit A until it turns into B, then visit C once for each A, and once more.

    :Actions: up, right, down, left.
    :Observations: the letter is B, row, column; then the machine's state and its counter.
    :Rewards: 1 for the last C, and -0.1 for every other step.
    :Episode end: the last C, or 500 steps.

    :param slip: the chance that another action happens.
    """

    grid = Grid.open(3, 7)
    start = (1, 3)
    propositions = ("A", "B", "C")
    observation_sizes = (2, 3, 7)
    hides_state = False
    pays_by_machine = True

    def __init__(self, slip: float = 0.0) -> None:
        self.slip = slip

    def initial(self) -> dict[bool, float]:
        return {False: 1.0}

    def move(self, cell: Cell, shared: bool, action: int) -> Iterator[Outcome[bool]]:
        cell = self.grid.neighbours[cell][action]
        turns = 0.5 if cell == LETTER and not shared else 0.0
        yield turns, cell, True, 0.0, False
        yield 1 - turns, cell, shared, 0.0, False

    def observe(self, cell: Cell, shared: bool) -> Observation:
        return shared, *cell

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        if after[1:] == LETTER:
            yield "B" if after[0] else "A"
        if after[1:] == C and after[0]:
            yield "C"

    def tasks(self) -> dict[str, RewardMachine]:
        return {"letters": RewardMachine.from_text(TASK)}

    def sprites(self, shared: bool) -> list[Sprite]:
        return [Sprite(LETTER, "letter", "B" if shared else "A"), Sprite(C, "letter", "C")]
