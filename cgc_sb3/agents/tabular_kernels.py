"""Tabular Q-learning, compiled. The loop steps a world's tables; the learner sees observations, labels and rewards."""

from typing import NamedTuple

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import draw_outcome, draw_start, next_uniform
from cgc_envs.jit import compiled, inlined

# The entries of `cursor`, which lets the loop stop and carry on.
WORLD, MACHINE, LABELS, TURN, ELAPSED, STEPS, EPISODES, ROWS = range(8)
NO_EPISODE = NO_ROW = NOT_READY = -1
# The columns of the episode log.
END, LENGTH, RETURN, SUCCEEDED = range(4)
LOG_COLUMNS = 4


class Settings(NamedTuple):
    learning_rate: float
    gamma: float
    epsilon: float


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
    is_private: Array
    """By kind, whether such a step stands only for the state in which it was taken."""
    resting_labels: Array


class MachineArrays(NamedTuple):
    """The relabeller's answers, for the machine states that the agent has reached."""

    starts: Array
    """By task and label set, the state after a reset."""
    pair_of: Array
    """`Relabeller.pair` for two label sets."""
    # By machine state:
    slot_of: Array
    """`Relabeller.slot`, or `NOT_READY`."""
    suffix_of: Array
    """A number for what the learner is shown of it."""
    # By machine state and kind of step, from `Relabeller.replay`:
    next_states: Array
    rewards: Array
    """It has a last axis for the chosen action, of length 1 if that does not matter."""
    terminated: Array
    task_rewards: Array
    success: Array
    rows: Array
    """By suffix and observation, the row of Q, or `NO_ROW`."""


@inlined
def _choose(q: Array, row: int, epsilon: float, rng: Array) -> int:
    """ε-greedy, with ties broken at random."""
    uniform = next_uniform(rng, 0)
    if uniform < epsilon:
        return int(uniform / epsilon * q.shape[1])
    best, ties = 0, 1
    for action in range(1, q.shape[1]):
        if q[row, action] > q[row, best]:
            best, ties = action, 1
        elif q[row, action] == q[row, best]:
            ties += 1
            if next_uniform(rng, 0) * ties < 1:
                best = action
    return best


@inlined
def _update(
    q: Array, row: int, action: int, reward: float, next_row: int, terminated: bool, rate: float, gamma: float
) -> None:
    future = q[next_row, 0]
    for other in range(1, q.shape[1]):
        future = max(future, q[next_row, other])
    q[row, action] += rate * (reward + (0.0 if terminated else gamma * future) - q[row, action])


choose, update_one = compiled(_choose.py_func), compiled(_update.py_func)  # type: ignore[attr-defined]


@compiled
def update_all(
    q: Array, rows: Array, action: int, rewards: Array, next_rows: Array, terminated: Array, rate: float, gamma: float
) -> None:
    for number in range(len(rows)):
        _update(q, rows[number], action, rewards[number], next_rows[number], terminated[number], rate, gamma)


@compiled
def run_episodes(
    world: WorldArrays,
    machine: MachineArrays,
    possible_states: Array,
    q: Array,
    settings: Settings,
    rng: Array,
    world_rng: Array,
    cursor: Array,
    until: int,
    log: Array,
) -> None:
    """Learn until step `until`, until `log` is full, or until the machine enters a state that is not yet ready.

    `possible_states` is the relabeller's own array, or empty for no counterfactual steps.
    """
    first, cumulative, slip, observation_of = world.first, world.cumulative, world.slip, world.observation_of
    rows, suffix_of, targets = machine.rows, machine.suffix_of, machine.next_states
    rewards, terminated, n_slots = machine.rewards, machine.terminated, possible_states.shape[1]
    rate, gamma, epsilon = settings
    state, current, labels, turn, elapsed, steps, episodes, n_rows = cursor
    while steps < until and episodes < len(log):
        if elapsed == NO_EPISODE:
            state = draw_start(world.start_states, world.start_cumulative, next_uniform(world_rng, 0))
            labels, elapsed = world.resting_labels[observation_of[state]], 0
            turn = (turn + 1) % len(machine.starts)
            current = machine.starts[turn, labels]
        if machine.slot_of[current] == NOT_READY:
            break
        obs = observation_of[state]
        if rows[suffix_of[current], obs] == NO_ROW:  # as in `QTable.row`, it takes the next free one
            rows[suffix_of[current], obs], n_rows = n_rows, n_rows + 1
        action = _choose(q, rows[suffix_of[current], obs], epsilon, rng)
        outcome = draw_outcome(first, cumulative, q.shape[1], slip, state, action, next_uniform(world_rng, 0))
        state, kind = world.next_states[outcome], world.kind_of[outcome]
        next_obs, next_labels, pair = observation_of[state], world.labels_of_kind[kind], 0
        if n_slots:
            pair = machine.pair_of[labels, next_labels]
            possible_states[pair, machine.slot_of[current]] = current
        for slot in range(max(n_slots, 1)):
            source = possible_states[pair, slot] if n_slots else current
            if source == current or (source >= 0 and not world.is_private[kind]):
                suffix, next_suffix = suffix_of[source], suffix_of[targets[source, kind]]
                row = rows[suffix, obs]
                if row == NO_ROW:
                    rows[suffix, obs], row, n_rows = n_rows, n_rows, n_rows + 1
                next_row = rows[next_suffix, next_obs]
                if next_row == NO_ROW:
                    rows[next_suffix, next_obs], next_row, n_rows = n_rows, n_rows, n_rows + 1
                reward = rewards[source, kind, min(action, rewards.shape[2] - 1)]
                _update(q, row, action, reward, next_row, terminated[source, kind], rate, gamma)
        elapsed, steps = elapsed + 1, steps + 1
        log[episodes, RETURN] += machine.task_rewards[current, kind]
        if terminated[current, kind] or elapsed == world.step_limit:
            log[episodes, END], log[episodes, LENGTH] = steps, elapsed
            log[episodes, SUCCEEDED] = machine.success[current, kind]
            episodes, elapsed = episodes + 1, NO_EPISODE
        current, labels = targets[current, kind], next_labels
    cursor[WORLD], cursor[MACHINE], cursor[LABELS], cursor[TURN] = state, current, labels, turn
    cursor[ELAPSED], cursor[STEPS], cursor[EPISODES], cursor[ROWS] = elapsed, steps, episodes, n_rows
