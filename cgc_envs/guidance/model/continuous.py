"""The moves between the cells of a continuous position."""

import itertools
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.guidance.model.fitting import reverses
from cgc_envs.guidance.model.transitions import Transitions
from cgc_envs.guidance.positions import Cut, Located, velocities_in

CUTTING_ROUNDS = 6
SLOWEST_PACE = 0.1
GOOD_PUSH = 0.2
"""As a share of the best action's."""


def with_walls_cut(located: Located, rows: Array) -> Located:
    """Cut each cell in two that has been visited on both sides of a line which no step crosses.

    A wall may be thinner than a cell, and the map would otherwise lead through it.

    :param located: Where each row of a log is.
    :param rows: Those that follow the row before by one step.
    """
    for _ in range(CUTTING_ROUNDS):
        located = _cut_once(located, rows)
    # A gap in the map would be a free way back, and so would let a loop pay.
    return located._replace(positions=located.positions.with_cells(located.positions.cells, fills_gaps=True))


def _cut_once(located: Located, rows: Array) -> Located:
    positions, cell_of, coordinates = located
    n_cells = len(positions.cells)
    best = np.full(n_cells, -1)
    lines: dict[int, tuple[Array, float]] = {}
    for normal in _directions(1 / np.array(positions.cell_size)):
        for cell, threshold, balance in _uncrossed_lines(coordinates @ normal, cell_of, rows):
            if balance > best[cell]:
                best[cell] = balance
                lines[cell] = normal, threshold
    cuts = [Cut(cell, line[0].tolist(), line[1], beyond) for beyond, (cell, line) in enumerate(lines.items(), n_cells)]
    new_cell_of = cell_of.copy()
    for cut in cuts:
        inside = np.flatnonzero(cell_of == cut.cell)
        new_cell_of[inside[coordinates[inside] @ cut.normal > cut.threshold]] = cut.beyond
    cells = positions.cells[[*range(n_cells), *lines]]
    return Located(positions.with_cells(cells, cuts=positions.cuts + cuts), new_cell_of, coordinates)


def _directions(per_cell: Array) -> list[Array]:
    """The axes, and the diagonals between them."""
    axes = [axis for axis in np.diag(per_cell) if axis.any()]
    return axes + [one + sign * other for one, other in itertools.combinations(axes, 2) for sign in (1, -1)]


def _uncrossed_lines(heights: Array, cell_of: Array, rows: Array) -> list[tuple[int, float, int]]:
    """Each cell and height that none of its steps passes, with the number of visits on the less visited side."""
    enters = cell_of[rows] != cell_of[rows - 1]
    # A step belongs to the cell that it ends in, and to the one that it leaves.
    own_rows = np.append(rows, rows[enters])
    cells = np.append(cell_of[rows], cell_of[rows[enters] - 1])
    lows = np.minimum(heights[own_rows], heights[own_rows - 1])
    highs = np.maximum(heights[own_rows], heights[own_rows - 1])
    order = np.lexsort((lows, cells))
    cells, lows, highs = cells[order], lows[order], highs[order]
    visits = np.cumsum(np.append(enters, np.zeros(enters.sum(), bool))[order])
    apart = cells * (np.ptp(heights) + 1)  # so that the running maximum starts afresh in each cell
    reached = np.maximum.accumulate(highs + apart) - apart
    gaps = np.flatnonzero((np.diff(cells) == 0) & (lows[1:] > reached[:-1] + 1e-6))
    below = visits[gaps] - np.append(0, visits)[cells.searchsorted(cells[gaps])]
    above = visits[cells.searchsorted(cells[gaps], "right") - 1] - visits[gaps]
    columns = cells[gaps], (lows[gaps + 1] + reached[gaps]) / 2, np.minimum(below, above)
    return list(zip(*(column.tolist() for column in columns)))


def centres_of(located: Located, rows: Array) -> Array:
    """(cells, entries): the mean position in each cell, measured in long steps. The arguments are as above."""
    return np.column_stack(
        [np.bincount(located.cell_of, entry) / np.bincount(located.cell_of) for entry in in_steps(located, rows).T]
    )


def long_steps(coordinates: Array, rows: Array) -> Array:
    """How far a brisk step goes along each entry of some logged positions."""
    strides = np.abs(coordinates[rows] - coordinates[rows - 1])
    return np.array([np.quantile(entry[entry > 0], 0.9) if entry.any() else 1.0 for entry in strides.T])


def in_steps(located: Located, rows: Array) -> Array:
    """(rows, entries): the positions, measured in long steps. Ignored entries are 0."""
    coordinates = located.coordinates.astype(float)
    return np.asarray(coordinates / long_steps(coordinates, rows) * np.isfinite(located.positions.cell_size))


def moves_between_cells(located: Located, rows: Array) -> tuple[Array, Array]:
    """(moves, 2): the source and the target of each move; and the steps that each takes at a brisk pace."""
    positions, cell_of, coordinates = located
    moves = distinct_rows(np.column_stack([cell_of[rows - 1], cell_of[rows]]))[0]
    has_velocity = (velocities_in(coordinates, rows) & np.isfinite(positions.cell_size)).any()
    if not has_velocity:  # then a body can go back the way that it came
        back, is_logged = reverses(moves, len(positions.cells))
        moves = np.vstack([moves, back[~is_logged]])
    centres = centres_of(located, rows)
    return moves, np.maximum(np.linalg.norm(centres[moves[:, 1]] - centres[moves[:, 0]], axis=1), 1.0)


class Steering(NamedTuple):
    """Which way each discrete action pushes. Both arrays are measured in long steps."""

    centres: Array
    """(cells, entries)."""
    pushes: Array
    """(cells, actions, entries)."""

    def paces(self, moves: Array) -> Array:
        """For each move, how well the best action pushes its way, as a share of a free push. A wall makes it small."""
        ways = self.centres[moves[:, 1]] - self.centres[moves[:, 0]]
        lengths = np.linalg.norm(ways, axis=1)
        gains = np.einsum("mae,me->ma", self.pushes[moves[:, 0]], ways).max(axis=1)
        free_push = np.median(np.linalg.norm(self.pushes, axis=2).max(axis=1))
        return np.where(lengths > 0, np.clip(gains / np.maximum(lengths * free_push, 1e-9), SLOWEST_PACE, 1), 1)

    def regrets(self, next_cells: Array) -> Array:
        """(cells, actions): 0 for the actions that push well along the way to each cell's next, and else 1.

        A choice among several keeps an agent from pushing at a wall for ever.
        """
        ways = self.centres[next_cells] - self.centres
        gains = np.einsum("cae,ce->ca", self.pushes, ways)
        best = gains.max(axis=1, keepdims=True)
        return np.asarray((gains < GOOD_PUSH * best) & (best > 0), float)


def fit_pushes(points: Array, rows: Array, actions: Array, n_actions: int) -> tuple[Array, Array, Array]:
    """Fit step = the action's push + the step before × momentum.

    :param points: (rows, entries): logged positions.
    :param rows: Those that follow the row before by one step.
    :param actions: The action of each of those steps.
    :param n_actions: How many there are.
    :return: The pushes as (actions, entries); the momentum as a matrix; and each step without its momentum.
    """
    shifts = points[rows] - points[rows - 1]
    earlier = np.roll(shifts, 1, axis=0) * (np.diff(rows, prepend=-1) == 1)[:, None]
    weights = np.linalg.lstsq(np.hstack([np.eye(n_actions)[actions], earlier]), shifts)[0]
    return weights[:n_actions], weights[n_actions:], shifts - earlier @ weights[n_actions:]


def learn_steering(located: Located, steps: Transitions) -> Steering:
    """Each action's mean push on each cell, drawn towards its mean on all cells."""
    usual, _, own = fit_pushes(in_steps(located, steps.rows), steps.rows, steps.actions, steps.actions.max() + 1)
    pushes = np.tile(usual, (len(located.positions.cells), 1, 1))
    counts = np.ones(pushes.shape[:2])
    np.add.at(pushes, (steps.sources, steps.actions), own)
    np.add.at(counts, (steps.sources, steps.actions), 1)
    return Steering(centres_of(located, steps.rows), pushes / counts[:, :, None])
