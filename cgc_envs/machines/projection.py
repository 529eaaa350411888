"""Splitting a team's machine among agents that each see some of its events (Neary et al., 2021).

Events come one at a time. A state can take an event if an edge names it and fires on it alone.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from cgc_envs.errors import InputError, check_choice
from cgc_envs.machines.analysis import fewest_moves
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import holds, names_in
from cgc_envs.machines.machine import RewardMachine

Moves = dict[str, dict[str, str]]
"""For each state, the events that it can take, and where they lead."""


class Projection(NamedTuple):
    """One agent's share of the team's machine."""

    machine: RewardMachine
    """Pays 1 when the agent's share becomes finished, and takes it back if that is undone."""
    state_of: dict[str, str]
    """The agent's state for each state that the team can reach."""
    moves: Moves
    finished: frozenset[str]
    """The agent's states in which the team may be done."""
    steps_left: dict[str, int]
    """From each state, the fewest events to a finished one; or the number of states, if there is no way."""


class Counterexample(NamedTuple):
    """A shortest sequence of events on which the agents and the team's machine disagree, and how they do."""

    trace: tuple[str, ...]
    cause: str


class Split(NamedTuple):
    projections: dict[str, Projection]
    counterexample: Counterexample | None

    @property
    def is_sound(self) -> bool:
        return self.counterexample is None


def split_machine(machine: RewardMachine, events: Mapping[str, Iterable[str]]) -> Split:
    """Project a team's machine onto each agent's events, and check that nothing is lost.

    Run side by side, the projections take an event when all that know it can. The split is sound if they then take
    the same sequences as the team's machine, and are all finished exactly when it accepts.

    :param machine: the team's task, without counters.
    :param events: for each agent's name, the events that it sees.
    :return: each agent's share under `projections`, and `is_sound`, with a `counterexample` if it is not.
    """
    if not events:
        raise InputError("name at least one agent and its events")
    seen_by = {agent: [names] if isinstance(names, str) else list(names) for agent, names in events.items()}
    for agent, names in seen_by.items():
        for name in names:
            check_choice(f"event of {agent}", name, list(machine.propositions))
    moves, traces = _explore(machine)
    projections = {agent: _project(machine, moves, set(names)) for agent, names in seen_by.items()}
    return Split(projections, _first_disagreement(machine, moves, traces, projections))


def sound_projections(machine: RewardMachine, events: Mapping[str, Iterable[str]]) -> dict[str, Projection]:
    """The projections of `split_machine`, or an error that gives its counter-example."""
    projections, example = split_machine(machine, events)
    if example is not None:
        raise InputError(f"the split is not sound: on `{' '.join(example.trace)}`, {example.cause}")
    return projections


def event_moves(machine: RewardMachine) -> Moves:
    """The moves of the states that can be reached, from the initial one on."""
    return _explore(machine)[0]


def _explore(machine: RewardMachine) -> tuple[Moves, dict[str, tuple[str, ...]]]:
    """The moves of the states that can be reached, nearest first, and a shortest trace to each."""
    if machine.counters:
        raise InputError("a machine with counters cannot be split")
    moves: Moves = {}
    queue = [machine.definition.initial]
    traces: dict[str, tuple[str, ...]] = {queue[0]: ()}
    for state in queue:
        edges = machine.edges[state]
        if machine.fire(state, ())[0] != state:
            raise InputError(
                f"the state {state!r} is left when nothing happens, but a split needs an event on each move"
            )
        moves[state] = {}
        for event in dict.fromkeys(name for edge in edges for name in names_in(edge.formula)):
            edge = next((edge for edge in edges if holds(edge.formula, (event,))), None)
            if edge is None or (edge.target == state and event not in names_in(edge.formula)):
                continue
            moves[state][event] = edge.target
            if edge.target not in traces:
                traces[edge.target] = (*traces[state], event)
                queue.append(edge.target)
    if machine.accepting.isdisjoint(moves):
        raise InputError("the machine accepts no sequence of single events, so there is no task to split")
    return moves, traces


def _merge_states(moves: Moves, seen: set[str]) -> dict[str, str]:
    """Merge states that an unseen event joins, and then the targets of merged states on one event."""
    merged = DisjointSet(moves)
    ways_out = {state: {event: out[event] for event in out if event in seen} for state, out in moves.items()}
    to_merge = [(state, out[event]) for state, out in moves.items() for event in out if event not in seen]
    while to_merge:
        one, other = (merged[state] for state in to_merge.pop())
        if merged.merge(one, other):
            kept, gone = (one, other) if merged[one] == one else (other, one)
            for event, target in ways_out.pop(gone).items():
                to_merge.append((ways_out[kept].setdefault(event, target), target))
    names: dict[str, str] = {}
    return {state: names.setdefault(merged[state], f"u{len(names)}") for state in moves}


def _project(team: RewardMachine, team_moves: Moves, seen: set[str]) -> Projection:
    state_of = _merge_states(team_moves, seen)
    moves: Moves = {state: {} for state in state_of.values()}
    for state, out in team_moves.items():
        moves[state_of[state]] |= {event: state_of[target] for event, target in out.items() if event in seen}
    finished = frozenset(state_of[state] for state in state_of if state in team.accepting)
    hopeful = {state_of[state] for state in state_of if state not in team.failing}
    initial, *later = moves
    pairs = ((state, target) for state, out in moves.items() for target in out.values())
    steps_left = dict.fromkeys(moves, len(moves)) | fewest_moves(pairs, finished)
    definition = Definition(
        initial,
        edges=[
            Edge(state, target, event, reward=(target in finished) - (state in finished))
            for state, out in moves.items()
            for event, target in out.items()
        ],
        accepting=[state for state in later if state in finished and not moves[state]],
        failing=[state for state in later if state not in hopeful],
        # From the end backwards, or an agent that starts in the corner would see only zeros, which PettingZoo warns of.
        states=sorted(moves, key=steps_left.__getitem__),
        propositions=[event for event in team.propositions if event in seen],
    )
    return Projection(RewardMachine(definition), state_of, moves, finished, steps_left)


def _first_disagreement(
    team: RewardMachine, moves: Moves, traces: dict[str, tuple[str, ...]], projections: dict[str, Projection]
) -> Counterexample | None:
    """The agents can follow every move of the team that one of them sees, so each team state needs one look."""
    shares = projections.values()
    knowing = {event: [share for share in shares if event in share.machine.propositions] for event in team.propositions}
    found = []
    for state, trace in traces.items():
        if state not in team.accepting and all(share.state_of[state] in share.finished for share in shares):
            found.append(Counterexample(trace, "every agent is finished, but the team is not"))
        for event, knowers in knowing.items():
            if event in moves[state]:
                if not knowers:
                    found.append(Counterexample((*trace, event), f"no agent sees {event}"))
            elif knowers and all(event in share.moves[share.state_of[state]] for share in knowers):
                found.append(Counterexample((*trace, event), f"the agents take {event} where the team does not"))
    return min(found, key=lambda example: len(example.trace), default=None)
