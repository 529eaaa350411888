"""The best that can be done in a finite decision process."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve

from cgc_envs.arrays import Array

TOLERANCE = 1e-11
SWEEPS_BETWEEN_EVALUATIONS = 100


class Quickest(NamedTuple):
    """The expected steps and return of the policy that is sure to succeed soonest, or None if no policy is sure."""

    steps: float | None
    total_reward: float | None


@dataclass(frozen=True)
class DecisionProcess:
    """Choice number `node * n_actions + action` is a row of `moves`, and an entry of each array after it."""

    start_chances: Array
    moves: sparse.csr_array
    """The chance that the episode goes on in each node."""
    rewards: Array
    successes: Array
    failures: Array

    @property
    def n_nodes(self) -> int:
        return len(self.start_chances)

    def best_total(self, gains: Array, n_steps: int) -> float:
        """The greatest expected sum of the choices' `gains` within `n_steps`, by backward induction."""
        values = np.zeros(self.n_nodes)
        for _ in range(n_steps):
            earlier, values = values, self._best_by_node(gains + self.moves @ values)
            if _settled(earlier, values):
                break
        return self._at_start(values)

    def quickest(self) -> Quickest:
        """By policy iteration. Sweeps of value iteration between the exact evaluations make those few."""
        usable, policy = self._sure_policy()
        sure = policy >= 0
        if self.start_chances[~sure].any():
            return Quickest(None, None)
        gains = np.where(usable, -1.0, -np.inf)
        while True:
            steps, total_reward = self._evaluate(policy, sure)
            values = -steps
            for _ in range(SWEEPS_BETWEEN_EVALUATIONS):
                totals = gains + self.moves @ values
                earlier, values = values, np.where(sure, self._best_by_node(totals), 0.0)
                if _settled(earlier, values):
                    break
            if _settled(-steps, values):
                return Quickest(self._at_start(steps), self._at_start(total_reward))
            policy = self._choices(totals)

    def _at_start(self, values: Array) -> float:
        return float(f"{self.start_chances @ values:.12g}")  # further digits are rounding errors

    def _evaluate(self, policy: Array, sure: Array) -> Array:
        """The policy's expected steps and return from each node, in two rows."""
        chosen = policy[sure]
        system = sparse.eye_array(len(chosen)) - self.moves[chosen][:, sure]
        sums = np.zeros((self.n_nodes, 2))
        sums[sure] = spsolve(system.tocsc(), np.column_stack([np.ones(len(chosen)), self.rewards[chosen]]))
        return sums.T

    def _sure_policy(self) -> tuple[Array, Array]:
        """The choices that keep success certain, and one at each node that achieves it, or -1 if there is none."""
        usable = self.failures == 0
        while True:
            distances = self._distances_to_success(usable)
            hopeless = np.isinf(self._best_by_node(-distances))
            safe = np.isfinite(distances) & (self.moves @ hopeless == 0)
            if np.array_equal(safe, usable):
                return usable, np.where(hopeless, -1, self._choices(-distances))
            usable = safe

    def _distances_to_success(self, usable: Array) -> Array:
        """For each choice, the shortest way to success by usable choices. A move of chance p is 1 / p long."""
        n_choices = len(usable)
        choices = np.flatnonzero(usable)
        owners = choices // (n_choices // self.n_nodes)
        choosing = sparse.csr_array((np.ones(len(choices)), (owners, choices)), shape=(self.n_nodes, n_choices))
        # The graph's vertices are the choices and then the nodes. It is searched backwards from the successes.
        graph = sparse.block_array([[None, self.moves.power(-1)], [choosing, None]])
        distances = dijkstra(graph.T, indices=np.flatnonzero(usable & (self.successes > 0)), min_only=True)
        return np.where(usable, distances[:n_choices], np.inf)

    def _best_by_node(self, totals: Array) -> Array:
        by_action = totals.reshape(self.n_nodes, -1).T
        return np.asarray(reduce(np.maximum, by_action))  # several times faster than max(axis=1) over a few columns

    def _choices(self, totals: Array) -> Array:
        """The choice with the greatest total at each node."""
        by_node = totals.reshape(self.n_nodes, -1)
        return np.asarray(np.arange(self.n_nodes) * by_node.shape[1] + by_node.argmax(axis=1))


def _settled(earlier: Array, values: Array) -> bool:
    return bool(np.abs(values - earlier).max() <= TOLERANCE * np.abs(values).max())
