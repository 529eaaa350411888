"""Worlds that claim to hide nothing, and break an assumption of guidance."""

import random
from collections.abc import Hashable, Iterator

from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, Outcome
from cgc_envs.worlds.generated.sound import Situation, SoundWorld

FAULTS = ("walls move between episodes", "a label moves between episodes", "a label moves during an episode")
WANDERING_CHANCE = 0.05


class BrokenWorld(SoundWorld):
    """The sound world of the same seed, in which a wall or the label `a` is in one of several cells, unseen.

    :Observations: row, column, whether `a` is here, whether the agent has the key; then the machine's state.

    :param seed: picks the world. The faults take turns.
    """

    def __init__(self, seed: int = 0) -> None:
        self.fault = ""
        self.spots: list[Cell] = []
        super().__init__(seed)
        self.fault = FAULTS[seed % len(FAULTS)]
        self.gaps = []
        if self.fault == FAULTS[0]:
            on_the_way_first = sorted(self._free, key=lambda cell: cell not in self._way)
            self.gaps = on_the_way_first[: random.Random(seed).randint(2, 4)]
        else:
            home = next(iter(self.labels))
            del self.labels[home]
            self.spots = [home, *self._free[: random.Random(seed).randint(1, 4)]]

    def initial(self) -> dict[Situation, float]:
        n_variants = len(self.gaps or self.spots) or 1
        situations = [Situation(start, variant) for start in self.starts for variant in range(n_variants)]
        return dict.fromkeys(situations, 1 / len(situations))

    def move(self, cell: Cell, shared: Situation, action: int) -> Iterator[Outcome[Situation]]:
        ((_, target, after, reward, ends),) = super().move(cell, shared, action)
        wanders = WANDERING_CHANCE if self.fault == FAULTS[2] else 0.0
        yield 1 - wanders, target, after, reward, ends
        if wanders:
            yield wanders, target, after._replace(variant=(after.variant + 1) % len(self.spots)), reward, ends

    def observe(self, cell: Cell, shared: Situation) -> Observation:
        if not self.fault:  # the sound world is still being drawn
            return super().observe(cell, shared)
        cell = shared.start or cell
        return *cell, bool(self.spots) and cell == self.spots[shared.variant], shared.has_key

    def label(self, before: Observation | None, after: Observation) -> Iterator[str]:
        yield from super().label(before, after)
        if self.spots and after[2]:
            yield "a"

    def signature(self) -> Hashable:
        return super().signature(), self.fault
