"""On which cells the log shows each label."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.model.transitions import NO_ACTION, lowest_action


class LabelCounts:
    """Counts for all of the log's labels, those of hidden things included.

    :param data: The episodes.
    :param rows: The rows of the data that are on a cell.
    :param cell_of: The cell of each of those rows.
    :param n_cells: How many cells there are.
    """

    def __init__(self, data: Episodes, rows: Array, cell_of: Array, n_cells: int) -> None:
        self.data = data
        self.rows = rows
        self.n_cells = n_cells
        self._stayed = (np.diff(data.episode_of[rows], prepend=-1) == 0) & (np.diff(cell_of, prepend=-1) == 0)
        self._kinds, kind_of = distinct_rows(np.column_stack([data.labels[rows], cell_of, self._stayed]))
        self._counts = np.bincount(kind_of)

    def of(self, labels: Collection[str]) -> Array:
        """(cells, 2): how often all these labels held on arriving at each cell, and on staying there."""
        holds = np.array([label_set.issuperset(labels) for label_set in self.data.label_sets])[self._kinds[:, 0]]
        _, cells, stayed = self._kinds[holds].T
        return np.bincount(2 * cells + stayed, self._counts[holds], 2 * self.n_cells).reshape(-1, 2)

    def usual_action(self, label: str) -> int:
        """The action that this label has most often followed, or `NO_ACTION`."""
        rows = self.data.step_rows
        rows = rows[self.data.has_any([label])[rows]]
        if self.data.actions is None or (lowest := lowest_action(self.data)) is None or not len(rows):
            return NO_ACTION
        return int(np.bincount(self.data.actions[rows].astype(np.int64) - lowest).argmax())

    def longest_wait(self, label: str) -> int:
        """The most steps in a row on one cell up to this label, or 0 if it never holds."""
        return int(self._longest_waits[[label in labels for labels in self.data.label_sets]].max(initial=0))

    @cached_property
    def _longest_waits(self) -> Array:
        """The same for each label set."""
        numbers = np.arange(len(self.rows))
        stays = self._stayed & (np.diff(self.rows, prepend=0) == 1)
        arrivals = np.maximum.accumulate(np.where(stays, 0, numbers))
        waits = np.zeros(len(self.data.label_sets), np.int64)
        np.maximum.at(waits, self.data.labels[self.rows], numbers - arrivals + 1)
        return waits
