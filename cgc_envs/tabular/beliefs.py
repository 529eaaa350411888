"""The beliefs that an agent can reach, as the nodes of a decision process."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from cgc_envs.arrays import Array, Numbering, distinct_rows
from cgc_envs.errors import InputError
from cgc_envs.tabular.decisions import DecisionProcess
from cgc_envs.tabular.tables import FAILURE, SUCCESS, Tables

MAX_BELIEFS = 500_000
_PRECISION = 1e11
"""Beliefs whose probabilities agree to one part in this many count as one."""


class _Beliefs:
    """Numbers the distributions over states as they turn up."""

    def __init__(self, n_states: int) -> None:
        self._numbers: Numbering[int] = Numbering()
        self._salts = np.random.default_rng(0).integers(2**64, size=n_states, dtype=np.uint64)

    def number(self, weights: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
        """The belief that each row is proportional to, and the beliefs among them that are new."""
        beliefs = weights.copy()
        beliefs.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        # A belief is known by a 64-bit hash. Among the most that we allow, two share one with a chance of 1e-8.
        mixed = (np.rint(beliefs.data * _PRECISION).astype(np.uint64) + 1) * self._salts[beliefs.indices]
        hashes = np.add.reduceat(mixed ^ (mixed >> 32), beliefs.indptr[:-1])
        distinct, rows, index = np.unique(hashes, return_index=True, return_inverse=True)
        known = len(self._numbers)
        numbers = np.array([self._numbers[key] for key in distinct.tolist()], int)
        _check_size(len(self._numbers))
        return numbers[index], beliefs[rows[numbers >= known]]


class _Step(NamedTuple):
    """What each action does to some beliefs. Choice number `belief * n_actions + action` is one row."""

    rewards: Array
    successes: Array
    failures: Array
    arrivals: sparse.csr_array
    """A row for each thing that can be seen after a choice: the chance of seeing it and being in each state."""
    choices: Array
    """The choice that each row of `arrivals` follows."""


def over_beliefs(tables: Tables, seen_as: Array) -> DecisionProcess:
    """The decisions of an agent that sees `seen_as[state]` and its rewards, and remembers them all."""
    _check_size(_count_reachable(tables))
    beliefs, chances = _Beliefs(tables.n_states), tables.chances
    states, weights = tables.start_states[tables.start_chances > 0], tables.start_chances[tables.start_chances > 0]
    _, first_sight = np.unique(seen_as[states], return_inverse=True)
    at_start = sparse.csr_array((weights, (first_sight, states)), shape=(first_sight.max() + 1, tables.n_states))
    starts, frontier = beliefs.number(at_start)
    moves, steps = [], []
    while frontier.shape[0]:
        step = _step(tables, chances, seen_as, frontier)
        targets, frontier = beliefs.number(step.arrivals)
        shape = (len(step.rewards), MAX_BELIEFS)
        moves.append(sparse.csr_array((step.arrivals.sum(axis=1), (step.choices, targets)), shape=shape))
        steps.append((step.rewards, step.successes, step.failures))
    rewards, successes, failures = np.hstack(steps)
    n_beliefs = len(rewards) // tables.n_actions
    start_chances = np.bincount(starts, at_start.sum(axis=1), n_beliefs)
    return DecisionProcess(start_chances, sparse.vstack(moves)[:, :n_beliefs], rewards, successes, failures)


def _step(tables: Tables, chances: Array, seen_as: Array, beliefs: sparse.csr_array) -> _Step:
    n_actions, n_choices = tables.n_actions, beliefs.shape[0] * tables.n_actions
    # From here on, the arrays have an entry for each belief, state, chosen action, real action and outcome.
    chosen, real = np.nonzero(tables.slip_matrix)
    held = beliefs.tocoo()
    rows = (held.col[:, None] * n_actions + real).ravel()
    counts = tables.first[rows + 1] - tables.first[rows]
    outcomes = np.repeat(tables.first[rows] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    choices = np.repeat(held.row[:, None] * n_actions + chosen, counts)
    weights = np.repeat(held.data[:, None] * tables.slip_matrix[chosen, real], counts) * chances[outcomes]
    rewards, endings = tables.rewards[outcomes], tables.endings[outcomes]

    goes_on = (endings == 0) & (weights > 0)
    next_states = tables.next_states[outcomes[goes_on]]
    reward_numbers = np.unique(rewards).searchsorted(rewards[goes_on])
    sights, sight_of = distinct_rows(np.column_stack([choices[goes_on], seen_as[next_states], reward_numbers]))
    return _Step(
        rewards=np.bincount(choices, weights * rewards, n_choices),
        successes=np.bincount(choices, weights * (endings == SUCCESS), n_choices),
        failures=np.bincount(choices, weights * (endings == FAILURE), n_choices),
        arrivals=sparse.csr_array((weights[goes_on], (sight_of, next_states)), shape=(len(sights), tables.n_states)),
        choices=sights[:, 0],
    )


def _count_reachable(tables: Tables) -> int:
    """How many states an agent can reach. With full information, each is a belief."""
    starts = tables.start_states[tables.start_chances > 0]
    # A further node leads to all the starts.
    targets = np.append(tables.next_states, starts.astype(np.int32))
    first = np.append(tables.first[:: tables.n_actions], np.int32(len(targets)))
    graph = sparse.csr_array((np.ones(len(targets)), targets, first), shape=(tables.n_states + 1,) * 2)
    return len(breadth_first_order(graph, tables.n_states, return_predecessors=False)) - 1


def _check_size(n_beliefs: int) -> None:
    if n_beliefs > MAX_BELIEFS:
        raise InputError(f"too large to solve exactly: more than {MAX_BELIEFS:,} beliefs")
