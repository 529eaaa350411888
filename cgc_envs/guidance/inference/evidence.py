"""What each logged episode says about where things were.

An episode shows only where it looked. "Looked and saw nothing" is evidence; "never looked" is not.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array, Numbering, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.data.task_replay import replay_task
from cgc_envs.errors import InputError
from cgc_envs.guidance.inference.problem import Problem

MAX_STRAY_SHARE = 0.05
MAX_VIEW_ENTRIES = 100_000
AFTER_NOTHING, AFTER_SIGHTING, FIRST_LOOK = range(3)
"""What the episode's previous look from the same viewpoint gave."""


class Sightings(NamedTuple):
    """For one thing, by row."""

    looks: Array
    """The thing was in place and could have shown."""
    hits: Array
    """It showed: its `seen` label held, or one of its steps."""
    steps: Array


class Viewpoints(NamedTuple):
    """Where looks are taken from: a cell with its place, or only a place where there are no positions.

    An area is a set of place labels that hold together. The first areas are the places in order, and then no place.
    """

    of_row: Array
    area: Array
    """Each viewpoint's area."""
    area_places: Array
    """(areas, places + 1): whether the area is in each place. None is in the last, which is nowhere."""

    @property
    def same_place(self) -> Array:
        """(viewpoints, places + 1): whether the viewpoint is in each place."""
        return np.asarray(self.area_places[self.area])


class Looks(NamedTuple):
    """The evidence about one thing."""

    counts: sparse.csr_array
    """(episodes, viewpoints × 3 × 2): looks by viewpoint, by the previous look from there, and by their result."""
    allowed: Array
    """(episodes, places + 1): where the thing can have been, given where its steps happened."""

    def of(self, episodes: Array) -> "Looks":
        """The evidence of the episodes with these numbers."""
        counts = self.counts[episodes]
        counts.sum_duplicates()
        return Looks(counts, self.allowed[episodes])


def sightings(problem: Problem, data: Episodes) -> Iterator[Sightings]:
    """The sightings of each thing in turn. A thing may be gone after its first step, so looks end there."""
    if problem.start is None:
        opening = np.zeros(len(data.labels), bool)
        opening[data.starts[:-1]] = True
    else:
        marks = data.has_any([problem.start])
        opening = marks & ~data.after_first(marks)
    under_way = data.after_first(opening)
    task_states = None
    for thing in problem.things:
        hits = data.has_any(thing.labels)
        # Whether a thing can already show on the opening row differs between systems, so ask the data.
        in_place = under_way | opening if (hits & opening).any() else under_way
        steps = data.has_any(thing.steps) & in_place
        looks = in_place & ~data.after_first(steps)
        if thing.seen is None:
            task_states = task_states or replay_task(problem.task, data)
            before, after, _ = task_states
            allows = np.array([problem.allows(state, thing) for state in problem.task.states])
            # Likewise for whether its step can share a row with another, and whether it waits for the task at all.
            others = data.has_any(step for other in problem.things if other is not thing for step in other.steps)
            allowed, busy = allows[before] | allows[after], others | (~allows[before] & allows[after])
            if (steps & ~allowed).sum() <= MAX_STRAY_SHARE * steps.sum():
                steps, looks = steps & allowed, looks & allowed  # counting only the finds would bias the result
            if not (steps & busy).any():
                looks &= ~busy
        yield Sightings(looks, hits & looks, steps)


def find_viewpoints(places: tuple[str, ...], data: Episodes, cells: Array | None) -> Viewpoints:
    """Number the viewpoints of a log. With too many cells to learn about each, only the places count."""
    areas: Numbering[frozenset[str]] = Numbering({frozenset([place]): number for number, place in enumerate(places)})
    areas[frozenset()] = len(places)
    area_of_row = data.per_row(lambda labels: areas[labels.intersection(places)])
    area_places = np.array([[place in area for place in (*places, None)] for area in areas])
    if cells is None or cells.max() * len(places) > MAX_VIEW_ENTRIES:
        return Viewpoints(area_of_row, np.arange(len(areas)), area_places)
    pairs, of_row = distinct_rows(np.column_stack([cells, area_of_row]))
    return Viewpoints(of_row, pairs[:, 1], area_places)


def count_looks(data: Episodes, views: Viewpoints, shown: list[Sightings]) -> list[Looks]:
    """Each thing's evidence, from its sightings."""
    n_views, same_place = len(views.area), views.same_place
    stays = data.episode_of.astype(np.int64) * n_views + views.of_row
    order = np.argsort(stays, kind="stable")  # an episode's looks from one viewpoint come together, in order of time
    stays, first_columns = stays[order], (6 * views.of_row[order]).astype(np.int32)
    evidence = []
    for looks, hits, steps in shown:
        kept = looks.take(order)
        stay, result = stays[kept], hits.take(order)[kept].view(np.int8)
        previous = np.full(len(stay), FIRST_LOOK, np.int8)
        np.copyto(previous[1:], result[:-1], where=stay[1:] == stay[:-1])
        ends = np.searchsorted(stay, np.arange(len(data) + 1) * n_views).astype(np.int32)
        parts = np.ones(len(stay), np.float32), first_columns[kept] + (2 * previous + result), ends
        allowed = np.zeros((len(data), same_place.shape[1]), bool)
        np.logical_or.at(allowed, data.episode_of[steps], same_place[views.of_row[steps]])
        allowed[~allowed.any(axis=1)] = True
        evidence.append(Looks(sparse.csr_array(parts, shape=(len(data), 6 * n_views)), allowed))
    return evidence


def check_steps(problem: Problem, data: Episodes, views: Viewpoints, shown: list[Sightings]) -> None:
    """Raise if a thing's steps happen outside the places, or in two of them, too often to be stray labels."""
    for thing, sighted in zip(problem.things, shown):
        rows = np.flatnonzero(sighted.steps)
        episodes, places = data.episode_of[rows], views.same_place[views.of_row[rows]]
        outside = places.sum(axis=1) == 0
        moved = (np.diff(episodes, prepend=-1) == 0) & ~(places & np.roll(places, 1, axis=0)).any(axis=1)
        stray = np.flatnonzero(outside | moved)
        count = len(np.unique(episodes[stray]))
        if count > max(1, MAX_STRAY_SHARE * len(data)):
            fault = "on a row that names none of the places" if outside[stray[0]] else "away from its earlier step"
            raise InputError(
                f"{data.where(rows[stray[0]])}a step of {thing.name} happens {fault}. {count:,} of {len(data):,} "
                "episodes have such a step: check the problem's things, and list every place in `places`"
            )
