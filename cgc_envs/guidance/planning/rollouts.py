"""Scoring a choice of goal by playing the rest of the episode out in imagined layouts. Compiled.

After the first goal, a rollout follows a simple rule: head for the step that is nearest for its chance. Choosing the
first goal by such rollouts, at every decision, does at least as well as that rule. It also finds what the rule cannot:
a look that is worth making for what it says of other things.
"""

from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.jit import compiled, inlined

NONE = -1
WORTH_TRYING = 1e-4
SURE = 0.95
RETRY_STEPS = 2.0


class Choices(NamedTuple):
    """The shortest paths and the task, as arrays."""

    trips: Array  # (fields, cells)
    landings: Array  # (fields, cells)
    landing_states: Array  # (fields, cells)
    field_of: Array  # (states, goals)
    targets: Array  # (states, goals): the state after the goal's step
    first_step: Array  # (states + 1,): state i offers steps[first_step[i] : first_step[i + 1]]
    steps: Array
    is_accepting: Array  # (states,)
    remaining: Array  # (states, cells): a rough guess of the steps to finish
    place_of: Array  # (goals,)
    needs: Array  # (goals,): a bit for each thing that must be there
    thing_of: Array  # (goals,): the first of those
    looks: Array  # (places,): the goal that looks there
    look_steps: Array  # (places,): the steps that a look takes once there
    is_visible: Array  # (things,)


class Belief(NamedTuple):
    """A mixture of classes with things independent in each, which a rollout narrows down as it looks."""

    tables: Array  # (classes, things, places + 1)
    weights: Array  # (classes,)
    left: Array  # (classes, things): each table's mass on the places not yet ruled out
    live: Array  # (classes + 1,): the classes that are still possible, and last of all how many
    ruled_out: Array  # (things,): a bit for each place
    found: Array  # (things,): the place, or NONE
    chances: Array  # (places + 1,): scratch space


@inlined
def forget(belief: Belief, weights: Array, found: Array) -> None:
    for number in range(len(weights)):
        belief.weights[number], belief.live[number] = weights[number], number
    belief.live[-1] = len(weights)
    for thing in range(len(found)):
        belief.ruled_out[thing], belief.found[thing] = 0, found[thing]
        for number in range(len(weights)):
            belief.left[number, thing] = 1.0


@inlined
def learn(belief: Belief, thing: int, place: int, is_there: bool) -> None:
    if belief.found[thing] != NONE or belief.ruled_out[thing] >> place & 1:
        return
    kept = 0
    for index in range(belief.live[-1]):
        number = belief.live[index]
        mass, left = belief.tables[number, thing, place], belief.left[number, thing]
        share = mass / left if is_there else 1 - mass / left
        if share > 1e-9:
            belief.weights[number] *= share
            belief.left[number, thing], belief.live[kept] = left - mass, number
            kept += 1
    belief.live[-1] = kept
    belief.ruled_out[thing] |= 1 << place
    if is_there:
        belief.found[thing] = place


@inlined
def weigh_places(belief: Belief, thing: int) -> None:
    """Put the thing's chance of each place in `belief.chances`."""
    chances, total = belief.chances, 1e-300
    for place in range(len(chances)):
        chances[place] = place == belief.found[thing]
    if belief.found[thing] != NONE:
        return
    for index in range(belief.live[-1]):
        number = belief.live[index]
        total += belief.weights[number]
        weight = belief.weights[number] / belief.left[number, thing]
        for place in range(len(chances)):
            chances[place] += weight * belief.tables[number, thing, place]
    for place in range(len(chances)):
        chances[place] *= (1 - (belief.ruled_out[thing] >> place & 1)) / total


@inlined
def trip_to(choices: Choices, state: int, cell: int, goal: int) -> float:
    steps: float = choices.trips[choices.field_of[state, goal], cell]
    place = choices.place_of[goal]
    return max(steps, choices.look_steps[place]) if place != NONE and choices.looks[place] == goal else steps


@inlined
def rank_steps(choices: Choices, belief: Belief, state: int, cell: int, ranks: Array) -> int:
    """The simple rule's goal. Each goal that it considers gets its rank in `ranks`, where lower is better."""
    best, least, weighed = NONE, np.inf, NONE
    for index in range(choices.first_step[state], choices.first_step[state + 1]):
        goal = step = choices.steps[index]
        thing, place, field, chance = choices.thing_of[step], choices.place_of[step], choices.field_of[state, step], 1.0
        if thing != NONE:
            if thing != weighed:
                weigh_places(belief, thing)
                weighed = thing
            chance = belief.chances[place]
            if chance < WORTH_TRYING:
                continue
            look = choices.looks[place]
            is_look_nearer = choices.trips[choices.field_of[state, look], cell] < choices.trips[field, cell]
            if chance < SURE and choices.is_visible[thing] and is_look_nearer:
                goal = look
        stop = choices.landing_states[field, cell]
        target = choices.targets[state if stop == NONE else stop, step]
        rank = choices.trips[field, cell] + choices.remaining[target, choices.landings[field, cell]]
        rank += (1 / chance - 1) * (trip_to(choices, state, cell, goal) + RETRY_STEPS)
        ranks[goal] = min(ranks[goal], rank)
        if rank < least:
            best, least = goal, rank
    return best


@inlined
def roll_out(choices: Choices, belief: Belief, layout: Array, state: int, cell: int, goal: int, ranks: Array) -> float:
    """The steps to finish in this layout, heading first for `goal`; negated if it never finishes."""
    steps = 1e-9
    for _ in range(len(choices.place_of) + len(choices.is_accepting)):
        if goal == NONE:
            break
        field, place = choices.field_of[state, goal], choices.place_of[goal]
        steps += trip_to(choices, state, cell, goal)
        if choices.landing_states[field, cell] != NONE:
            state = choices.landing_states[field, cell]
        cell, works = choices.landings[field, cell], True
        for thing in range(len(layout) if place != NONE else 0):
            is_needed = choices.needs[goal] >> thing & 1
            if is_needed or choices.is_visible[thing]:
                learn(belief, thing, place, layout[thing] == place)
            works &= not is_needed or layout[thing] == place
        if works:
            state = choices.targets[state, goal]
        if choices.is_accepting[state]:
            return steps
        goal = rank_steps(choices, belief, state, cell, ranks)
    return -steps


@compiled
def imagine(weights: Array, tables: Array, uniforms: Array) -> tuple[Array, Array, Array]:
    """Layouts, the weight of each, and whether it was drawn. A class that is a single layout gives just that."""
    n_draws, n_things = uniforms.shape
    layouts = np.zeros((len(weights) + 2 * n_draws, n_things), np.int64)
    shares, is_drawn, count = np.zeros(len(layouts)), np.zeros(len(layouts), np.bool_), 0
    for number in range(len(weights)):
        if weights[number] * n_draws < 0.05 and weights[number] < weights.max():
            continue
        is_single = min([tables[number, thing].max() for thing in range(n_things)]) > 0.99
        copies = 1 if is_single else max(1, round(weights[number] * n_draws))
        for _ in range(copies):
            for thing in range(n_things):
                uniform, place = 0.5 if is_single else uniforms[count % n_draws, thing], 0
                while place < tables.shape[2] - 1 and uniform > tables[number, thing, place]:
                    uniform, place = uniform - tables[number, thing, place], place + 1
                layouts[count, thing] = place
            shares[count], is_drawn[count] = weights[number] / copies, copies > 1
            count += 1
    return layouts[:count], shares[:count] / shares.sum(), is_drawn[:count]


@compiled
def rank_goals(choices: Choices, belief: Belief, weights: Array, found: Array, state: int, cell: int) -> Array:
    """The simple rule's rank of each goal, and infinity for those that it would not head for."""
    ranks = np.full(len(choices.place_of), np.inf)
    forget(belief, weights, found)
    rank_steps(choices, belief, state, cell, ranks)
    return ranks


@compiled
def score_goals(
    choices: Choices, belief: Belief, weights: Array, found: Array, layouts: Array, state: int, cell: int, goals: Array
) -> Array:
    """(goals, layouts): the steps to finish. `weights` and `found` are the belief that each rollout starts from."""
    steps, ranks = np.zeros((len(goals), len(layouts))), np.zeros(len(choices.place_of))
    for row in range(len(goals)):
        for column in range(len(layouts)):
            forget(belief, weights, found)
            steps[row, column] = roll_out(choices, belief, layouts[column], state, cell, goals[row], ranks)
    return steps
