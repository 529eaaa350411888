"""A Markov decision process over cells, which knows nothing of the task but its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.model.transitions import NO_ACTION

ANY_STATE = -1


class Choices(NamedTuple):
    """What can be done. Each array has an entry for each choice."""

    cells: Array
    actions: Array
    """`NO_ACTION` for a move that no known action makes."""
    task_states: Array
    """`ANY_STATE`, or the index of the one state of the task in which this choice replaces that of its action."""
    durations: Array
    """The steps that it takes."""

    @classmethod
    def of_moves(cls, cells: Array, durations: Array | float) -> Self:
        """Choices for which no action is known."""
        durations = np.broadcast_to(durations, len(cells)).astype(float)
        return cls(cells, np.full(len(cells), NO_ACTION), np.full(len(cells), ANY_STATE), durations)


class Outcomes(NamedTuple):
    """What may follow. Each array has an entry for each outcome."""

    choices: Array
    chances: Array
    targets: Array
    labels: Array
    """An index into `label_sets`."""
    ends: Array
    rewards: Array
    """What the world pays, beyond the task's machine."""


class Starts(NamedTuple):
    """How episodes begin. Each array has an entry for each way."""

    cells: Array
    labels: Array
    chances: Array


@dataclass(frozen=True, eq=False)
class Model:
    """What each choice on each cell leads to. A *cell* is a position, with whatever else decides the outcomes."""

    label_sets: list[frozenset[str]]
    choices: Choices
    outcomes: Outcomes
    starts: Starts
    is_blockable: Array
    """(cells,): whether something hidden, such as a locked door, may bar the way in. The outcomes take it as open."""
    lowest_action: int = 0
    """The environment's number for action 0."""

    @property
    def n_cells(self) -> int:
        return len(self.is_blockable)

    @property
    def n_actions(self) -> int:
        return int(self.choices.actions.max(initial=NO_ACTION)) + 1

    def with_choices(self, choices: Choices, outcomes: Outcomes) -> Self:
        """The model with more choices. `outcomes` numbers them from 0."""
        outcomes = outcomes._replace(choices=outcomes.choices + len(self.choices.cells))
        return replace(
            self,
            choices=Choices._make(map(np.concatenate, zip(self.choices, choices))),
            outcomes=Outcomes._make(map(np.concatenate, zip(self.outcomes, outcomes))),
        )

    def with_labels_anywhere(self, names: Sequence[str], duration: float) -> Self:
        """The model with a search for each of these labels, which works on any cell but takes long."""
        cells = np.tile(np.arange(self.n_cells), len(names))
        labels = len(self.label_sets) + np.arange(len(names)).repeat(self.n_cells)
        none = np.zeros(len(cells))
        searches = Outcomes(np.arange(len(cells)), none + 1, cells, labels, none > 0, none)
        model = replace(self, label_sets=[*self.label_sets, *(frozenset([name]) for name in names)])
        return model.with_choices(Choices.of_moves(cells, duration), searches)

    def to_arrays(self) -> dict[str, Array]:
        """All but the label sets."""
        arrays = {"is_blockable": self.is_blockable, "lowest_action": np.array(self.lowest_action)}
        for part in (self.choices, self.outcomes, self.starts):
            arrays |= {f"{type(part).__name__}.{name}": array for name, array in part._asdict().items()}
        return arrays

    @classmethod
    def from_arrays(cls, label_sets: list[list[str]], arrays: dict[str, Array]) -> Self:
        """The reverse of `to_arrays`."""
        return cls(
            list(map(frozenset, label_sets)),
            Choices._make(arrays[f"Choices.{name}"] for name in Choices._fields),
            Outcomes._make(arrays[f"Outcomes.{name}"] for name in Outcomes._fields),
            Starts._make(arrays[f"Starts.{name}"] for name in Starts._fields),
            arrays["is_blockable"],
            int(arrays["lowest_action"]),
        )
