"""Tabular Q-learning, compiled. The loop steps a world's tables; the learner sees observations, labels and rewards."""

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import SUCCESS, draw_outcome, draw_start, next_uniform
from cgc_envs.jit import compiled, inlined

# The entries of `cursor`, which lets the loop stop and carry on.
WORLD, MACHINE, LABELS, ELAPSED, STEPS, EPISODES = range(6)
NO_EPISODE = -1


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
    world: tuple[Array, Array, Array, Array, Array, Array, Array],
    slip: float,
    step_limit: int,
    kinds: tuple[Array, Array, Array],
    machine: tuple[Array, Array, Array, Array, Array, Array, Array, Array],
    alternatives: Array,
    witnesses: Array,
    q: Array,
    settings: tuple[float, float, float],
    rng: Array,
    cursor: Array,
    until: int,
    log: Array,
) -> None:
    """Learn until step `until`, until `log` is full, or until the machine enters a state that is not yet `ready`.

    `machine` is indexed by machine state and kind of step. Counterfactual updates start from the
    `alternatives`; or, if `witnesses` has rows, from the state in which each feature last saw these labels.
    """
    first, cumulative, next_states, observation_of, start_states, start_cumulative, kind_of = world
    labels_of_kind, start_labels, start_machine = kinds
    ready, rows, feature_of, targets, rewards, dones, task_rewards, task_endings = machine
    rate, gamma, epsilon = settings
    state, current, labels, elapsed, steps, episodes = cursor
    while steps < until and episodes < len(log):
        if elapsed == NO_EPISODE:
            state = draw_start(start_states, start_cumulative, next_uniform(rng))
            current, labels, elapsed = start_machine[observation_of[state]], start_labels[observation_of[state]], 0
        if not ready[current]:
            break
        obs = observation_of[state]
        action = choose_action(q, rows[current, obs], epsilon, rng)
        outcome = draw_outcome(first, cumulative, q.shape[1], slip, state, action, next_uniform(rng))
        state, kind = next_states[outcome], kind_of[outcome]
        next_obs, next_labels = observation_of[state], labels_of_kind[kind]
        n_sources = len(alternatives)
        if len(witnesses):
            witnesses[feature_of[current], labels, next_labels] = current
            n_sources = len(witnesses)
        for number in range(max(n_sources, 1)):
            source = (
                witnesses[number, labels, next_labels]
                if len(witnesses)
                else alternatives[number]
                if n_sources
                else current
            )
            if source >= 0:
                next_row = rows[targets[source, kind], next_obs]
                update(q, rows[source, obs], action, rewards[source, kind], next_row, dones[source, kind], rate, gamma)
        ending = task_endings[current, kind]
        log[episodes, 2] += task_rewards[current, kind]
        current, labels, elapsed, steps = np.int64(targets[current, kind]), next_labels, elapsed + 1, steps + 1
        if ending or elapsed == step_limit:
            log[episodes, 0], log[episodes, 1], log[episodes, 3] = steps, elapsed, ending == SUCCESS
            episodes, elapsed = episodes + 1, NO_EPISODE
    cursor[WORLD], cursor[MACHINE], cursor[LABELS] = state, current, labels
    cursor[ELAPSED], cursor[STEPS], cursor[EPISODES] = elapsed, steps, episodes
