"""The compiled steps of batched teams. Row `team * size + agent` is an agent's, and no team resets itself."""

from cgc_envs.arrays import Array
from cgc_envs.envs.kernels import OVER, SUCCESS, draw_outcome, find_fault, next_uniform
from cgc_envs.jit import compiled, inlined
from cgc_envs.tabular import role_tables
from cgc_envs.tabular.role_tables import N_ACTIONS, NO_MOVE

draw_move = inlined(role_tables.draw_move)


@inlined
def _finish(
    team: int, size: int, reward: float, ending: int, step_limit: int, elapsed: Array, rewards: Array, flags: Array
) -> None:
    """Tell every agent how the joint step went. `flags` has rows for terminated, truncated and success."""
    elapsed[team] += 1
    timed_out = elapsed[team] == step_limit
    for row in range(team * size, (team + 1) * size):
        rewards[row], flags[0, row], flags[1, row], flags[2, row] = reward, ending > 0, timed_out, ending == SUCCESS
    if ending or timed_out:
        elapsed[team] = OVER


@compiled
def step_alike(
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
    n_cells: int,
    step_limit: int,
    offsets: Array,
    cells: Array,
    elapsed: Array,
    counters: Array,
    actions: Array,
    out_numbers: Array,
    out_rewards: Array,
    out_flags: Array,
) -> int:
    """`WorldParallelEnv.step` for each team. `out_numbers` has rows for the observation and the labels."""
    fault = find_fault(elapsed, False, actions, n_actions)
    if fault:
        return fault
    size = len(cells) // len(offsets)
    for team in range(len(offsets)):
        offset, total, ending = offsets[team], 0.0, 0
        for row in range(team * size, (team + 1) * size):
            state = offset + cells[row]
            if ending:
                out_numbers[1, row] = resting_labels[observation_of[state]]
                continue
            uniform = next_uniform(counters, team)
            outcome = draw_outcome(first, cumulative, n_actions, slip, state, actions[row], uniform)
            moved_to = next_states[outcome] - offset
            if not 0 <= moved_to < n_cells:  # the shared state has changed; dividing is too slow for every step
                offset, moved_to = next_states[outcome] - moved_to % n_cells, moved_to % n_cells
            cells[row], out_numbers[1, row] = moved_to, labels[outcome]
            total, ending = total + rewards[outcome], endings[outcome]
        offsets[team] = offset
        for row in range(team * size, (team + 1) * size):
            out_numbers[0, row] = observation_of[offset + cells[row]]
        _finish(team, size, total, ending, step_limit, elapsed, out_rewards, out_flags)
    return 0


@compiled
def observe_roles(places: Array, own_states: Array, cells: Array, states: Array, obs: Array) -> None:
    """Each agent's row, column, own state and number."""
    size = own_states.shape[1]
    for team in range(len(states)):
        for agent in range(size):
            row = team * size + agent
            obs[row, 0], obs[row, 1] = places[cells[row], 0], places[cells[row], 1]
            obs[row, 2], obs[row, 3] = own_states[states[team], agent], agent


@compiled
def step_roles(
    neighbours: Array,
    openers: Array,
    in_place: Array,
    known: Array,
    lasting: int,
    slip: float,
    next_states: Array,
    rewards: Array,
    endings: Array,
    step_limit: int,
    places: Array,
    own_states: Array,
    cells: Array,
    states: Array,
    happened: Array,
    elapsed: Array,
    counters: Array,
    actions: Array,
    out_obs: Array,
    out_labels: Array,
    out_rewards: Array,
    out_flags: Array,
) -> int:
    """The rules of a `TeamWorld`, from its `RoleTables`."""
    fault = find_fault(elapsed, False, actions, N_ACTIONS)
    if fault:
        return fault
    size = len(known)
    for team in range(len(states)):
        ready = -1  # the events for which everyone is in place
        for agent in range(size):
            row, uniform = team * size + agent, next_uniform(counters, team)
            before = cells[row]
            cells[row] = draw_move(neighbours, openers, slip, happened[team], agent, before, actions[row], uniform)[0]
            ready &= in_place[agent, cells[row]] & (in_place[agent, before] | ~lasting)
        state, fired, total = states[team], 0, 0.0
        for event in range(next_states.shape[1]):
            if ready >> event & 1 and next_states[state, event] != NO_MOVE:
                state, fired, total = next_states[state, event], fired | 1 << event, total + rewards[state, event]
        states[team], happened[team] = state, happened[team] | fired
        for agent in range(size):
            out_labels[team * size + agent] = fired & known[agent]
        _finish(team, size, total, endings[state], step_limit, elapsed, out_rewards, out_flags)
    observe_roles(places, own_states, cells, states, out_obs)
    return 0
