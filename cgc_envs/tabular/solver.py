"""Exact reference values, from the beliefs that an agent can reach."""

from dataclasses import astuple, dataclass

import numpy as np

from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.beliefs import over_beliefs
from cgc_envs.tabular.product import cross_product
from cgc_envs.tabular.tables import Tables

COUNTER_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Solution:
    """Expected values, for an agent that sees only its observations and remembers them all.

    The first three have no step limit, and are None where no policy is sure to succeed.
    """

    best_steps: float | None
    """The fewest steps to success."""
    full_information_steps: float | None
    """The same for an agent that also sees the hidden state."""
    best_return: float | None
    """The undiscounted return of the policy that takes `best_steps`."""
    max_success_rate: float
    """The highest chance of success within the step limit."""
    max_return: float
    """The highest undiscounted return within the step limit."""


def solve_tables(tables: Tables, task: RewardMachine | None, step_limit: int) -> Solution:
    """With a counting `task`, the bound on its counters doubles until the answer stops changing."""
    if task is None:
        return _solve(tables, step_limit)
    bound = 16 + max(map(abs, task.definition.counters.values()), default=0)
    solution = _solve(cross_product(tables, task, bound), step_limit)
    while task.counters:
        bound *= 2
        earlier, solution = solution, _solve(cross_product(tables, task, bound), step_limit)
        changes = (abs((new or 0) - (old or 0)) for new, old in zip(astuple(solution), astuple(earlier)))
        if max(changes) < COUNTER_TOLERANCE:
            break
    return solution


def _solve(tables: Tables, step_limit: int) -> Solution:
    process = over_beliefs(tables, tables.observation_of)
    informed = over_beliefs(tables, np.arange(tables.n_states))
    best = process.quickest()
    success_rate = process.best_total(process.successes, step_limit)
    pays_only_for_success = np.array_equal(process.rewards, process.successes)
    return Solution(
        best_steps=best.steps,
        full_information_steps=informed.quickest().steps,
        best_return=best.total_reward,
        max_success_rate=success_rate,
        max_return=success_rate if pays_only_for_success else process.best_total(process.rewards, step_limit),
    )
