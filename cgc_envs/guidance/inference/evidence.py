"""What each logged episode says about where things were.

An episode shows only the places that it visited. "Visited and not there" is evidence; "never visited" is not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, unknown
from cgc_envs.guidance.inference.problem import Problem

MAX_CONTRADICTORY_SHARE = 0.05


class Sightings(NamedTuple):
    """For one thing, by row: it is wherever the agent is, or it is not."""

    found: Array
    missed: Array


class Evidence(NamedTuple):
    possible: Array
    """(episodes, things): a bit for each place where the thing may have been."""
    dropped: int
    never_seen: list[str]


def sightings(problem: Problem, data: Episodes) -> Iterator[Sightings]:
    """The sightings of each thing in turn."""
    if problem.start is None:
        opening = np.zeros(len(data.labels), bool)
        opening[data.starts[:-1]] = True
    elif problem.start in data.names:
        marks = data.has_any([problem.start])
        opening = marks & ~data.after_first(marks)
    else:
        raise InputError(f"{data.source} never shows the start: {unknown('label', problem.start, sorted(data.names))}")
    under_way = data.after_first(opening)
    task_states = None
    for thing in problem.things:
        found = data.has_any(thing.labels)
        # Whether a thing can already show on the opening row differs between systems, so ask the data.
        in_place = under_way | opening if (found & opening).any() else under_way
        found &= in_place
        missed = in_place & ~found & ~data.after_first(found & data.has_any(thing.steps))
        if thing.seen is None:
            task_states = task_states or _task_states(problem, data)
            before, after = task_states
            allows = np.array([problem.allows(state, thing) for state in problem.task.states])
            # Likewise for whether its step can share a row with another, and whether it waits for the task at all.
            others = data.has_any(step for other in problem.things if other is not thing for step in other.steps)
            allowed, busy = allows[before] | allows[after], others | (~allows[before] & allows[after])
            if (found & ~allowed).sum() <= MAX_CONTRADICTORY_SHARE * found.sum():
                found, missed = found & allowed, missed & allowed  # counting only the finds would bias the result
            if not (found & busy).any():
                missed &= ~busy
        elif found.any() and thing.seen not in data.names:
            cause = unknown("label", thing.seen, sorted(data.names))
            raise InputError(f"{data.source} shows the steps of {thing.name!r} but never its `seen` label: {cause}")
        yield Sightings(found, missed)


def _task_states(problem: Problem, data: Episodes) -> tuple[Array, Array]:
    """The number of the task's state before and after each row."""
    names = problem.task.states
    numbers = {name: number for number, name in enumerate(names)}
    following = Memo[tuple[int, int], int](lambda key: numbers[problem.advance(names[key[0]], data.label_sets[key[1]])])
    idle = all(problem.advance(state, frozenset()) == state for state in names)
    matters = data.has_any(problem.task.propositions) if idle else np.ones(len(data.labels), bool)
    matters[data.starts[:-1]] = True
    rows = np.flatnonzero(matters)
    state, episode, after = 0, -1, []
    for owner, labels in zip(data.episode_of[rows].data, data.labels[rows].data):
        if owner != episode:
            state, episode = numbers[problem.initial], owner
        state = following[state, labels]
        after.append(state)
    by_row = np.array(after, np.int32)[np.cumsum(matters) - 1]
    before = np.roll(by_row, 1)
    before[data.starts[:-1]] = numbers[problem.initial]
    return before, by_row


def gather_evidence(problem: Problem, data: Episodes) -> Evidence:
    """Episodes that contradict the problem are dropped and counted. Past 5% of them, this raises."""
    bits = {place: 1 << number for number, place in enumerate(problem.places)}
    everywhere = sum(bits.values())
    here = data.per_row(lambda labels: sum(bits.get(label, 0) for label in labels))
    here = here.astype(np.min_scalar_type(everywhere))
    possible = np.full((len(data), len(problem.things)), everywhere, np.int64)
    never_seen, faults = [], []
    for number, (thing, (found, missed)) in enumerate(zip(problem.things, sightings(problem, data))):
        if not found.any():
            never_seen.append(thing.name)
            continue
        allowed = np.where(found, here, ~(here * missed)) & everywhere
        possible[:, number] = np.bitwise_and.reduceat(allowed, data.starts[:-1])
        for episode in np.flatnonzero(possible[:, number] == 0)[:1]:
            begin, end = data.starts[episode : episode + 2]
            row = begin + np.argmin(np.bitwise_and.accumulate(allowed[begin:end]))
            place = " and ".join(sorted(data.label_sets[data.labels[row]] & bits.keys()))
            faults.append((row, _contradiction(thing.name, place, found[row], bool(found[begin:row].any()))))
    sound = np.all(possible, axis=1)
    dropped = len(data) - int(sound.sum())
    if dropped > MAX_CONTRADICTORY_SHARE * len(data):
        row, fault = min(faults)
        raise InputError(
            f"{data.where(row)}{fault}. {dropped:,} of {len(data):,} episodes contradict the problem, "
            f"which is more than {MAX_CONTRADICTORY_SHARE:.0%}: "
            "check its start and things, and list every place in `places`"
        )
    return Evidence(possible[sound], dropped, never_seen)


def _contradiction(thing: str, place: str, found: bool, found_earlier: bool) -> str:
    if found and not place:
        return f"{thing} shows on a row that names none of the places"
    if found:
        return f"{thing} is at {place}, but was {'in another place' if found_earlier else 'missing there'} before"
    return f"{thing} is missing from {place}, " + (
        "where it was seen" if found_earlier else "and from every other place"
    )
