"""Value iteration over a product."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cgc_envs.arrays import Array
from cgc_envs.guidance.planning.product import Product, best_of_each
from cgc_envs.jit import compiled

MAX_SWEEPS = 3000
PRECISION = 1e-4
"""Sweeping stops when no value changes by this share of what a wasted step costs."""


class Objective(NamedTuple):
    """What a plan is for. Each array has an entry for each outcome of the product."""

    rewards: Array
    """Over and above what an idle step pays, so that idling for ever is worth 0."""
    stops: Array
    """Whether nothing after it counts."""
    discount: float


class Solution(NamedTuple):
    values: Array
    """By node."""
    worths: Array
    """By choice: its action value."""
    policy: Array
    """The best choice of each node that has a positive value."""


@compiled
def _sweep(
    order: Array, first_choice: Array, first_outcome: Array, targets: Array, weights: Array, gains: Array, change: float
) -> Array:
    """Solve value = max over choices of (gain + Σ weight × next value), node by node in `order` and then backwards."""
    values = np.zeros(len(first_choice) - 1)
    for sweep in range(MAX_SWEEPS):
        is_settled = True
        for position in range(len(order)):
            node = order[len(order) - 1 - position if sweep % 4 == 3 else position]
            best = -np.inf
            for choice in range(first_choice[node], first_choice[node + 1]):
                total = gains[choice]
                leaving = 1.0
                for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                    if targets[outcome] == node:
                        leaving -= weights[outcome]
                    else:
                        total += weights[outcome] * values[targets[outcome]]
                best = max(best, total / max(leaving, 1e-9))
            is_settled &= abs(best - values[node]) <= change * abs(best)
            values[node] = best
        if is_settled:
            break
    return values


def _solve_for(product: Product, order: Array, weights: Array, gains: Array, change: float) -> Array:
    first_choice = product.sources.searchsorted(np.arange(product.n_nodes + 1))
    first_outcome = product.choices.searchsorted(np.arange(len(product.sources) + 1))
    has_choices = np.diff(first_choice) > 0
    return _sweep(order[has_choices[order]], first_choice, first_outcome, product.targets, weights, gains, change)


def distances_to(product: Product, is_goal: Array, stops: Array, extra: Array | float = 0.0) -> Array:
    """By node, about how far the nearest goal is, or infinity if there is no way. Unlikely outcomes count as long.

    :param product: Where the ways are.
    :param is_goal: By outcome, as are the other two.
    :param stops: Whether no way goes on from it.
    :param extra: What it adds to the length of a way.
    """
    size = product.n_nodes + 1  # the last node stands for the goal
    counts = is_goal | ~stops
    lengths = (product.durations[product.choices] / product.chances + extra)[counts]
    edges = (np.where(is_goal, size - 1, product.targets) * size + product.sources[product.choices])[counts]
    shortest_first = np.argsort(lengths, kind="stable")
    edges, first = np.unique(edges[shortest_first], return_index=True)  # SciPy would add up an edge's copies
    backwards = sparse.csr_array((lengths[shortest_first[first]], np.divmod(edges, size)), (size, size))
    return np.asarray(csgraph.dijkstra(backwards, indices=[size - 1])[0, :-1])


def solve(product: Product, objective: Objective, order: Array, is_barred: Array | bool = False) -> Solution:
    """The best discounted return.

    :param product: What can be done.
    :param objective: What it pays.
    :param order: All nodes. With the nearest to the rewards first, few sweeps are needed.
    :param is_barred: By choice, whether to leave it out of the policy.
    """
    delays = objective.discount ** (product.durations - 1)
    gains = np.where(is_barred, 0.0, delays * product.mean_by_choice(objective.rewards))
    delays = np.where(is_barred, 0.0, delays)
    weights = objective.discount * delays[product.choices] * product.chances * ~objective.stops
    values = _solve_for(product, order, weights, gains, PRECISION * (1 - objective.discount))
    worths = gains + np.bincount(product.choices, weights * values[product.targets], len(gains))
    policy = best_of_each(worths, product.sources)
    values[product.sources[policy]] = worths[policy]
    return Solution(values, worths, policy[worths[policy] > 0])


def expected_steps(product: Product, solution: Solution, stops: Array, order: Array) -> Array:
    """By node, the steps that the policy takes until it stops."""
    is_chosen = np.zeros(len(product.sources), bool)
    is_chosen[solution.policy] = True
    kept = is_chosen[product.choices]
    only_policy = product._replace(
        sources=product.sources[is_chosen],
        choices=(np.cumsum(is_chosen) - 1)[product.choices[kept]],
        targets=product.targets[kept],
    )
    return _solve_for(only_policy, order, (product.chances * ~stops)[kept], product.durations[is_chosen], 1e-7)


class Forecast(NamedTuple):
    """What is expected of an episode."""

    mean_return: float
    mean_steps: float
    timeout_rate: float


def forecast(product: Product, solution: Solution, starts: Array, step_limit: int, idle_rewards: Array) -> Forecast:
    """The policy's undiscounted results. Where nothing more is to be earned, the agent is taken to idle.

    :param product: What can be done.
    :param solution: The policy.
    :param starts: By node, the chance that an episode begins there.
    :param step_limit: When an episode is cut off.
    :param idle_rewards: By node, what an idle step pays.
    """
    chosen_at = product.sources[solution.policy]
    kept = np.isin(product.choices, solution.policy) & ~product.is_over
    idle = np.setdiff1d(np.arange(product.n_nodes), chosen_at)
    edges = np.append(product.targets[kept], idle), np.append(product.sources[product.choices[kept]], idle)
    forward = sparse.csr_array((np.append(product.chances[kept], np.ones(len(idle))), edges), (product.n_nodes,) * 2)
    durations = np.ones(product.n_nodes)
    durations[chosen_at] = product.durations[solution.policy]
    rewards = idle_rewards * durations
    rewards[chosen_at] += product.mean_by_choice(product.rewards)[solution.policy] - idle_rewards[chosen_at]
    chances = starts
    total = steps = clock = 0.0
    while clock < step_limit and chances[chosen_at].sum() > 1e-6:
        total += float(chances @ rewards)
        steps += float(chances @ durations)
        clock += chances @ durations / chances.sum()
        chances = forward @ chances
    left = max(step_limit - clock, 0.0)
    return Forecast(
        total + left * float(chances @ idle_rewards), steps + left * chances.sum(), chances[chosen_at].sum()
    )
