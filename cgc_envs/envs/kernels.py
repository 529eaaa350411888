"""The compiled step of the vector environment."""

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.streams import INCREMENT, uniform_at
from cgc_envs.jit import compiled, inlined
from cgc_envs.tabular import tables

draw_outcome = inlined(tables.draw_outcome)
_uniform_at = inlined(uniform_at)
SUCCESS = tables.SUCCESS
BAD_ACTION, NEEDS_RESET = 1, 2
OVER = -1


@inlined
def next_uniform(counters: Array, row: int = 0) -> float:
    """`Stream.draw` for the stream whose counter is in that row."""
    counters[row] += INCREMENT
    return float(_uniform_at(counters[row]))


@inlined
def draw_start(start_states: Array, start_cumulative: Array, uniform: float) -> int:
    choice = 0
    while start_cumulative[choice] <= uniform:
        choice += 1
    return int(start_states[choice])


@compiled
def step_batch(
    first: Array,
    cumulative: Array,
    next_states: Array,
    labels: Array,
    rewards: Array,
    endings: Array,
    observation_of: Array,
    resting_labels: Array,
    start_states: Array,
    start_cumulative: Array,
    n_actions: int,
    slip: float,
    step_limit: int,
    autoreset: bool,
    states: Array,
    elapsed: Array,
    counters: Array,
    actions: Array,
    out_observations: Array,
    out_labels: Array,
    out_rewards: Array,
    out_flags: Array,
) -> int:
    """`out_flags` has rows for terminated, truncated and success. A non-zero result means that nothing moved."""
    for row in range(len(states)):
        if elapsed[row] == OVER and not autoreset:
            return NEEDS_RESET
        if not 0 <= actions[row] < n_actions:
            return BAD_ACTION
    for row in range(len(states)):
        uniform = next_uniform(counters, row)
        if elapsed[row] == OVER:
            state = draw_start(start_states, start_cumulative, uniform)
            elapsed[row], out_labels[row] = 0, resting_labels[observation_of[state]]
        else:
            outcome = draw_outcome(first, cumulative, n_actions, slip, states[row], actions[row], uniform)
            state, out_labels[row], out_rewards[row] = next_states[outcome], labels[outcome], rewards[outcome]
            elapsed[row] += 1
            if endings[outcome] or elapsed[row] == step_limit:
                out_flags[0, row], out_flags[1, row] = endings[outcome] > 0, elapsed[row] == step_limit
                out_flags[2, row], elapsed[row] = endings[outcome] == SUCCESS, OVER
        states[row], out_observations[row] = state, observation_of[state]
    return 0
