"""Scoring and searching machines on a prefix tree of traces, compiled."""

import math

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.jit import compiled, inlined
from cgc_envs.machines.traces import Tree


@inlined
def count_bits(word: np.uint64) -> int:
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@compiled
def score(tree: Tree, delta: Array, states: Array, uses: Array) -> float:
    """The sum over trace positions of log |N(u, l)|. Fills in each node's state, and each transition's uses."""
    parents, labels, followers, weights = tree
    n_states, n_labels = delta.shape
    seen = np.zeros((followers.shape[0], n_states * n_labels), np.uint64)
    counts, table = np.zeros(n_states * n_labels, np.int64), delta.ravel() * n_labels
    first_word, first_seen = followers[0], seen[0]
    states[0] = 0
    for node in range(1, len(parents)):
        label = labels[node]
        state = states[node] = table[np.uint32(states[parents[node]] + label)]
        entry = np.uint32(state + label)
        first_seen[entry] |= first_word[node]
        counts[entry] += weights[node]
    for word in range(1, len(followers)):  # only past 64 outcomes
        for node in range(1, len(parents)):
            seen[word, states[node] + labels[node]] |= followers[word, node]
    total = 0.0
    for pair in range(len(counts)):
        uses[pair] = counts[pair]
        if counts[pair]:
            size = 0
            for word in range(len(seen)):
                size += count_bits(seen[word, pair])
            total += counts[pair] * math.log(size)
    return total


@inlined
def redirect(delta: Array, state: int, label: int, target: int) -> None:
    """Change one transition, and as few others as keep every state that is entered on a label looping on it."""
    if target != state:
        for other in range(len(delta)):
            if delta[other, label] == state:
                delta[other, label] = target
        delta[target, label] = target
    delta[state, label] = target


@inlined
def mark_taken(tree: Tree, states: Array, taken: Array) -> None:
    """Mark the transitions that some trace takes, given the `states` that `score` filled in."""
    taken[:] = False
    for node in range(1, len(tree.parents)):
        taken[np.uint32(states[tree.parents[node]] + tree.labels[node])] = True


@compiled
def anneal(tree: Tree, delta: Array, iterations: int, hottest: float, coldest: float, seed: int) -> tuple[Array, float]:
    """Local search that changes one transition at a time, and takes a step back less and less often."""
    np.random.seed(seed)  # numba's own generator
    n_states, n_labels = delta.shape
    states, uses = np.zeros(len(tree.parents), np.uint32), np.zeros(delta.size, np.int64)
    delta = delta.copy()
    best, current = delta.copy(), score(tree, delta, states, uses)
    least, visited = current, uses.reshape(delta.shape).sum(axis=1) > 0
    taken, column = np.zeros(delta.size, np.bool_), np.zeros(n_states, np.int64)
    mark_taken(tree, states, taken)
    for iteration in range(iterations):
        state, label, target = np.random.randint(n_states), np.random.randint(n_labels), np.random.randint(n_states)
        if delta[state, label] == target:
            continue
        column[:] = delta[:, label]
        redirect(delta, state, label, target)
        n_changes, matters = 0, False
        for source in range(n_states):
            if delta[source, label] != column[source]:
                n_changes, matters = n_changes + 1, matters or taken[source * n_labels + label]
        if state and not visited[state] and n_changes == 1:
            continue  # no trace goes on from there, so the change is free
        uniform = np.random.random()
        if not matters:  # no trace takes the changed transitions, so the score is the same
            continue
        candidate = score(tree, delta, states, uses)
        temperature = hottest * (coldest / hottest) ** (iteration / iterations)
        if candidate - current <= -temperature * math.log(1 - uniform):
            current, visited = candidate, uses.reshape(delta.shape).sum(axis=1) > 0
            mark_taken(tree, states, taken)
            if current < least - 1e-9:
                best, least = delta.copy(), current
        else:
            delta[:, label] = column
    return best, least
