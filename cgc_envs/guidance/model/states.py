"""Finding what decides the outcomes beside the position: entries of the observation, and the task's state."""

from collections.abc import Sequence

import numpy as np

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.model.dependence import dependence_on
from cgc_envs.guidance.model.transitions import Transitions, number_rows
from cgc_envs.guidance.positions import MAX_CELLS, Located

MAX_ENTRIES = 32
MAX_VALUES = 16
"""An entry with more values, such as a clock, would leave too few steps for each."""
LEAST_EVIDENCE = 3.0
"""In nats. It is low, since a needless distinction costs only data."""
RARE_CHANGE = 0.1
COVERED_SHARE = 0.95


def candidate_entries(data: Episodes, entries: Sequence[tuple[str, int]] | None) -> dict[tuple[str, int], Array]:
    """The logged values of those entries of the observation that take a few whole numbers.

    :param data: The log.
    :param entries: The key and the index of each entry to consider. None stands for all that were logged.
    """
    if entries is None:
        entries = [(key, index) for key, part in data.observations.items() for index in range(part.shape[1])]
    candidates = {}
    for key, index in entries if len(entries) <= MAX_ENTRIES else ():
        if key in data.observations and index < data.observations[key].shape[1]:
            values = data.observations[key][:, index]
            distinct = np.unique(values)
            if 1 < len(distinct) <= MAX_VALUES and not (distinct % 1).any():
                candidates[key, index] = values.astype(np.int64)
    return candidates


def with_telling_entries(located: Located, steps: Transitions, candidates: dict[tuple[str, int], Array]) -> Located:
    """Tell cells apart by each entry that predicts the outcomes, such as a key in hand. The best comes first."""
    while candidates:
        steps = steps.between(located.cell_of)
        merits = {entry: _merit_of(values, steps) for entry, values in candidates.items()}
        best = max(merits, key=merits.__getitem__)
        pairs, cell_of = distinct_rows(np.column_stack([located.cell_of, candidates[best]]))
        if merits[best] < LEAST_EVIDENCE or len(pairs) > MAX_CELLS:
            break
        old = located.positions
        cells = np.column_stack([old.cells[pairs[:, 0]], pairs[:, 1]])
        located = located._replace(positions=old.with_cells(cells, extras=[*old.extras, best]), cell_of=cell_of)
        candidates = {entry: values for entry, values in candidates.items() if entry != best}
    return located


def _merit_of(values: Array, steps: Transitions) -> float:
    """The evidence that an entry predicts the outcomes.

    A door is tried only a few times. So an entry that seldom changes also counts if the log has tried nearly every
    action under each of its values, since it then costs nothing.
    """
    before = values[steps.rows - 1]
    cells = number_rows(steps.sources, before)
    if cells.max() == number_rows(steps.sources).max():  # the cell tells it already
        return -np.inf
    groups = number_rows(steps.sources, steps.actions)
    evidence = dependence_on(before, groups, number_rows(steps.targets, steps.events)).evidence
    n_possible = (cells.max() + 1) * (steps.actions.max() + 1)
    is_covered = number_rows(cells, steps.actions).max() + 1 >= COVERED_SHARE * n_possible > 0
    is_free = is_covered and np.mean(before != values[steps.rows]) < RARE_CHANGE
    return max(evidence, LEAST_EVIDENCE) if is_free else evidence


def depends_on_task(steps: Transitions, task_states: Array) -> Array:
    """Marks the transitions from cells whose outcomes depend on the task's state, as where a key has been taken."""
    groups = number_rows(steps.sources, steps.actions)
    by_group = dependence_on(task_states, groups, number_rows(steps.targets, steps.events)).by_group
    return np.isin(steps.sources, steps.sources[by_group[groups] > 2 * LEAST_EVIDENCE])
