"""Plans that are finite machines, whose states each name a subgoal. Among them is the paper's linear plan."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.problem import Problem, Site
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.machines.definition import Definition, Edge
from cgc_envs.machines.formulas import Formula, all_of
from cgc_envs.machines.machine import RewardMachine, State

DONE, FAILED = "task.done", "task.failed"
Knowledge = tuple[int, ...]
"""For each thing, a bit for every place where it may still be."""


class Features(NamedTuple):
    """The subgoals that a learner can be shown. Goals that lie the same way are one subgoal."""

    names: tuple[str, ...]
    of_field: dict[int, int]
    from_outside: dict[int, int]
    """The feature that a field is shown as until the agent enters its place, where that leads the very same way.

    A learner then needs to learn the way to a place only once, and not again for each step that may happen there.
    """

    def shown(self, field: int, has_entered: bool) -> int:
        return self.of_field[field] if has_entered else self.from_outside.get(field, self.of_field[field])


@dataclass(frozen=True)
class Stage:
    """What a plan's state means."""

    subgoal: Site
    task_state: State
    knowledge: Knowledge | None
    """None until things are in place."""
    arrivals: list[tuple[float, State]]
    """The plan's next state on reaching the subgoal, with its estimated probability."""


@dataclass(frozen=True)
class Plan:
    machine: RewardMachine
    stages: dict[State, Stage]
    """For every state that is not terminal."""

    def values(self, fields: Sequence[int], discounts: Array, landings: Array) -> Array:
        """(stages, cells): the discounted value of following the plan, where finishing is worth 1.

        It is solved as one system. Adding up legs separately leaves cliffs, in front of which agents stall.

        :param fields: Each stage's field.
        :param discounts: (fields, cells): the discount over the trip to the subgoal.
        :param landings: (fields, cells): the cell at which that trip ends.
        """
        numbers = {state: number for number, state in enumerate(self.stages)}
        finishing, arrivals = np.zeros((len(numbers), 1)), sparse.dok_array((len(numbers), len(numbers)))
        for number, stage in enumerate(self.stages.values()):
            for chance, target in stage.arrivals:
                if target in numbers:
                    arrivals[number, numbers[target]] += chance
                elif target == DONE:
                    finishing[number] += chance
        following = arrivals.tocsr()
        stops = np.unique(landings[np.unique(fields)])  # only the cells at which trips end take part
        stop_of = np.searchsorted(stops, landings)

        def values_at(cells: Array | slice, at_stops: Array) -> Array:
            landed = np.take_along_axis(following @ at_stops + finishing, stop_of[:, cells][fields], axis=1)
            return np.asarray(discounts[:, cells][fields] * landed)

        at_stops = np.zeros((len(numbers), len(stops)))
        for _ in range(len(numbers) + 1):
            previous, at_stops = at_stops, values_at(stops, at_stops)
            if np.allclose(previous, at_stops, rtol=1e-13, atol=0):
                break
        return values_at(slice(None), at_stops)


def ignorance_in(problem: Problem) -> Knowledge:
    return ((1 << len(problem.places)) - 1,) * len(problem.things)


def linear_plan(problem: Problem, route: Route) -> Plan:
    """The paper's chain (its Figure 2). It is open-loop: it waits for each step wherever the thing turns out to be."""
    links: list[tuple[Site, frozenset[str], str]] = []
    if problem.start:
        links.append((problem.outset, frozenset([problem.start]), problem.initial))
    state, place = problem.initial, None
    for move in route.moves:
        if move.place and (move.place != place or not move.labels):
            links.append((Site(None, move.place), frozenset([move.place]), state))
        if move.labels or not move.place:
            links.append((move.site, move.labels, state))
        state, place = move.target, move.place
    names = [f"{number}_{site.name}" for number, (site, _, _) in enumerate(links)] + [DONE]
    edges, stages = [], dict[State, Stage]()
    for number, (site, labels, state) in enumerate(links):
        ways: list[tuple[Formula, str]] = [(all_of(*sorted(labels)), names[number + 1])]
        following = links[number + 1 : number + 2]
        if site.label is None and following and following[0][0].label and following[0][0].place == site.place:
            ways.insert(
                0, (all_of(ways[0][0], *sorted(following[0][1])), names[number + 2])
            )  # arriving may do the step
        edges += [Edge(names[number], target, formula, float(target == DONE)) for formula, target in ways]
        waiting = problem.start and number == 0
        stages[names[number]] = Stage(
            site, state, None if waiting else ignorance_in(problem), [(1.0, names[number + 1])]
        )
    return Plan(RewardMachine(Definition(names[0], edges, [DONE], states=names, source="the plan")), stages)
