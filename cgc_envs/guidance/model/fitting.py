"""Counting a log's transitions into a model's choices and outcomes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.guidance.model.model import ANY_STATE, Choices, Model, Outcomes
from cgc_envs.guidance.model.slips import Slips, fit_slips, outcome_chances, totals_by_cell
from cgc_envs.guidance.model.transitions import NO_ACTION, Transitions, number_rows

LEAST_BLOCKS = 2.5
"""How often a move must have failed, beyond what slips explain, for its target to count as blockable."""
TWO_WAY_SHARE = 0.95
GUESSED_STEPS = 3.0
"""What a move counts as that was only logged the other way, so that logged ways come first."""


class Fit(NamedTuple):
    """The parts of a `Model` that are counted from transitions."""

    choices: Choices
    outcomes: Outcomes
    is_blockable: Array


def _kinds_of(steps: Transitions, *more: Array) -> tuple[Transitions, Array]:
    """One transition, with their mean reward, for each kind of outcome; and each transition's kind."""
    kind_of = number_rows(*more, steps.targets, steps.events)
    examples = np.zeros(kind_of.max() + 1, np.int64)
    examples[kind_of] = np.arange(len(kind_of))
    mean_rewards = np.bincount(kind_of, steps.rewards) / np.bincount(kind_of)
    return steps.take(examples)._replace(rows=examples, rewards=mean_rewards), kind_of


def fit_actions(steps: Transitions, task_states: Array, n_cells: int, opens_blocks: bool) -> Fit:
    """A choice for each action that was tried on each cell.

    :param steps: Transitions with actions.
    :param task_states: For each, `ANY_STATE`, or the state of the task that it stands for.
    :param n_cells: How many cells there are.
    :param opens_blocks: Whether a move that sometimes fails is barred by something hidden, and otherwise works.
    """
    origin_of = number_rows(steps.sources, task_states)
    kinds, kind_of = _kinds_of(steps, origin_of)
    origins = origin_of[kinds.rows]
    n_actions = steps.actions.max() + 1
    counts = np.bincount(kind_of * n_actions + steps.actions, minlength=len(origins) * n_actions)
    counts = counts.reshape(-1, n_actions).astype(float)  # (kinds, actions)
    stays = (kinds.sources == kinds.targets) & ~kinds.ends
    is_idle = _commonest(counts.sum(axis=1) * stays, origins) & stays
    slips = fit_slips(counts, origins, is_idle)
    is_blockable = np.zeros(n_cells, bool)
    if opens_blocks:
        is_blocked = _blocked_moves(slips.effects, origins, stays)
        is_blockable[kinds.targets[is_blocked.any(axis=1)]] = True
        may_open = totals_by_cell(is_blocked, origins) > 0
        slips = Slips(slips.effects * ~(may_open & stays[:, None]), slips.rates)
    chances = outcome_chances(slips, origins, is_idle)
    kind, action = np.nonzero(chances)
    keys, choice_of = distinct_rows(np.column_stack([kinds.sources[kind], action, task_states[kinds.rows[kind]]]))
    choices = Choices(keys[:, 0], keys[:, 1], keys[:, 2], np.ones(len(keys)))
    return Fit(choices, _outcomes(choice_of, chances[kind, action], kinds.take(kind)), is_blockable)


def fit_moves(steps: Transitions, task_states: Array, n_cells: int) -> Fit:
    """For a log without actions: a choice for each move that it shows. The arguments are as above."""
    keys, choice_of = distinct_rows(np.column_stack([steps.sources, steps.targets, task_states]))
    kinds, kind_of = _kinds_of(steps, choice_of)
    chances = np.bincount(kind_of) / np.bincount(choice_of)[choice_of[kinds.rows]]
    choices = Choices.of_moves(keys[:, 0], 1.0)._replace(task_states=keys[:, 2])
    return Fit(choices, _outcomes(choice_of[kinds.rows], chances, kinds), np.zeros(n_cells, bool))


def fit_trips(steps: Transitions, moves: Array, durations: Array, n_cells: int, doubt: float = 0.0) -> Fit:
    """For cells that hold many positions: a choice for each of the `moves`, which may take several steps."""
    outcomes = arrivals(steps, moves, n_cells, doubt)
    return Fit(Choices.of_moves(moves[:, 0], durations), outcomes, np.zeros(n_cells, bool))


def _outcomes(choices: Array, chances: Array, kinds: Transitions) -> Outcomes:
    return Outcomes(choices, chances, kinds.targets, kinds.labels, kinds.ends, kinds.rewards)


def _commonest(counts: Array, owners: Array) -> Array:
    """Marks the entry of each owner that has the highest count."""
    order = np.lexsort((-counts, owners))
    is_commonest = np.zeros(len(counts), bool)
    is_commonest[order[np.diff(owners[order], prepend=-1) != 0]] = True
    return is_commonest


def _blocked_moves(effects: Array, origins: Array, stays: Array) -> Array:
    """(kinds, actions): the moves that an action makes at some times, and fails to make at others."""
    blocks = totals_by_cell(effects * stays[:, None], origins)
    return np.asarray((effects > 0) & ~stays[:, None] & (blocks >= LEAST_BLOCKS))


def arrivals(steps: Transitions, moves: Array, n_cells: int, doubt: float = 0.0) -> Outcomes:
    """The outcomes of moves, where all ways into a cell are taken to be alike.

    :param steps: The transitions that show what happens on each cell.
    :param moves: (moves, 2): the source and the target of each.
    :param n_cells: How many cells there are.
    :param doubt: How many uneventful steps to add on each cell, so that one lucky visit does not outshine many.
    """
    plain = Transitions._make(np.zeros(n_cells, column.dtype) for column in steps)._replace(targets=np.arange(n_cells))
    weights = np.append(np.ones(len(steps.targets)), np.full(n_cells, doubt))
    # On a cell where episodes only began, nothing is known to happen.
    weights[len(steps.targets) :] += np.bincount(steps.targets, minlength=n_cells) == 0
    steps = Transitions._make(map(np.concatenate, zip(steps, plain))).take(weights > 0)
    weights = weights[weights > 0]
    kinds, kind_of = _kinds_of(steps)
    shares = np.bincount(kind_of, weights) / np.bincount(steps.targets, weights)[kinds.targets]
    by_cell = sparse.csr_array((shares, (kinds.targets, np.arange(len(shares)))), (n_cells, len(shares)))
    by_move = by_cell[moves[:, 1]].tocoo()
    return _outcomes(by_move.row, by_move.data, kinds.take(by_move.col))


def reverses(moves: Array, n_cells: int) -> tuple[Array, Array]:
    """Each move the other way, and whether that is among the moves."""
    return moves[:, ::-1], np.isin(moves[:, 1] * n_cells + moves[:, 0], moves[:, 0] * n_cells + moves[:, 1])


def with_guessed_ways_back(model: Model, steps: Transitions) -> Model:
    """A purposeful agent's log shows most moves one way only. Guess the other, unless it shows one-way moves."""
    logged = model.choices.cells[model.choices.task_states == ANY_STATE]
    n_tried = np.bincount(logged, minlength=model.n_cells)
    moves = distinct_rows(np.column_stack([steps.sources, steps.targets])[steps.sources != steps.targets])[0]
    back, is_logged = reverses(moves, model.n_cells)
    is_explored = n_tried[back[:, 0]] == model.n_actions
    if is_logged[is_explored].sum() < TWO_WAY_SHARE * is_explored.sum():
        return model
    # A cell that was never left may end the episode, so it gets no way out.
    guessed = back[~is_logged & ~is_explored & (n_tried[back[:, 0]] > 0)]
    choices = Choices.of_moves(guessed[:, 0], GUESSED_STEPS)
    return model.with_choices(choices, arrivals(steps, guessed, model.n_cells))


def has_actions(steps: Transitions) -> bool:
    return bool(steps.actions[0] != NO_ACTION)
