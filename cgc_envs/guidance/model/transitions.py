"""A log as transitions: from a cell, by an action, to an outcome."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Numbering, distinct_rows
from cgc_envs.data.episodes import Episodes

NO_ACTION = -1
MAX_ACTIONS = 64
MAX_REWARDS = 16
"""With more distinct rewards, only their signs tell outcomes apart."""


class Transitions(NamedTuple):
    """Each array has an entry for each transition, in the order of the log."""

    rows: Array
    """The row of the log on which it ends."""
    episodes: Array
    sources: Array
    actions: Array
    """Counted from the lowest that was logged, or `NO_ACTION`."""
    targets: Array
    labels: Array
    """An index into the model's label sets."""
    ends: Array
    """Whether the world ended the episode."""
    rewards: Array
    """What the world paid, beyond the task's machine."""

    def take(self, chosen: Array) -> "Transitions":
        return Transitions._make(column[chosen] for column in self)

    def between(self, cell_of: Array) -> "Transitions":
        """The same transitions, with another cell for each row of the log."""
        return self._replace(sources=cell_of[self.rows - 1], targets=cell_of[self.rows])

    @property
    def events(self) -> Array:
        """A number for what happened, apart from where it led."""
        values = np.unique(self.rewards)
        kinds = values.searchsorted(self.rewards) if len(values) <= MAX_REWARDS else np.sign(self.rewards).astype(int)
        return number_rows(self.labels, self.ends, kinds)


def number_rows(*columns: Array) -> Array:
    """A number for each distinct combination of the columns' values."""
    return distinct_rows(np.column_stack(columns))[1]


def label_sets_of(data: Episodes, names: Collection[str]) -> tuple[list[frozenset[str]], Array]:
    """The sets of these labels that the log shows, the empty one first, and each row's index among them."""
    numbers = Numbering[frozenset[str]]({frozenset(): 0})
    of_row = data.per_row(lambda labels: numbers[labels.intersection(names)])
    return list(numbers), of_row


def lowest_action(data: Episodes) -> int | None:
    """None unless the log has the actions of a small Discrete space."""
    actions = data.actions
    if actions is None or actions.ndim != 1 or actions.dtype.kind not in "iu" or not len(data.step_rows):
        return None
    taken = actions[data.step_rows]
    return int(taken.min()) if int(taken.max()) - int(taken.min()) < MAX_ACTIONS else None


def transitions_of(data: Episodes, cell_of: Array, label_set_of: Array, world_rewards: Array) -> Transitions:
    """The arguments after `data` have an entry for each of its rows."""
    rows = data.step_rows
    actions = np.full(len(rows), NO_ACTION)
    if data.actions is not None and (lowest := lowest_action(data)) is not None:
        actions = data.actions[rows].astype(np.int64) - lowest
    return Transitions(
        rows=rows,
        episodes=data.episode_of[rows],
        sources=cell_of[rows - 1],
        actions=actions,
        targets=cell_of[rows],
        labels=label_set_of[rows],
        ends=np.zeros(len(rows), bool) if data.ends is None else data.ends[rows] > 0,
        rewards=world_rewards[rows],
    )
