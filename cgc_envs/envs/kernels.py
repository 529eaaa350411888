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


@inlined
def find_fault(elapsed: Array, autoreset: bool, actions: Array, n_actions: int) -> int:
    """Why a batch cannot take this step, or 0."""
    for steps in elapsed:
        if steps == OVER and not autoreset:
            return NEEDS_RESET
    for action in actions:
        if not 0 <= action < n_actions:
            return BAD_ACTION
    return 0


@compiled
def reset_batch(
    start_states: Array, start_cumulative: Array, states: Array, elapsed: Array, counters: Array, mask: Array
) -> None:
    """Begin an episode in each of the masked rows."""
    for row in range(len(states)):
        if mask[row]:
            states[row], elapsed[row] = draw_start(start_states, start_cumulative, next_uniform(counters, row)), 0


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
    n_actions: int,
    slip: float,
    step_limit: int,
    autoreset: bool,
    start_states: Array,
    start_cumulative: Array,
    states: Array,
    elapsed: Array,
    counters: Array,
    actions: Array,
    out_numbers: Array,
    out_rewards: Array,
    out_flags: Array,
) -> int:
    """Step each row, or reset it if its episode is over. A non-zero result means that nothing moved.

    `out_numbers` has rows for the observation, the labels and the outcome, and `out_flags` for terminated, truncated,
    success and stepped. They are passed together since each argument adds to the cost of a call.
    """
    fault = find_fault(elapsed, autoreset, actions, n_actions)
    if fault:
        return fault
    seen, out_labels, outcomes = out_numbers[0], out_numbers[1], out_numbers[2]
    terminated, truncated, success, stepped = out_flags[0], out_flags[1], out_flags[2], out_flags[3]
    for row in range(len(states)):
        uniform = next_uniform(counters, row)
        if elapsed[row] == OVER:
            state = draw_start(start_states, start_cumulative, uniform)
            elapsed[row], out_labels[row], outcomes[row] = 0, resting_labels[observation_of[state]], -1
        else:
            # An unsigned index spares numba's test for one that counts from the end.
            outcome = np.uint64(draw_outcome(first, cumulative, n_actions, slip, states[row], actions[row], uniform))
            state, out_labels[row], out_rewards[row] = next_states[outcome], labels[outcome], rewards[outcome]
            outcomes[row], stepped[row] = outcome, True
            elapsed[row] += 1
            if endings[outcome] or elapsed[row] == step_limit:
                terminated[row], truncated[row] = endings[outcome] > 0, elapsed[row] == step_limit
                success[row], elapsed[row] = endings[outcome] == SUCCESS, OVER
        states[row], seen[row] = state, observation_of[np.uint64(state)]
    return 0
