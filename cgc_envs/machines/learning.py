"""Learning a machine from traces: LRM (Toro Icarte et al., 2019).

N(u, l) holds the outcomes seen right after the label set l in machine state u. A good memory makes these sets small,
so the search minimises the sum of log |N(u, l)| over all trace positions. The paper's outcome is the next label set.
Ours is that and its reward, so that a cue which predicts only the reward is remembered too.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from tqdm import trange

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError, check_count
from cgc_envs.machines import learning_kernels as kernels
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import all_of, negate
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.traces import Traces, Tree

MAX_STATES = 64
NODE_VISITS = 6_000_000_000
"""The search's default effort, as iterations × tree nodes. Counting work and not seconds keeps it repeatable."""
MAX_ITERATIONS = 2_000_000
RESTARTS = 12


class Learned(NamedTuple):
    machine: RewardMachine
    score: float
    delta: Array
    """(states, label sets): the transitions, over the label sets as `Traces` numbers them."""


def traces_of(*batches: Any) -> Traces:
    """From `Episodes`."""
    traces = Traces()
    for data in batches:
        for begin, end in zip(data.starts[:-1], data.starts[1:]):
            traces.add(
                data.label_sets, data.labels[begin:end], None if data.rewards is None else data.rewards[begin:end]
            )
    return traces


def learn_machine(data: Any, max_states: int = 10, seed: int = 0, effort: float = 1.0) -> Learned:
    """Learn a machine that predicts labels and rewards. Gives it, its score (lower is better) and its table.

    :param data: `Episodes`.
    :param max_states: the most states that it may have, the paper's u_max; at most 64.
    :param seed: fixes the search.
    :param effort: a multiple of the usual search time.
    """
    return search(traces_of(data), max_states, seed, effort)


def search(
    traces: Traces,
    max_states: int,
    seed: int,
    effort: float = 1.0,
    start: Array | None = None,
    progress_bar: bool = False,
) -> Learned:
    """Annealed local search with restarts. The result is never worse than `start`."""
    check_count("max_states", max_states, high=MAX_STATES)
    if not 0 < effort <= 1000:
        raise InputError(f"effort must be above 0 and at most 1000, not {effort!r}")
    tree, rng = traces.tree(), np.random.default_rng(check_count("seed", seed, low=0))
    idle = padded(np.zeros((0, 0), np.int64), max_states, len(traces.numbers))
    best = idle if start is None else padded(start, *idle.shape)
    least, scale = score_delta(tree, best), max(float(tree.weights.sum()), 1.0)
    iterations = int(effort * min(NODE_VISITS / len(tree.parents), MAX_ITERATIONS) / RESTARTS) + 1
    for restart in trange(RESTARTS, desc="Searching", disable=not progress_bar):
        # Every third search polishes the best so far; the others begin afresh.
        origin, hottest = (best, 3e-4) if restart % 3 == 2 else (idle, 4e-3)
        delta, found = kernels.anneal(tree, origin, iterations, hottest * scale, 2e-5 * scale, int(rng.integers(2**31)))
        if found < least - 1e-6:
            best, least = delta, found
    best = _simplified(tree, best, least)
    return Learned(to_machine(traces, best), score_delta(tree, best), best)


def padded(delta: Array, n_states: int, n_labels: int) -> Array:
    """With further states and label sets, on which the machine stays where it is."""
    full = np.arange(n_states)[:, None].repeat(n_labels, axis=1)
    full[: delta.shape[0], : delta.shape[1]] = delta
    return full


def score_delta(tree: Tree, delta: Array) -> float:
    return kernels.score(tree, delta, np.zeros(len(tree.parents), np.uint32), np.zeros(delta.size, np.int64))


def score_machine(traces: Traces, machine: RewardMachine) -> float:
    """The objective for any machine without counters."""
    names = sorted(machine.states, key=lambda name: name != machine.initial)
    delta = [[names.index(str(machine.fire(name, labels)[0])) for labels in traces.numbers] for name in names]
    return score_delta(traces.tree(), np.array(delta))


def _simplified(tree: Tree, delta: Array, least: float) -> Array:
    """Drop every transition and state that the score does not need."""
    while True:
        before = delta
        for state, label in np.argwhere(delta != np.arange(len(delta))[:, None]):
            trial = delta.copy()
            trial[state, label] = state
            delta = trial if score_delta(tree, trial) <= least + 1e-6 else delta
        for state, other in itertools.permutations(range(len(delta)), 2):
            entered = {0, *delta[delta != np.arange(len(delta))[:, None]].tolist()}
            if state and {state, other} <= entered:  # merging into an unused state would only rename it
                trial = np.where(delta == state, other, delta)
                trial[state] = state
                still_loops = (trial[trial, np.arange(trial.shape[1])] == trial).all()
                delta = trial if still_loops and score_delta(tree, trial) <= least + 1e-6 else delta
        if np.array_equal(before, delta):
            return delta


def to_machine(traces: Traces, delta: Array) -> RewardMachine:
    """Each edge names one whole label set, and pays the mean reward that the traces showed for it."""
    totals, counts = np.zeros((2, *delta.shape))
    states: Numbering[int] = Numbering({0: 0})
    for before, label, after, (entering, repeated, repeats) in traces.walk(delta):
        states.setdefault(after, len(states))
        totals[before, label] += entering
        counts[before, label] += 1
        totals[after, label] += repeated
        counts[after, label] += repeats
    names, edges = sorted(frozenset[str]().union(*traces.numbers)), []
    for state in states:
        for labels, label in traces.numbers.items():
            target, mean = int(delta[state, label]), round(totals[state, label] / max(counts[state, label], 1), 6)
            if target in states and (target != state or mean):
                formula = all_of(*(name if name in labels else negate(name) for name in names))
                edges.append(Edge(f"u{states[state]}", f"u{states[target]}", formula, mean))
    return RewardMachine(
        Definition("u0", edges, states=[f"u{number}" for number in states.values()], propositions=names)
    )
