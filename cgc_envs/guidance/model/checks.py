"""The guide's check of itself: the map and the labels stay where they are, and the state predicts the outcomes."""

from collections.abc import Collection, Sequence
from typing import NoReturn

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import NoGuidanceError
from cgc_envs.guidance.model.dependence import dependence_on, is_common, repetition
from cgc_envs.guidance.model.fitting import has_actions
from cgc_envs.guidance.model.transitions import Transitions, label_sets_of, number_rows
from cgc_envs.guidance.positions import MAX_CONTINUOUS_ENTRIES, Located, Positions

CLEAR_EVIDENCE = 7.0
"""In nats. A sound world gives this much by chance about once in a thousand logs."""
MAX_BLOCKABLE_SHARE = 0.15
"""Hidden things may bar a few cells, as doors and boxes do. More than this share is a map that changes."""
LEAST_SEARCHES = 3
SEARCHED_SHARE = 0.1
BY_MACHINE = "guide by the machine alone (--task with --guide task, or find_guidance(env) on a RewardMachineTask)"


def check_outcomes(
    data: Episodes, positions: Positions, steps: Transitions, origins: Array, names: Collection[str]
) -> None:
    """Raise if what an action does depends on something that the model does not know.

    :param data: The log.
    :param positions: Its cells.
    :param steps: Its transitions.
    :param origins: For each, a number for all that the model knows beforehand.
    :param names: The labels that must stay where they are.
    """
    moves = number_rows(origins, steps.actions, steps.targets)
    label_sets, set_of_row = label_sets_of(data, names)
    # Without actions, where the agent goes is its own choice.
    trials = [(moves, number_rows(set_of_row[steps.rows], steps.ends))]
    if has_actions(steps):
        trials.append((number_rows(origins, steps.actions), steps.targets))
    for groups, outcomes in trials:
        repeats = repetition(steps.episodes, groups, outcomes)
        for name in sorted(data.names):
            _check_history(data, positions, steps, groups, outcomes, name)
        if repeats.evidence > CLEAR_EVIDENCE:
            group = steps.take((groups == repeats.by_group.argmax()) & is_common(groups, outcomes))
            shown = [label_sets[number] for number in np.unique(set_of_row[group.rows])]
            moving = frozenset.union(*shown) - frozenset.intersection(*shown)
            is_blocked = (group.targets == group.sources).any() and (group.targets != group.sources).any()
            if moving and not is_blocked:
                target = next(cell for cell, row in zip(group.targets, group.rows) if moving & data.labels_at(row))
                _refuse_moving_label(data, min(moving), _in_words(positions, target))
            _refuse_changing_map(data, _in_words(positions, group.sources[0]))


def _check_history(
    data: Episodes, positions: Positions, steps: Transitions, groups: Array, outcomes: Array, name: str
) -> None:
    """Raise if whether a label has held earlier in the episode is all that the model lacks."""
    has_held = data.after_first(data.has_any([name]))[steps.rows]
    finding = dependence_on(has_held, groups, outcomes)
    if finding.evidence <= 2 * CLEAR_EVIDENCE:  # there are many labels to try
        return
    if repetition(steps.episodes, number_rows(groups, has_held), outcomes).evidence < 1:
        where = _in_words(positions, steps.sources[np.argmax(groups == finding.by_group.argmax())])
        raise NoGuidanceError(
            f"{data.source}: the state does not predict the outcomes. What a move from {where} does depends on "
            f"whether {name!r} has held earlier in the episode, and neither the observation nor the task's state "
            f"tells that. Show it in the observation, name it in the task, or {BY_MACHINE}"
        )


def check_walls(data: Episodes, positions: Positions, steps: Transitions, barred: Array) -> None:
    """Raise if more cells are sometimes `barred` than hidden things can account for."""
    if len(barred) > max(4, MAX_BLOCKABLE_SHARE * len(positions.cells)):
        groups = number_rows(steps.sources, steps.actions)
        if repetition(steps.episodes, groups, steps.targets).evidence > CLEAR_EVIDENCE:
            _refuse_changing_map(data, f"beside {_in_words(positions, barred[0])}")


def check_places(data: Episodes, positions: Positions, steps: Transitions, places: Sequence[str]) -> None:
    """Raise if a cell lies in one place in some episodes, and in another in others."""
    finding = repetition(steps.episodes, number_rows(steps.targets), label_sets_of(data, places)[1][steps.rows])
    if finding.evidence > CLEAR_EVIDENCE:
        where = _in_words(positions, np.unique(steps.targets)[finding.by_group.argmax()])
        raise NoGuidanceError(
            f"{data.source}: the places move between episodes, as at {where}, so there is no one map of them. "
            f"List only labels that stay where they are as `places`, or {BY_MACHINE}"
        )


def check_entries(data: Episodes, located: Located) -> None:
    """Raise if a continuous position has so many entries that its cells would be far wider than any wall."""
    is_mapped = np.isfinite(located.positions.cell_size) & (located.coordinates % 1 != 0).any(axis=0)
    if is_mapped.sum() > MAX_CONTINUOUS_ENTRIES:
        raise NoGuidanceError(
            f"{data.source}: a position of {is_mapped.sum()} continuous entries has too many cells to map. Name a "
            f"position of at most {MAX_CONTINUOUS_ENTRIES}, or {BY_MACHINE}"
        )


def check_zones(data: Episodes, located: Located, steps: Transitions, task_states: Array, name: str) -> None:
    """For a continuous position: raise if episodes pass the middle of a label's zone in vain, and find it elsewhere.

    :param data: The log.
    :param located: Where each of its rows is.
    :param steps: Its transitions.
    :param task_states: For each, the task's state beforehand.
    :param name: The label.
    """
    holds = data.has_any([name])[steps.rows]
    if not holds.any():
        return
    points = located.coordinates[steps.rows] / located.positions.cell_size
    zone_of = _zones(located.positions.cells, np.unique(steps.targets[holds]))[steps.targets]
    searches = set()
    for zone in np.unique(zone_of[holds]):
        found = holds & (zone_of == zone)
        # Each episode is judged by a zone that only other episodes showed.
        is_central = np.linalg.norm(points - points[found].mean(axis=0), axis=1) < 0.5
        in_vain = is_central & np.isin(task_states, task_states[found])
        in_vain &= ~np.isin(steps.episodes, steps.episodes[found]) & np.isin(steps.episodes, steps.episodes[holds])
        searches |= set(steps.episodes[in_vain].tolist())
        if len(searches) >= max(LEAST_SEARCHES, SEARCHED_SHARE * len(np.unique(steps.episodes[holds]))):
            _refuse_moving_label(data, name, _in_words(located.positions, steps.targets[found][0]))


def _zones(cells: Array, marked: Array) -> Array:
    """A number for each cell, which is the same for marked cells that are joined by marked neighbours."""
    are_near = np.abs(cells[marked, None] - cells[marked]).max(axis=2) <= 2
    zone_of = np.full(len(cells), -1)
    zone_of[marked] = csgraph.connected_components(sparse.csr_array(are_near))[1]
    return zone_of


def _in_words(positions: Positions, cell: int) -> str:
    sizes = np.array(positions.cell_size)
    corner = (positions.cells[cell, : len(sizes)] * np.nan_to_num(sizes, posinf=0))[np.isfinite(sizes)]
    return f"({', '.join(f'{value:.3g}' if positions.is_binned else f'{value:.0f}' for value in corner)})"


def _refuse_moving_label(data: Episodes, name: str, where: str) -> NoReturn:
    raise NoGuidanceError(
        f"{data.source}: {name!r} seems to depend on something hidden, or to move. At {where} it holds in some "
        f"episodes and not in others. Name it among a thing's `steps` in a problem, or {BY_MACHINE}"
    )


def _refuse_changing_map(data: Episodes, where: str) -> NoReturn:
    raise NoGuidanceError(
        f"{data.source}: the map changes between episodes. A move from {where} keeps to one outcome within an "
        f"episode and has another in others, so no one map holds. Show what changes in the observation; or, if "
        f"something hidden causes it, name that among a thing's `steps` in a problem; or {BY_MACHINE}"
    )
