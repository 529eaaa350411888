"""Stepping a world's tables from plain Python, for the single and team environments."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cgc_envs.arrays import Array, Memo
from cgc_envs.tabular.tables import SUCCESS, Tables


class View(NamedTuple):
    """What an agent senses in a state when nothing happens."""

    obs: Array
    labels: int


@dataclass(frozen=True, slots=True)  # its fields are read faster than a named tuple's
class PlainOutcome:
    """One outcome of the tables, in plain numbers."""

    state: int
    obs: Array
    reward: float
    terminated: bool
    success: bool
    labels: int


class Simulator:
    """Draws from the tables, and keeps no episode. `views` is indexed by state, and `steps` by outcome."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        # Indexing a memoryview gives plain numbers, several times faster than NumPy gives its scalars.
        self.first, self.cumulative = tables.first.data, tables.cumulative.data
        self.steps, self.views = Memo(self._step), Memo(self._view)
        self._start_states, self._start_cumulative = tables.start_states.tolist(), tables.start_cumulative

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tables,)  # a memoryview does not pickle

    def _view(self, state: int) -> View:
        number = self.tables.observation_of[state]
        return View(self.tables.observations[number], int(self.tables.resting_labels[number]))

    def _step(self, outcome: int) -> PlainOutcome:
        tables = self.tables
        state, ending = int(tables.next_states[outcome]), int(tables.endings[outcome])
        reward, labels = float(tables.rewards[outcome]), int(tables.labels[outcome])
        return PlainOutcome(state, self.views[state].obs, reward, ending > 0, ending == SUCCESS, labels)

    def draw_start(self, uniform: float, chosen: int | None) -> int:
        """The first state of an episode. The number is used up even if the state is chosen."""
        return self._start_states[self._start_cumulative.searchsorted(uniform, "right")] if chosen is None else chosen
