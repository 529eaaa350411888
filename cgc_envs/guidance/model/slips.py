"""Telling slips from what an action is meant to do.

Each action has an *effect* on each cell, which is nearly always one outcome. A chosen action slips into another, or
into doing nothing, at rates that all cells share. So a cliff's edge is known to be dangerous as soon as one action has
led over it, even if twenty walks along it went well.
"""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array

ROUNDS = 40
FIRST_SLIP = 0.2
LEAST_SLIP = 1e-3
LEAST_COUNT = 0.3
"""Slips explain an outcome so well that less than this is left for an effect."""


class Slips(NamedTuple):
    effects: Array
    """(outcomes, actions): how many logged steps each outcome had as that action's own effect."""
    rates: Array
    """(actions, actions + 1): the chance of each effect, and last of none, when the row's action is chosen."""


def totals_by_cell(values: Array, cells: Array) -> Array:
    """(outcomes, actions): for each outcome, the sum of `values` over all outcomes of its cell."""
    return np.column_stack([np.bincount(cells, column) for column in values.T])[cells]


def fit_slips(counts: Array, cells: Array, is_idle: Array) -> Slips:
    """Fit both by expectation-maximisation, with a prior under which an effect has few outcomes.

    :param counts: (outcomes, actions): how often each outcome followed each chosen action.
    :param cells: The cell from which each outcome was reached.
    :param is_idle: Which outcome of a cell is that of doing nothing.
    """
    n_actions = counts.shape[1]
    exact = np.eye(n_actions, n_actions + 1)
    if totals_by_cell(counts > 0, cells).max() <= 1:
        return Slips(counts, exact)
    rates = (1 - FIRST_SLIP) * exact + FIRST_SLIP / (n_actions + 1)
    chances = _shares(counts**2, cells)  # squares start the commonest outcome far ahead
    for _ in range(ROUNDS):
        chances = np.column_stack([chances, is_idle])
        surprises = counts / np.maximum(chances @ rates.T, 1e-300)
        effects = (chances * (surprises @ rates))[:, :-1]
        rates = rates * (surprises.T @ chances) + 1e-9 * exact
        rates /= rates.sum(axis=1, keepdims=True)
        chances = _shares(effects, cells) * effects / (effects + 0.5)  # the prior takes about half a count from each
    is_main = _shares(effects, cells) > 0.5
    return Slips(effects * ((effects >= LEAST_COUNT) | is_main), rates * (rates >= LEAST_SLIP))


def _shares(values: Array, cells: Array) -> Array:
    return np.asarray(values / np.maximum(totals_by_cell(values, cells), 1e-300))


def outcome_chances(slips: Slips, cells: Array, is_idle: Array) -> Array:
    """(outcomes, actions): the chance of each outcome when an action is chosen, or 0 if that was never tried."""
    chances = _shares(slips.effects, cells)
    is_known = totals_by_cell(chances, cells) > 0
    return _shares(np.column_stack([chances, is_idle]) @ slips.rates.T * is_known, cells)
