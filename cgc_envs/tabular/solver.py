"""Exact reference values, by value iteration over the beliefs that an agent can reach."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.mdp import DecisionProcess
from cgc_envs.tabular.product import cross_product
from cgc_envs.tabular.tables import FAILURE, SUCCESS, Tables

MAX_BELIEFS = 500_000
COUNTER_TOLERANCE = 1e-6
_BELIEF_PRECISION = 1e11


@dataclass(frozen=True)
class Solution:
    """Expected values with no step limit. Each is None where no policy is sure to succeed."""

    best_steps: float | None
    """For an agent that sees only its observations and remembers them all."""
    full_information_steps: float | None
    """For an agent that also sees the hidden state."""
    best_return: float | None
    """The undiscounted return of the policy that takes `best_steps`."""


def solve_tables(tables: Tables, task: RewardMachine | None = None) -> Solution:
    """With a counting `task`, the bound on its counters doubles until the answer stops changing."""
    if task is None:
        return _solve(tables)
    bound = 16 + max(map(abs, task.definition.counters.values()), default=0)
    solution = _solve(cross_product(tables, task, bound))
    while task.counters:
        bound *= 2
        earlier, solution = solution, _solve(cross_product(tables, task, bound))
        if abs((solution.best_steps or 0) - (earlier.best_steps or 0)) < COUNTER_TOLERANCE:
            break
    return solution


def _solve(tables: Tables) -> Solution:
    if not (tables.endings == SUCCESS).any():
        return Solution(None, None, None)
    informed, _ = _best_over_beliefs(tables, list(range(tables.n_states)))
    if informed is None:
        return Solution(None, None, None)
    steps, total = _best_over_beliefs(tables, tables.observation_of.tolist())
    return Solution(steps, informed, total)


class _Beliefs:
    """Numbers the distributions over states as they turn up."""

    def __init__(self) -> None:
        self.found: list[dict[int, float]] = []
        self._numbers: dict[object, int] = {}

    def number(self, weights: dict[int, float]) -> tuple[int, float]:
        """The belief that these weights are proportional to, and their total."""
        total = sum(weights.values())
        if len(weights) == 1:
            key: object = next(iter(weights))
        else:
            key = frozenset((state, round(w / total * _BELIEF_PRECISION)) for state, w in weights.items())
        number = self._numbers.setdefault(key, len(self.found))
        if number == len(self.found):
            if number >= MAX_BELIEFS:
                raise InputError(f"too large to solve exactly: more than {MAX_BELIEFS:,} beliefs")
            self.found.append({state: weight / total for state, weight in weights.items()})
        return number, total


def _best_over_beliefs(tables: Tables, seen_as: list[int]) -> tuple[float | None, float | None]:
    """The fewest expected steps, and that policy's return, for an agent that sees `seen_as[state]`."""
    first, chances, n_actions = tables.first, tables.chances, tables.n_actions
    columns = (chances, tables.next_states, tables.rewards, tables.endings)
    outcomes = Memo[int, list[tuple[float, int, float, int]]](
        lambda choice: list(zip(*(column[first[choice] : first[choice + 1]].tolist() for column in columns)))
    )
    mixtures = [[(real, p) for real, p in enumerate(row) if p] for row in tables.slip_matrix.tolist()]
    beliefs = _Beliefs()
    groups: dict[object, dict[int, float]] = {}
    for state, chance in zip(tables.starts.values(), tables.start_chances.tolist()):
        if chance:
            groups.setdefault(seen_as[state], {})[state] = chance
    starts = [beliefs.number(group) for group in groups.values()]

    process, paid = DecisionProcess(), []
    for node, belief in enumerate(beliefs.found):
        for mixture in mixtures:
            groups, cost, expected = {}, 1.0, 0.0
            for state, weight in belief.items():
                for action, share in mixture:
                    for chance, target, reward, ending in outcomes[state * n_actions + action]:
                        chance *= weight * share
                        expected += chance * reward
                        if ending == FAILURE:
                            cost = math.inf
                        elif not ending:
                            group = groups.setdefault((seen_as[target], reward), {})
                            group[target] = group.get(target, 0.0) + chance
            successors: dict[int, float] = {}
            for number, chance in map(beliefs.number, groups.values()):
                successors[number] = successors.get(number, 0.0) + chance
            process.add_choice(node, cost, successors)
            paid.append(expected)

    steps, best = process.solve(len(beliefs.found))
    if any(best[number] < 0 for number, _ in starts):
        return None, None
    sure = np.flatnonzero(best >= 0)
    chain = process.transitions(len(steps))[best[sure]][:, sure]
    returns = np.zeros(len(steps))
    returns[sure] = spsolve((sparse.eye_array(len(sure)) - chain).tocsc(), np.array(paid)[best[sure]])
    return (
        float(sum(chance * steps[number] for number, chance in starts)),
        float(sum(chance * returns[number] for number, chance in starts)),
    )
