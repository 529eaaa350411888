"""Working out a guide's fields.

With nothing hidden there is one goal, which is the task's best expected return. Otherwise each goal is somewhere to get
to soon and safely, and a way there may make the steps of the task that need no hidden thing.
"""

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import NoGuidanceError
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.model.learning import LearnedMap, fixed_labels
from cgc_envs.guidance.model.transitions import NO_ACTION
from cgc_envs.guidance.planning import values
from cgc_envs.guidance.planning.goals import FINISH, Goal, Way
from cgc_envs.guidance.planning.paths import ENDING, NO_FIELD, UNCERTAIN, Fields, Paths, Scale
from cgc_envs.guidance.planning.product import Product, TaskTable, cross
from cgc_envs.guidance.planning.values import Objective, Solution

DISCOUNTS = (0.995, 0.999, 0.9999)
HURRIED_DISCOUNTS = (0.98, 0.9)
"""Tried if some episodes are expected to reach the step limit."""
WORTH_MORE_STEPS = 0.01
"""A later discount replaces an earlier one if it raises the undiscounted return by this share."""
GOAL_DISCOUNT = 0.999
"""On the way to a subgoal, a risk of 1% is then as bad as ten steps."""
TOLLS_PER_GOAL = 20
"""A subgoal is worth at least this many of the dearest step, so that no toll makes it not worth reaching."""
FINISH_SHARE = 1e-3
"""Of the largest reward, for completing the task. It breaks ties, as in a task that pays nothing."""
DETOUR = 1e9
"""For entering a cell that may be blocked, so that any way round comes first."""
LONGEST_SEARCH = 1000
DEFAULT_STEP_LIMIT = 10_000


def plan_by_return(problem: Problem, learned: LearnedMap, step_limit: int | None) -> Paths:
    """For a task with nothing hidden: a field for each of its states."""
    model = learned.model
    table = TaskTable(problem.task, model)
    product = cross(model, table, np.flatnonzero(~table.is_terminal))
    starts = _start_chances(learned, table, product)
    distances = values.distances_to(product, product.accepts, product.is_over)
    if not np.isfinite(distances[starts > 0]).any():
        unseen = [label for label in problem.task.propositions if label not in learned.data.names]
        cause = f", as it never shows {', '.join(unseen)}" if unseen else ""
        raise NoGuidanceError(
            f"{learned.data.source} shows no way to complete the task{cause}: log more steps, as with "
            "explore(env, steps) or --data-steps, or guide by the task's machine alone, with --guide task"
        )
    order = np.argsort(distances, kind="stable")
    idle_rewards = table.idle_rewards[product.states].repeat(product.n_cells)
    idle = float(idle_rewards.min())
    tie_break = FINISH_SHARE * (np.abs(product.rewards).max() or 1 / FINISH_SHARE)

    def attempt(discount: float) -> tuple[values.Forecast, Objective, Solution]:
        # An ending spares the agent what idling for ever would cost.
        rewards = product.rewards - idle - product.is_over * discount * idle / (1 - discount)
        objective = Objective(rewards + tie_break * product.accepts, product.is_over, discount)
        solution = values.solve(product, objective, order)
        limit = step_limit or DEFAULT_STEP_LIMIT
        return values.forecast(product, solution, starts, limit, idle_rewards), objective, solution

    expected, objective, solution = attempt(DISCOUNTS[0])
    for discount in (*DISCOUNTS[1:], *HURRIED_DISCOUNTS):
        if discount in DISCOUNTS or expected.timeout_rate > WORTH_MORE_STEPS:
            other = attempt(discount)
            if other[0].mean_return > expected.mean_return + WORTH_MORE_STEPS * abs(expected.mean_return) + 1e-9:
                expected, objective, solution = other
    if solution.values @ starts <= 0:
        raise NoGuidanceError(
            f"by {learned.data.source}, every way through the task earns less than standing still, so there is "
            "nowhere to guide the agent: check the task's rewards"
        )
    discount = objective.discount
    scale = Scale(discount, solution.values.max() / discount, idle, tie_break - discount * idle / (1 - discount))
    fields = _fields_of(learned, product, objective, solution, order, scale, idle_rewards - idle)
    field_of = np.full((len(table.states), 1), NO_FIELD, np.int32)
    field_of[product.states, 0] = np.arange(len(product.states))
    return _paths([FINISH], learned, table, field_of, fields, scale, expected.mean_steps)


def _start_chances(learned: LearnedMap, table: TaskTable, product: Product) -> Array:
    """By node. As at any reset, labels that would end the task are ignored."""
    starts = learned.model.starts
    states = table.following[table.initial, starts.labels]
    states = np.where(table.is_terminal[states], table.initial, states)
    return np.bincount(
        product.states.searchsorted(states) * product.n_cells + starts.cells, starts.chances, product.n_nodes
    )


def plan_ways(problem: Problem, learned: LearnedMap, goals: list[Goal]) -> Paths:
    """For a task with hidden things: a field for each goal and each state of the task."""
    unseen = sorted(set(fixed_labels(problem)) - learned.data.names - set(problem.places))
    search = min(learned.model.choices.durations.sum() + 1, LONGEST_SEARCH)
    model = learned.model.with_labels_anywhere(unseen, search)
    table = TaskTable(problem.task, model)
    idle = float(table.idle_rewards[~table.is_terminal].max())
    pays = [edge.reward for edge in problem.task.definition.edges if not callable(edge.reward)]
    dearest = idle - table.rewards[~table.is_terminal[table.following]].min() - model.outcomes.rewards.min()
    scale = Scale(GOAL_DISCOUNT, max(*pays, model.outcomes.rewards.max(), TOLLS_PER_GOAL * dearest, 1e-9), idle, np.inf)
    field_of = np.full((len(table.states), len(goals)), NO_FIELD, np.int32)
    parts: list[Fields] = []
    known: dict[object, Array] = {}
    for states in table.groups():
        product = None
        for number, goal in enumerate(goals):
            allowed = _allowing(problem, table, goal, states)
            is_located = goal.cells and goal.way in (Way.ARRIVE, Way.LOOK) and not learned.landmarks
            key = (_shape_of(table, states), goal.way, goal.cells, allowed, None if is_located else goal.site)
            if key not in known:
                product = product or cross(model, table, states)
                known[key] = sum(len(part.steps) for part in parts) + np.arange(len(states))
                parts.append(_way_to(goal, allowed, learned, product, scale))
            field_of[states, number] = known[key]
    return _paths(goals, learned, table, field_of, Fields._make(map(np.concatenate, zip(*parts))), scale)


def _shape_of(table: TaskTable, states: Array) -> object:
    """A lone state's fields depend only on what each label set does in it, so many states share them."""
    if len(states) > 1:
        return tuple(states)
    following = table.following[states[0]]
    return np.array([table.is_terminal[following], table.is_accepting[following], table.rewards[states[0]]]).tobytes()


def _allowing(problem: Problem, table: TaskTable, goal: Goal, states: Array) -> tuple[bool, ...]:
    """In which of the states the goal counts. If the task allows it in none, a teammate may still wait there."""
    if len(states) == 1 or goal.site.label not in problem.owners:
        return (True,) * len(states)
    allowed = [any(move.site == goal.site for move in problem.moves[str(table.states[state])]) for state in states]
    return tuple(allowed if any(allowed) else [True] * len(states))


def _way_to(goal: Goal, allowed: tuple[bool, ...], learned: LearnedMap, product: Product, scale: Scale) -> Fields:
    """The goal's field in each of the product's states."""
    is_there = np.outer(allowed, np.isin(np.arange(product.n_cells), goal.cells)).ravel()  # by node
    sources = product.sources[product.choices]  # by outcome, as are the next ones
    stays = sources % product.n_cells == product.targets % product.n_cells
    fails = product.is_over & ~product.accepts
    reaches = np.zeros(len(sources), bool)
    if goal.way is Way.FINISH:
        reaches = product.accepts
    elif goal.way is Way.ARRIVE:
        reaches = is_there[product.targets] & ~fails
    elif goal.way is Way.ACT:
        acts = stays if goal.action == NO_ACTION else product.actions[product.choices] == goal.action
        reaches = is_there[sources] & acts & ~fails
    is_enough_to_stand = not reaches.any()
    if is_enough_to_stand:
        reaches = is_there[product.targets] & ~fails
    rewards = np.minimum(product.rewards - scale.idle_reward, 0) + reaches * scale.discount * scale.full_reward
    objective = Objective(rewards, reaches | fails, scale.discount)

    enters = learned.model.is_blockable[product.targets % product.n_cells] & ~stays
    distances = values.distances_to(product, reaches, objective.stops, DETOUR * enters)
    blocks_left = np.nan_to_num(distances, posinf=DETOUR**2) // DETOUR
    is_needless = enters & (blocks_left[sources] <= np.where(reaches, 0, blocks_left[product.targets]))
    is_barred = is_needless[product.likeliest()]
    order = np.argsort(distances, kind="stable")
    solution = values.solve(product, objective, order, is_barred)
    # Only an ending loses a subgoal for good, so any other mistake counts as no more than a step back.
    step_back = solution.values[product.sources] * scale.discount**2 * (1 - product.mean_by_choice(fails))
    np.maximum(solution.worths, step_back, out=solution.worths)
    fields = _fields_of(learned, product, objective, solution, order, scale, np.zeros(product.n_nodes))
    if is_enough_to_stand:
        _end_on(fields, is_there.reshape(-1, product.n_cells), goal)
    return fields


def _end_on(fields: Fields, is_there: Array, goal: Goal) -> None:
    """Make the fields end on these (states, cells), where no action is better than another."""
    states, cells = np.nonzero(is_there)
    fields.landings[states, cells] = cells
    fields.landing_states[states, cells] = -1
    fields.regrets[states, cells] = np.nan
    for table in (fields.distances, fields.steps):
        table[states, cells] = 0
        table += goal.way is Way.GUESS
        if goal.way is Way.GUESS or (goal.way is Way.LOOK and not goal.cells):  # it may lie off the map
            table[:, -1] = 0


def _fields_of(
    learned: LearnedMap,
    product: Product,
    objective: Objective,
    solution: Solution,
    order: Array,
    scale: Scale,
    idle_gains: Array,
) -> Fields:
    """A solution as a field for each of the product's states. `idle_gains` is what an idle step pays, by node."""

    def by_state(by_node: Array, off_the_map: float) -> Array:
        table = by_node.reshape(len(product.states), product.n_cells, *by_node.shape[1:])
        return np.concatenate([table, np.full_like(table[:, :1], off_the_map)], axis=1)

    has_way = solution.values > 0
    distances = np.log(np.where(has_way, solution.values, np.nan) / scale.full_reward) / np.log(scale.discount)
    steps = np.where(has_way, values.expected_steps(product, solution, objective.stops, order), np.nan)
    next_nodes, last_nodes = _usual_way(product, objective, solution)
    last_states, landings = np.divmod(last_nodes, product.n_cells)
    has_moved = last_states != np.arange(product.n_nodes) // product.n_cells
    regrets, next_cells = _action_tables(learned, product, solution, scale.discount, idle_gains)
    if learned.steering is not None:
        by_cell = (next_nodes % product.n_cells).reshape(-1, product.n_cells)
        regrets = np.concatenate(list(map(learned.steering.regrets, by_cell))).astype(np.float32)
        regrets[~has_way] = np.nan
        next_cells = np.full(regrets.shape, UNCERTAIN, np.int32)
    return Fields(
        distances=by_state(distances.round(6), np.nan),
        steps=by_state(steps.round(6), np.nan),
        landings=by_state(landings.astype(np.int32), product.n_cells),
        landing_states=by_state(np.where(has_moved, product.states[last_states], -1).astype(np.int32), -1),
        regrets=by_state(regrets, np.nan),
        next_cells=by_state(next_cells, UNCERTAIN),
    )


def _usual_way(product: Product, objective: Objective, solution: Solution) -> tuple[Array, Array]:
    """By node, the next node and the last one, by the policy's likeliest outcomes among those that get on."""
    sources = product.sources[product.choices]
    rises = solution.values[product.targets] > solution.values[sources]
    outcomes = product.likeliest((objective.rewards > 0) | (rises & ~objective.stops))[solution.policy]
    next_nodes = np.arange(product.n_nodes)
    next_nodes[sources[outcomes]] = product.targets[outcomes]
    # Follow the ways by doubling, each up to the node from which it stops.
    before_last = next_nodes.copy()
    stops_at = sources[outcomes[objective.stops[outcomes]]]
    before_last[stops_at] = stops_at
    for _ in range(product.n_nodes.bit_length()):
        before_last = before_last[before_last]
    return next_nodes, next_nodes[before_last]


def _action_tables(
    learned: LearnedMap, product: Product, solution: Solution, discount: float, idle_gains: Array
) -> tuple[Array, Array]:
    """(nodes, actions): each action's regret in wasted steps, and the cell to which it leads."""
    best = solution.values[product.sources]
    wasted_step = np.maximum((1 - discount) * best - idle_gains[product.sources], 1e-9 * np.abs(best) + 1e-300)
    with np.errstate(over="ignore"):
        share_kept = 1 - (1 - discount) * (best - solution.worths) / wasted_step
    steps_lost = np.log(np.maximum(share_kept, 1e-300)) / np.log(discount)
    # With nothing left to earn, every step is wasted. One that costs, or may end the episode, is worse still.
    if_hopeless = 1 + (solution.worths < best) + product.mean_by_choice(product.is_over) / (1 - discount)
    steps_lost = np.where(best > 0, steps_lost, if_hopeless)
    likeliest = product.likeliest()
    leads_to = np.where(product.is_over[likeliest], ENDING, product.targets[likeliest] % product.n_cells)
    known = np.flatnonzero(product.actions != NO_ACTION)
    entries = product.sources[known], product.actions[known]
    regrets = np.full((product.n_nodes, learned.model.n_actions), np.nan, np.float32)
    regrets[entries] = steps_lost[known].round(4)
    next_cells = np.full(regrets.shape, UNCERTAIN, np.int32)
    next_cells[entries] = np.where(product.chances[likeliest] > 0.999, leads_to, UNCERTAIN)[known]
    return regrets, next_cells


def _paths(
    goals: list[Goal],
    learned: LearnedMap,
    table: TaskTable,
    field_of: Array,
    fields: Fields,
    scale: Scale,
    travel: float | None = None,
) -> Paths:
    model = learned.model
    origins = np.bincount(model.starts.cells, model.starts.chances, model.n_cells)
    longest_move = float(np.quantile(model.choices.durations, 0.95)) if learned.positions.is_binned else 1.0
    return Paths(goals, table.states, field_of, fields, scale, origins, learned.landmarks, longest_move, travel)
