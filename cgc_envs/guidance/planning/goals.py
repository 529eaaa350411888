"""What a plan may head for, and on which cells the data shows it."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.inference.sensors import Sensors
from cgc_envs.guidance.model.learning import LearnedMap
from cgc_envs.guidance.model.transitions import NO_ACTION

STRAY_SHARE = 0.05
GOOD_VIEW = 0.7
"""A cell is in view of a place if things there are seen this often from it, relative to the best cell."""
LEAST_VIEW = 0.1
ACTING_PATIENCE, SEARCHING_PATIENCE = 12, 100


class Way(IntEnum):
    """How a goal is reached."""

    FINISH = 0  # by completing the task, with no more hidden things
    LOOK = 1  # by standing on one of its cells
    ARRIVE = 2  # by a step that ends on one of its cells
    ACT = 3  # by an action on one of its cells
    GUESS = 4  # the data never showed it: somewhere on or just past its cells


class Goal(NamedTuple):
    site: Site
    way: Way
    cells: tuple[int, ...] = ()
    patience: int = 1
    """The steps on its cells after which, if its step has not happened, its thing is taken to be elsewhere."""
    action: int = NO_ACTION
    """The one that makes its step, for `Way.ACT`."""

    @property
    def in_words(self) -> str:
        if self.site.label is None:
            return f"look in {self.site.place}".replace("_", " ") if self.site.place else "finish"
        return str(self.site).replace("_", " ")


FINISH = Goal(ORIGIN, Way.FINISH)


def cells_of_place(place: str, learned: LearnedMap) -> tuple[int, ...]:
    if learned.landmarks:
        return (learned.landmarks.index(place),)
    return _cells(learned.counts.of([place]).sum(axis=1) > learned.counts.of([]).sum(axis=1) / 2)


def find_goals(problem: Problem, learned: LearnedMap, sensors: Sensors | None) -> list[Goal]:
    """A goal for each of the problem's sites. Without `sensors`, looking at a place means going into it."""
    shown = {site: goal for site in problem.sites if site.label and (goal := _step_goal(site, problem, learned))}
    return [_goal_at(site, problem, learned, sensors, shown) for site in problem.sites]


def _goal_at(
    site: Site, problem: Problem, learned: LearnedMap, sensors: Sensors | None, shown: dict[Site, Goal]
) -> Goal:
    if site == ORIGIN:
        return FINISH
    if site.label is None:
        return Goal(site, Way.LOOK, _view_of(str(site.place), problem, learned, sensors))
    goal = shown.get(site) or next(_guesses(site, problem, learned, shown))
    return goal._replace(patience=_patience(goal, learned))


def _patience(goal: Goal, learned: LearnedMap) -> int:
    if learned.landmarks:  # a place is one cell, so go by how long the step took to come there
        return learned.counts.longest_wait(str(goal.site.label)) or SEARCHING_PATIENCE
    if goal.way is Way.GUESS:
        return min(SEARCHING_PATIENCE, ACTING_PATIENCE * len(goal.cells) or SEARCHING_PATIENCE)
    if learned.is_coarse:
        return round(ACTING_PATIENCE * learned.steps_per_cell * math.sqrt(len(goal.cells)))
    return ACTING_PATIENCE if goal.way is Way.ACT else 1


def _cells(marked: Array) -> tuple[int, ...]:
    return tuple(np.flatnonzero(marked).tolist())


def _view_of(place: str, problem: Problem, learned: LearnedMap, sensors: Sensors | None) -> tuple[int, ...]:
    visible = [thing.seen is not None for thing in problem.things]
    chances = sensors.in_view(problem.places.index(place)) if sensors and not sensors.is_exact else None
    if chances is None or not any(visible) or (view := chances[visible].mean(axis=0)).max() < LEAST_VIEW:
        return cells_of_place(place, learned)
    return _cells(view >= GOOD_VIEW * view.max())


def _step_goal(site: Site, problem: Problem, learned: LearnedMap) -> Goal | None:
    """Where the data shows this step, if it does."""
    counts = learned.counts.of([name for name in site if name])
    if not counts.any():
        return None
    # With only labels to go by, a step that is ever seen to come after arriving takes some time in its place.
    share = 1 - STRAY_SHARE if learned.landmarks else STRAY_SHARE
    on_arrival = counts[:, 0].sum() > share * counts.sum() or (learned.is_coarse and not learned.landmarks)
    ways_in = [0, 1] if learned.is_coarse else [0 if on_arrival else 1]
    rates = counts[:, ways_in].sum(axis=1) / np.maximum(learned.counts.of([])[:, ways_in].sum(axis=1), 1)
    cells = _cells(rates > STRAY_SHARE * rates.max())
    if on_arrival:
        return Goal(site, Way.ARRIVE, cells)
    return Goal(
        site, Way.ACT, cells, action=NO_ACTION if learned.is_coarse else learned.counts.usual_action(str(site.label))
    )


def _guesses(site: Site, problem: Problem, learned: LearnedMap, shown: dict[Site, Goal]) -> Iterator[Goal]:
    """For a step that the data never showed in this place, the best guess first."""
    if site.place is None:
        yield Goal(site, Way.GUESS, tuple(range(learned.model.n_cells)))
    for other, goal in shown.items():
        if other.place == site.place and _happen_together(str(site.label), str(other.label), problem, shown):
            yield goal._replace(site=site)
    owner = problem.owners.get(str(site.label))
    steps = () if owner is None else problem.things[owner].steps
    for step in reversed(steps[: steps.index(site.label)] if site.label in steps else ()):
        if earlier := shown.get(Site(step, site.place)):
            yield Goal(site, Way.GUESS, earlier.cells)
    yield Goal(site, Way.GUESS, cells_of_place(str(site.place), learned))


def _happen_together(label: str, other: str, problem: Problem, shown: dict[Site, Goal]) -> bool:
    """Whether two steps share their cells in each place that showed both, and there are several such places."""
    pairs = [(shown.get(Site(label, place)), shown.get(Site(other, place))) for place in problem.places]
    shared = [not set(one.cells).isdisjoint(two.cells) for one, two in pairs if one and two]
    return len(shared) > 1 and all(shared)
