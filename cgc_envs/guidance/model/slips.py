"""Telling slips from what an action is meant to do.

Each action has an *effect* on each cell, which is nearly always one outcome. A chosen action slips into another, or
into doing nothing, at rates that all cells share. So a cliff's edge is known to be dangerous as soon as one action has
led over it, even if twenty walks along it went well.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc

from cgc_envs.arrays import Array

ROUNDS = 20
FIRST_SLIP = 0.2
LEAST_SHARE = 1e-3
BY_CHANCE = 1e-4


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
    for round_number in range(2 * ROUNDS):
        chances = np.column_stack([chances, is_idle])
        surprises = counts / np.maximum(chances @ rates.T, 1e-300)
        effects = (chances * (surprises @ rates))[:, :-1]
        if round_number == ROUNDS:
            effects *= _is_main(effects, cells) | _is_beyond_slips(counts, cells, chances, rates)
        slips = rates * (surprises.T @ chances) + 1e-9 * exact  # how often each action had each effect
        rates = slips / slips.sum(axis=1, keepdims=True)
        chances = _shares(effects, cells) * effects / (effects + 0.5)  # the prior takes about half a count from each
    return Slips(effects * (_shares(effects, cells) >= LEAST_SHARE), _shared_rates(slips))


def _shared_rates(slips: Array) -> Array:
    """The rates of these counts. The slips that occur get one rate, unless the log clearly says that they differ."""
    tries = slips.sum(axis=1, keepdims=True)
    occurs = (slips >= LEAST_SHARE * tries) & ~np.eye(*slips.shape, dtype=np.bool_)
    rates = occurs * slips / tries
    if occurs.any():
        shared = occurs * slips[occurs].sum() / (occurs * tries).sum()
        expected = (shared * tries)[occurs]
        if chdtrc(max(occurs.sum() - 1, 1), ((slips[occurs] - expected) ** 2 / expected).sum()) > BY_CHANCE:
            rates = shared
    return np.asarray(rates + np.eye(*slips.shape) * np.maximum(1 - rates.sum(axis=1, keepdims=True), 0))


def _is_main(effects: Array, cells: Array) -> Array:
    most = np.zeros((cells.max() + 1, effects.shape[1]))
    np.maximum.at(most, cells, effects)
    return np.asarray(effects >= 0.9 * most[cells])


def _is_beyond_slips(counts: Array, cells: Array, chances: Array, rates: Array) -> Array:
    """Marks the outcomes that followed an action more often than slips into other actions can explain."""
    by_slips = chances @ (rates * (1 - np.eye(*rates.shape))).T
    tries = totals_by_cell(counts, cells).astype(np.int64)
    return np.asarray(bdtrc(counts - 1, tries, np.minimum(by_slips, 1)) < BY_CHANCE)


def _shares(values: Array, cells: Array) -> Array:
    return np.asarray(values / np.maximum(totals_by_cell(values, cells), 1e-300))


def outcome_chances(slips: Slips, cells: Array, is_idle: Array) -> Array:
    """(outcomes, actions): the chance of each outcome when an action is chosen, or 0 if that was never tried."""
    chances = _shares(slips.effects, cells)
    is_known = totals_by_cell(chances, cells) > 0
    return _shares(np.column_stack([chances, is_idle]) @ slips.rates.T * is_known, cells)
