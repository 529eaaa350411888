"""Tabular Q-learning, compiled. The loop steps a world's tables; the learner sees observations, labels and rewards."""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import SUCCESS, draw_outcome, draw_start, next_uniform
from cgc_envs.jit import compiled, inlined

# The entries of `cursor`, which lets the loop stop and carry on.
WORLD, MACHINE, LABELS, ELAPSED, STEPS, EPISODES = range(6)
NO_EPISODE = -1
# The columns of the episode log.
END, LENGTH, RETURN, SUCCEEDED = range(4)


class WorldArrays(NamedTuple):
    """A world's `Tables`, with label sets numbered and outcomes grouped into kinds that look alike to a learner."""

    first: Array
    cumulative: Array
    next_states: Array
    observation_of: Array
    start_states: Array
    start_cumulative: Array
    slip: float
    step_limit: int
    kind_of: Array
    labels_of_kind: Array
    resting_labels: Array


class MachineArrays(NamedTuple):
    """The machine and its shaping, for the machine states that are `ready`."""

    # By machine state:
    ready: Array
    feature_of: Array
    rows: Array  # for each observation, its row of Q
    # By machine state and kind of step:
    targets: Array
    rewards: Array
    dones: Array
    task_rewards: Array
    task_endings: Array
    # The state after each label set at reset:
    starts: Array
    # Counterfactual steps begin in each of these states:
    alternatives: Array
    # Or, by feature, in the state that last saw the same two label sets in a row:
    witnesses: Array


@inlined
def choose_action(q: Array, row: int, epsilon: float, rng: Array) -> int:
    """ε-greedy, with ties broken at random."""
    uniform = next_uniform(rng)
    if uniform < epsilon:
        return int(uniform / epsilon * q.shape[1])
    best, ties = 0, 1
    for action in range(1, q.shape[1]):
        if q[row, action] > q[row, best]:
            best, ties = action, 1
        elif q[row, action] == q[row, best]:
            ties += 1
            if next_uniform(rng) * ties < 1:
                best = action
    return best


@inlined
def update(
    q: Array, row: int, action: int, reward: float, next_row: int, done: bool, rate: float, gamma: float
) -> None:
    future = q[next_row, 0]
    for other in range(1, q.shape[1]):
        future = max(future, q[next_row, other])
    q[row, action] += rate * (reward + (0.0 if done else gamma * future) - q[row, action])


@compiled
def choose(q: Array, row: int, epsilon: float, rng: Array) -> int:
    return choose_action(q, row, epsilon, rng)


@compiled
def update_all(
    q: Array, rows: Array, action: int, rewards: Array, next_rows: Array, dones: Array, rate: float, gamma: float
) -> None:
    for number in range(len(rows)):
        update(q, rows[number], action, rewards[number], next_rows[number], dones[number], rate, gamma)


@compiled
def run_episodes(
    world: WorldArrays,
    machine: MachineArrays,
    q: Array,
    settings: tuple[float, float, float],
    rng: Array,
    cursor: Array,
    until: int,
    log: Array,
) -> None:
    """Learn until step `until`, until `log` is full, or until the machine enters a state that is not yet ready."""
    first, cumulative, slip, observation_of = world.first, world.cumulative, world.slip, world.observation_of
    rows, targets, rewards, dones = machine.rows, machine.targets, machine.rewards, machine.dones
    alternatives, witnesses = machine.alternatives, machine.witnesses
    rate, gamma, epsilon = settings
    state, current, labels, elapsed, steps, episodes = cursor
    while steps < until and episodes < len(log):
        if elapsed == NO_EPISODE:
            state = draw_start(world.start_states, world.start_cumulative, next_uniform(rng))
            labels, elapsed = world.resting_labels[observation_of[state]], 0
            current = machine.starts[labels]
        if not machine.ready[current]:
            break
        obs = observation_of[state]
        action = choose_action(q, rows[current, obs], epsilon, rng)
        outcome = draw_outcome(first, cumulative, q.shape[1], slip, state, action, next_uniform(rng))
        state, kind = world.next_states[outcome], world.kind_of[outcome]
        next_obs, next_labels = observation_of[state], world.labels_of_kind[kind]
        if len(witnesses):
            witnesses[machine.feature_of[current], labels, next_labels] = current
        for number in range(max(len(witnesses), len(alternatives), 1)):
            source = alternatives[number] if len(alternatives) else current
            if len(witnesses):
                source = witnesses[number, labels, next_labels]
            if source >= 0:
                next_row = rows[targets[source, kind], next_obs]
                update(q, rows[source, obs], action, rewards[source, kind], next_row, dones[source, kind], rate, gamma)
        ending = machine.task_endings[current, kind]
        log[episodes, RETURN] += machine.task_rewards[current, kind]
        current, labels, elapsed, steps = np.int64(targets[current, kind]), next_labels, elapsed + 1, steps + 1
        if ending or elapsed == world.step_limit:
            log[episodes, END], log[episodes, LENGTH], log[episodes, SUCCEEDED] = steps, elapsed, ending == SUCCESS
            episodes, elapsed = episodes + 1, NO_EPISODE
    cursor[WORLD], cursor[MACHINE], cursor[LABELS] = state, current, labels
    cursor[ELAPSED], cursor[STEPS], cursor[EPISODES] = elapsed, steps, episodes
