"""Water's episodes, compiled: for one world, and for a batch."""

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import OVER, find_fault, next_uniform
from cgc_envs.jit import compiled
from cgc_envs.worlds.water_dynamics import N_BALLS, OBSERVATION_SIZE, THRUSTS, advance, observe, place


@compiled
def begin(bodies: Array, counters: Array, row: int, fixed_start: Array) -> None:
    """Draw a start from the row's stream, or from the counter in `fixed_start` if it holds one."""
    if len(fixed_start):
        counters, row = fixed_start.copy(), 0
    body = 0
    while body <= N_BALLS:
        body += place(
            bodies, body, next_uniform(counters, row), next_uniform(counters, row), next_uniform(counters, row)
        )


@compiled
def step_one(bodies: Array, right: float, up: float, obs: Array) -> int:
    labels = advance(bodies, right, up)
    observe(bodies, obs)
    return labels


@compiled
def observe_batch(bodies: Array) -> Array:
    obs = np.empty((len(bodies), OBSERVATION_SIZE), np.float32)
    for row in range(len(bodies)):
        observe(bodies[row], obs[row])
    return obs


@compiled
def step_batch(
    bodies: Array,
    elapsed: Array,
    counters: Array,
    fixed_start: Array,
    step_limit: int,
    autoreset: bool,
    actions: Array,
    thrusts: Array,
    out_obs: Array,
    out_labels: Array,
    out_flags: Array,
) -> int:
    """Step each row by its action, or by its thrust if there are no `actions`. A row that is over is reset.

    `out_flags` has rows for terminated, truncated and stepped. A non-zero result means that nothing moved.
    """
    fault = find_fault(elapsed, autoreset, actions, len(THRUSTS))
    if fault:
        return fault
    for row in range(len(bodies)):
        own = bodies[row]
        if elapsed[row] == OVER:
            begin(own, counters, row, fixed_start)
            elapsed[row], out_labels[row] = 0, 0
        else:
            if len(actions):
                right, up = THRUSTS[actions[row], 0], THRUSTS[actions[row], 1]
            else:
                right, up = thrusts[row, 0], thrusts[row, 1]
            out_labels[row], out_flags[2, row] = advance(own, right, up), True
            elapsed[row] += 1
            if elapsed[row] == step_limit:
                out_flags[1, row], elapsed[row] = True, OVER
        observe(own, out_obs[row])
    return 0
