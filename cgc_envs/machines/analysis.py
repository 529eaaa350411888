"""What can be said of a machine without an environment."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Key
from cgc_envs.errors import InputError, at_line
from cgc_envs.machines.definition import Edge
from cgc_envs.machines.formulas import Constraints, all_of, negate, to_text, witness
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

MAX_VALUED_STATES = 200_000
MAX_PAIRS = 2000


class Move(NamedTuple):
    """An edge from one state, counters included, and how many labels must hold at once for it to fire."""

    n_labels: int
    target: int
    reward: float


def firing_edges(edges: list[Edge]) -> Iterator[tuple[Edge, frozenset[str] | None]]:
    """Each edge, with a small label set that fires it and no earlier edge, or None if there is no such set."""
    missed = Constraints()
    for edge in edges:
        tests = (f"{name} == 0" if zero else negate(f"{name} == 0") for name, zero in edge.is_zero.items())
        condition = all_of(edge.formula, *tests)
        yield edge, missed.witness(condition)
        missed.add(negate(condition))


def find_faults(machine: RewardMachine) -> list[str]:
    """Edges that can never fire and states that cannot be reached. Any counter may be zero or not."""
    source = machine.definition.source
    faults, successors = [], {}
    for state, edges in machine.edges.items():
        successors[state] = set[str]()
        for edge, labels in firing_edges(edges):
            if labels is not None:
                successors[state].add(edge.target)
            elif edge.line or not any(other.line for other in edges):  # not one that a reader added
                cause = "it is never true" if witness(edge.formula) is None else "earlier edges cover it"
                text = f"{edge.source} -> {edge.target} : {to_text(edge.formula)}"
                faults.append(f"{at_line(source, edge.line)}the edge `{text}` can never fire: {cause}")
    reached = [machine.definition.initial]
    seen = set(reached)
    for state in reached:
        reached += successors[state] - seen
        seen |= successors[state]
    written = {edge.target for edge in machine.definition.edges if edge.line}
    added = {edge.target for edge in machine.definition.edges if written and not edge.line} - written
    unreachable = (state for state in machine.states if state not in seen and state not in added)
    return faults + [f"{source}: the state {state!r} cannot be reached" for state in unreachable]


def counter_bound(machine: RewardMachine) -> int:
    """The largest counter value that `state_values` tells apart."""
    room = (MAX_VALUED_STATES / 10 / len(machine.states)) ** (1 / max(len(machine.counters), 1))
    return max(1, min(int(room) // 2, 64 + max(map(abs, machine.definition.counters.values()), default=0)))


def fewest_moves(moves: Iterable[tuple[Key, Key]], ends: Iterable[Key]) -> dict[Key, int]:
    """How many (source, target) moves lead to one of the `ends`, from each state that has a way. Nearest first."""
    sources: dict[Key, list[Key]] = {}
    for source, target in moves:
        sources.setdefault(target, []).append(source)
    queue = list(ends)
    counts = dict.fromkeys(queue, 0)
    for state in queue:
        for source in sources.get(state, ()):
            if source not in counts:
                counts[source] = counts[state] + 1
                queue.append(source)
    return counts


def edges_left(machine: RewardMachine) -> dict[State, int]:
    """The fewest edges to acceptance, from each state that has a way there. Counters are as in `state_values`."""
    states, sources, targets, _ = _graph(machine)
    moves = ((states[source], states[target]) for source, target in zip(sources.tolist(), targets.tolist()))
    return fewest_moves(moves, (state for state in states if machine.split(state)[0] in machine.accepting))


def state_values(machine: RewardMachine, discount: float) -> dict[State, float]:
    """The best discounted reward from each state, if labels could be had at will.

    Counters are held within `counter_bound`, and a reward function counts as 0.
    """
    states, sources, targets, rewards = _graph(machine)
    open_states, first = np.unique(sources, return_index=True)
    values = np.zeros(len(states))
    for _ in range(int(np.log(1e-9) / np.log(discount))):
        values[open_states] = np.maximum.reduceat(rewards + discount * values[targets], first)
    return dict(zip(states, values.tolist()))


def _graph(machine: RewardMachine) -> tuple[list[State], Array, Array, Array]:
    """The states that can be reached; and the source, target and reward of each move between them but shortcuts."""
    bound = counter_bound(machine)
    states = [machine.clip(machine.initial, bound)]
    numbers = {states[0]: 0}
    firing: dict[tuple[object, ...], list[tuple[Edge, int]]] = {}
    moves: list[list[Move]] = []
    for state in states:
        name = machine.split(state)[0]
        moves.append([])
        if name in machine.terminal:
            continue
        enabled = machine.enabled_edges(state)
        key = (name, *map(id, enabled))
        if key not in firing:
            stay = Edge(name, name, True, machine.definition.default_reward)
            untested = [Edge(name, edge.target, edge.formula, edge.reward, {}, edge.changes) for edge in enabled]
            found = firing_edges([*untested, stay])
            firing[key] = [(edge, len(labels)) for edge, labels in found if labels is not None]
        for edge, n_labels in firing[key]:
            target = machine.clip(machine.follow(state, edge), bound)
            if numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
            moves[-1].append(Move(n_labels, numbers[target], 0.0 if callable(edge.reward) else edge.reward))
        if len(states) > MAX_VALUED_STATES:
            raise InputError(f"the machine has over {MAX_VALUED_STATES:,} states with its counters: too many")
    sources, targets, rewards = np.array(list(_without_shortcuts(moves))).reshape(-1, 3).T
    return states, sources.astype(int), targets.astype(int), rewards


def _without_shortcuts(moves: list[list[Move]]) -> Iterator[tuple[int, int, float]]:
    """A shortcut needs several labels at once, to get where two moves that each need fewer also lead.

    `F(a & F b)` has one, on `a and b`. Such labels seldom coincide, and counting on it would make `a` no progress.
    """
    fewest_labels = [{move.target: move.n_labels for move in sorted(own, reverse=True)} for own in moves]
    for source, own in enumerate(moves):
        for n_labels, target, reward in own:
            middles = (state for state, needed in fewest_labels[source].items() if needed < n_labels)
            has_way_round = n_labels > 1 and any(
                middle not in (source, target) and fewest_labels[middle].get(target, n_labels) < n_labels
                for middle in middles
            )
            if not has_way_round:
                yield source, target, reward


def check_task(guided: RewardMachine, paid: RewardMachine, propositions: Propositions) -> None:
    """Raise if some labels, one after another, finish the guide's task but not the one that pays."""
    if guided == paid or not paid.accepting:
        return
    ours, theirs = MachineTable(guided, propositions), MachineTable(paid, propositions)
    ways: dict[tuple[int, int], tuple[str, ...]] = {(ours.initial, theirs.initial): ()}
    queue = list(ways)
    for state, other in itertools.islice(queue, MAX_PAIRS):  # the queue grows on the way
        if theirs.accepting[other]:
            continue
        if ours.accepting[state]:
            way = ", ".join(ways[state, other])
            raise InputError(f"the guide is for another task: {way} finishes its task, but not this environment's")
        for name in () if ours.terminal[state] else guided.propositions:
            bit = propositions.bits[name]
            pair = ours.moves[state][bit].target, other if theirs.terminal[other] else theirs.moves[other][bit].target
            if pair not in ways:
                ways[pair] = (*ways[state, other], name)
                queue.append(pair)
