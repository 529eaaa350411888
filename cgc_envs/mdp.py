"""Least expected cost in a finite decision process. The solver and the planner both use it."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array

TOLERANCE = 1e-10


@dataclass
class DecisionProcess:
    """Built choice by choice, in order of node. Probability that leads nowhere has reached the goal."""

    owners: list[int] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    _first: list[int] = field(default_factory=lambda: [0])
    _targets: list[int] = field(default_factory=list)
    _chances: list[float] = field(default_factory=list)

    def add_choice(self, node: int, cost: float, chances: dict[int, float]) -> None:
        self.owners.append(node)
        self.costs.append(cost)
        self._targets.extend(chances)
        self._chances.extend(chances.values())
        self._first.append(len(self._targets))

    def transitions(self, n_nodes: int) -> sparse.csr_array:
        parts = np.array(self._chances), np.array(self._targets, int), np.array(self._first)
        return sparse.csr_array(parts, shape=(len(self.owners), n_nodes))

    def solve(self, n_nodes: int) -> tuple[Array, Array]:
        """Each node's least expected cost and its best choice; infinity and -1 where the goal is not sure."""
        moves, owners, costs = self.transitions(n_nodes), np.array(self.owners, int), np.array(self.costs)
        usable = np.flatnonzero(_keeps_goal_sure(moves, owners, np.isfinite(costs), n_nodes))
        values, best = np.full(n_nodes, np.inf), np.full(n_nodes, -1)
        if not len(usable):
            return values, best
        moves, owners, costs = moves[usable], owners[usable], costs[usable]
        nodes, first = np.unique(owners, return_index=True)
        estimate = np.zeros(n_nodes)
        while True:
            totals = costs + moves @ estimate
            least = np.minimum.reduceat(totals, first)
            change = np.abs(least - estimate[nodes]).max()
            estimate[nodes] = least
            if change <= TOLERANCE * (1 + least.max()):
                break
        values[nodes] = least
        optimal = np.flatnonzero(totals <= estimate[owners] + 1e-7)[::-1]
        best[owners[optimal]] = usable[optimal]  # the last write wins, so the first of equal choices
        return values, best


def _keeps_goal_sure(moves: sparse.csr_array, owners: Array, usable: Array, n_nodes: int) -> Array:
    """The choices after which some policy still reaches the goal with probability 1."""
    finishes = moves @ np.ones(n_nodes) < 1 - 1e-9
    while True:
        hopeful = np.zeros(n_nodes, bool)
        frontier = owners[usable & finishes]
        while len(frontier):
            hopeful[frontier] = True
            frontier = owners[usable & ~hopeful[owners] & (moves @ hopeful > 0)]
        safe = usable & (moves @ ~hopeful == 0) & hopeful[owners]
        if np.array_equal(safe, usable):
            return usable
        usable = safe
