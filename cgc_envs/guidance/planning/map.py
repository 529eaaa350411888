"""The map that the data shows: cells, the moves between them, and the labels that come with each move."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from cgc_envs.arrays import Array, Numbering, distinct_rows
from cgc_envs.data.episodes import Episodes

RELIABLE_SHARE = 0.25
"""A move counts if some action makes it this often, or else if it is the only way in, as a locked door is."""
TWO_WAY_SHARE = 0.95
WELL_VISITED = 30
BY_CHANCE = 1e-6
MAX_BLOCKED_SHARE = 0.2
USUAL_SHARE = 0.3
"""A label set counts on a cell if it comes this often there, relative to the cell where it comes most."""


class MoveLabels(NamedTuple):
    """Each row of the arrays is a move with one label set that it has shown."""

    label_sets: list[frozenset[str]]
    moves: Array
    sets: Array
    shares: Array
    is_usual: Array


class Map:
    """Move number i leads from `sources[i]` to `targets[i]`, and takes `lengths[i]`.

    :param data: The episodes.
    :param rows: The rows of the data that are on a cell.
    :param cell_of: The cell of each of those rows.
    :param n_cells: How many cells there are.
    :param is_coarse: Whether a cell holds many positions, so that moves are taken to work both ways.
    """

    def __init__(self, data: Episodes, rows: Array | slice, cell_of: Array, n_cells: int, is_coarse: bool) -> None:
        self.data, self.rows, self.cell_of, self.n_cells, self.is_coarse = data, rows, cell_of, n_cells, is_coarse
        self.landmarks: list[str] = []
        """For a log without positions, the label that stands for each cell."""
        self.steps_per_cell = 1.0
        self.is_step = np.diff(data.episode_of[rows], prepend=-1) == 0
        self.previous = np.roll(cell_of, 1)
        self.origins = np.bincount(cell_of[~self.is_step], minlength=n_cells) / max((~self.is_step).sum(), 1)
        """The share of episodes that begin on each cell."""
        actions = data.actions
        self._actions = actions if actions is not None and actions.ndim == 1 and not is_coarse else None
        self._sightings = self._count_label_sets()
        self.sources, self.targets, self.lengths = self._find_moves()

    @classmethod
    def from_labels(cls, data: Episodes, landmarks: Sequence[str]) -> Self:
        """For a log without positions: the cells are these labels, and then wherever episodes begin."""
        outside = len(landmarks) + 1
        cell_of = data.per_row(lambda labels: next((n for n, name in enumerate(landmarks) if name in labels), outside))
        cell_of[data.starts[:-1]] = np.minimum(cell_of[data.starts[:-1]], len(landmarks))
        rows = np.flatnonzero(cell_of < outside)
        learned = cls(data, rows, cell_of[rows], outside, is_coarse=True)
        learned.landmarks = list(landmarks)
        return learned

    def _count_label_sets(self) -> tuple[Array, Array]:
        """The distinct rows of (label set, cell, whether the agent stayed there), and how often each occurs."""
        stayed = self.is_step & (self.previous == self.cell_of)
        kinds, kind_of = distinct_rows(np.column_stack([self.data.labels[self.rows], self.cell_of, stayed]))
        return kinds, np.bincount(kind_of, minlength=len(kinds))

    @cached_property
    def tries(self) -> tuple[Array, Array, Array]:
        """The distinct rows of (cell, action, next cell), the count of each, and that of its (cell, action)."""
        actions = np.zeros(len(self.cell_of), np.int8) if self._actions is None else self._actions
        tries, try_of = distinct_rows(np.column_stack([self.previous, actions, self.cell_of])[self.is_step])
        counts, choice_of = np.bincount(try_of, minlength=len(tries)), distinct_rows(tries[:, :2])[1]
        return tries, counts, np.bincount(choice_of, counts)[choice_of]

    def _find_moves(self) -> tuple[Array, Array, Array]:
        shape = (self.n_cells, self.n_cells)
        tries, counts, totals = self.tries
        if isinstance(self.rows, slice):
            is_reliable = (counts >= RELIABLE_SHARE * totals) | (self._actions is None)
            pairs = distinct_rows(tries[is_reliable | ~self._reachable(tries[is_reliable])[tries[:, 2]], ::2])[0]
            lengths = np.ones(len(pairs))
        else:  # the quickest logged trip between two landmarks
            pairs, pair_of = distinct_rows(np.column_stack([self.previous, self.cell_of])[self.is_step])
            times = self.rows if self.data.times is None else self.data.times[self.rows]
            lengths = np.full(len(pairs), np.inf)
            np.minimum.at(lengths, pair_of, np.diff(times, prepend=0)[self.is_step].astype(float))
        sources, targets = pairs.T.astype(np.int64)
        one_way = ~np.isin(np.ravel_multi_index((targets, sources), shape), sources * self.n_cells + targets)
        exits = np.bincount(tries[:, 0], counts, self.n_cells)
        is_explored = self._explored_cells(exits)
        can_tell = is_explored[targets] & (sources != targets)
        two_way = self.is_coarse or one_way[can_tell].sum() <= (1 - TWO_WAY_SHARE) * can_tell.sum()
        # A cell that was never left may end the episode, so it gets no way out. The origin of a label log is no cell.
        added = one_way & two_way & (exits[targets] > 0) & (self.is_coarse | ~is_explored[targets])
        if not isinstance(self.rows, slice):
            added = one_way & (sources != self.n_cells - 1)
        return (
            np.append(sources, targets[added]),
            np.append(targets, sources[added]),
            np.append(lengths, lengths[added]),
        )

    def _reachable(self, tries: Array) -> Array:
        moves = sparse.csr_array((np.ones(len(tries)), tries[:, ::2].T.astype(np.int32)), (self.n_cells,) * 2)
        return np.isfinite(csgraph.dijkstra(moves, indices=np.flatnonzero(self.origins), min_only=True))

    def _explored_cells(self, exits: Array) -> Array:
        if self._actions is None:
            return exits >= WELL_VISITED
        tries, _, totals = self.tries
        choices = distinct_rows(tries[totals > 1, :2])[0]  # a lone try may have slipped
        return np.asarray(np.bincount(choices[:, 0], minlength=self.n_cells) == len(np.unique(tries[:, 1])))

    @cached_property
    def is_blockable(self) -> Array:
        """Which cells the agent sometimes cannot enter, as when a door is shut or a thing lies there."""
        blockable = np.zeros(self.n_cells, bool)
        if self._actions is None:
            return blockable
        tries, counts, totals = self.tries
        choice_of, moves = distinct_rows(tries[:, :2])[1], tries[:, 0] != tries[:, 2]
        stays, usual = np.bincount(choice_of, counts * ~moves)[choice_of], np.zeros(len(tries))
        np.maximum.at(usual, choice_of, counts * moves)
        is_usual = moves & (counts == usual[choice_of])
        # Slips also leave an agent where it was, so only stays that slips cannot explain count.
        slip = 2 * counts[moves & ~is_usual].sum() / counts.sum()
        is_meant = is_usual & (special.bdtrc(counts - 1, totals.astype(int), min(slip, 1)) < BY_CHANCE)
        is_blocked = is_meant & (special.bdtrc(stays - 1, totals.astype(int), min(slip, 1)) < BY_CHANCE)
        if is_blocked.sum() < MAX_BLOCKED_SHARE * is_meant.sum():  # otherwise moves just fail now and then
            blockable[tries[is_blocked, 2]] = True
        return blockable

    def counts_of(self, labels: Collection[str]) -> Array:
        """(cells, 2): how often all these labels held on arriving at each cell, and on staying there."""
        kinds, counts = self._sightings
        holds = np.array([label_set.issuperset(labels) for label_set in self.data.label_sets])[kinds[:, 0]]
        return np.bincount(2 * kinds[holds, 1] + kinds[holds, 2], counts[holds], 2 * self.n_cells).reshape(-1, 2)

    def longest_wait(self, label: str) -> int:
        """The most steps in a row on one cell up to this label, or 0 if it never holds."""
        return int(self._longest_waits[[label in labels for labels in self.data.label_sets]].max(initial=0))

    @cached_property
    def _longest_waits(self) -> Array:
        """The same for each label set."""
        rows = np.arange(len(self.cell_of))
        stays = self.is_step & (self.previous == self.cell_of)
        if not isinstance(self.rows, slice):
            stays &= np.diff(self.rows, prepend=0) == 1
        arrivals = np.maximum.accumulate(np.where(stays, 0, rows))
        waits = np.zeros(len(self.data.label_sets), np.int64)
        np.maximum.at(waits, self.data.labels[self.rows], rows - arrivals + 1)
        return waits

    def move_labels(self, names: Collection[str]) -> MoveLabels:
        """The sets of these labels that each move shows. All moves into a cell are taken to be alike."""
        numbers = Numbering[frozenset[str]]({frozenset(): 0})
        set_of = np.array([numbers[label_set.intersection(names)] for label_set in self.data.label_sets])
        kinds, counts = self._sightings
        ways_in = 1 if self.is_coarse else 2  # a move within a coarse cell is like one into it
        arrivals = kinds[:, 1] * ways_in + kinds[:, 2] % ways_in
        totals = np.bincount(arrivals, counts, self.n_cells * ways_in)
        unseen = np.flatnonzero(totals == 0)
        entries = np.append(arrivals, unseen), np.append(set_of[kinds[:, 0]], 0 * unseen)
        table = sparse.csr_array((np.append(counts / totals[arrivals], np.ones(len(unseen))), entries))
        by_move = table[self.targets * ways_in + (self.sources == self.targets) % ways_in].tocoo()
        moves, sets, shares = by_move.row, by_move.col, by_move.data
        best = table.max(axis=0).toarray().ravel()
        return MoveLabels(list(numbers), moves, sets, shares, (shares >= USUAL_SHARE * best[sets]) | (sets == 0))

    def pace(self, distances: Array) -> float:
        """The steps that it takes to get one closer, slips counted. `distances` is (fields, cells)."""
        if self._actions is None:
            return self.steps_per_cell
        tries, counts, totals = self.tries
        gains = distances[:, tries[:, 0]] - distances[:, tries[:, 2]]
        choice_of = distinct_rows(tries[:, :2])[1]
        is_meant = (counts > totals / 2) & (totals > 3)
        gained = taken = 0.0
        for gain in gains:
            heads_there = np.isin(choice_of, choice_of[is_meant & (gain == 1)]) & (np.abs(gain) <= 1)
            gained, taken = gained + gain[heads_there] @ counts[heads_there], taken + counts[heads_there].sum()
        return float(taken / gained) if gained > 0 else 1.0
