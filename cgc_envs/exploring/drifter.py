"""Exploring where most moves slip, so that a route by the usual outcomes is seldom kept to."""

import random
from collections import Counter

import numpy as np
from scipy import sparse

from cgc_envs.exploring.mapper import Arrival

DISCOUNT = 0.99
SWEEPS = 20
"""Of value iteration, each time that it plans again. It starts from the last values."""
STEPS_BETWEEN_PLANS = 25
TRIES_WANTED = 50


class Drifter:
    """Acts on a bonus for little-tried moves, which is backed up through the counts. It is used as a `Mapper` is.

    :param n_actions: Actions and cells are numbered from 0.
    :param rng: Breaks ties.
    """

    def __init__(self, n_actions: int, rng: random.Random) -> None:
        self.quiet_episodes = 0
        """How many in a row have tried no move that had been tried too little."""
        self._n_actions = n_actions
        self._rng = rng
        self._tries: list[int] = []  # by cell × n_actions + action
        self._leads_to: Counter[tuple[int, int]] = Counter()  # by that number and the next cell, but for endings
        self._worths = np.zeros((0, n_actions))
        self._steps_to_plan = 0

    def begin(self, arrival: Arrival) -> None:
        self._arrive(arrival.cell)

    def choose(self) -> int:
        if self._steps_to_plan <= 0 or self._cell >= len(self._worths):
            self._plan()
        self._steps_to_plan -= 1
        worths = self._worths[self._cell]
        return int(self._rng.choice(np.flatnonzero(worths >= worths.max() * (1 - 1e-9)).tolist()))

    def observe(self, action: int, arrival: Arrival) -> None:
        move = self._cell * self._n_actions + action
        self._tries[move] += 1
        if self._tries[move] <= TRIES_WANTED:
            self.quiet_episodes = 0
        if not arrival.terminated:
            self._leads_to[move, arrival.cell] += 1
        self._arrive(arrival.cell)

    def end(self) -> None:
        self.quiet_episodes += 1

    def _arrive(self, cell: int) -> None:
        self._cell = cell
        self._tries += [0] * ((cell + 1) * self._n_actions - len(self._tries))

    def _plan(self) -> None:
        tries = np.array(self._tries)
        n_cells = len(tries) // self._n_actions
        moves, targets = np.array(list(self._leads_to), np.int64).reshape(-1, 2).T
        shares = np.array(list(self._leads_to.values())) / tries[moves]
        chances = sparse.csr_array((shares, (moves, targets)), (len(tries), n_cells))
        bonuses = 1 / (1 + tries) ** 2
        values = np.zeros(n_cells)
        values[: len(self._worths)] = self._worths.max(axis=1)
        for _ in range(SWEEPS):
            self._worths = (bonuses + DISCOUNT * (chances @ values)).reshape(n_cells, -1)
            values = self._worths.max(axis=1)
        self._steps_to_plan = STEPS_BETWEEN_PLANS
