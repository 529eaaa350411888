"""Guidance from observational data: the posterior, FindSE's sequence, a plan and its potential."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import check_choice
from cgc_envs.guidance.follower import UNDER_WAY, Aim, Caption
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.inference.infer import infer
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.planning.atlas import Atlas, survey
from cgc_envs.guidance.planning.branching import PlanTooLargeError
from cgc_envs.guidance.planning.findse import FindSE, Route
from cgc_envs.guidance.planning.plan import DONE, Plan, linear_plan
from cgc_envs.guidance.planning.planners import BranchingPlanner, SearchPlanner
from cgc_envs.guidance.positions import Positions
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions

PLANS = ("branching", "linear")
METHODS = ("exact", "sampled")


class GuidanceWarning(UserWarning):
    """The data is thin, some of it was dropped, or an approximation stands in."""


@dataclass(frozen=True, eq=False, repr=False)
class PlanGuide(Guide):
    problem: Problem
    posterior: Posterior
    atlas: Atlas
    routes: list[Route]
    """FindSE's answer, then the runners-up."""
    plan: Plan
    notes: list[str]
    data_episodes: int
    data_steps: int

    @property
    def sequence(self) -> list[str]:
        return self.routes[0].sequence

    @property
    def probability(self) -> float:
        return self.routes[0].probability

    @property
    def machine(self) -> RewardMachine:
        return self.plan.machine

    @property
    def positions(self) -> Positions:
        return self.atlas.positions

    @property
    def has_subgoals(self) -> bool:
        return True

    @property
    def distances(self) -> Array:
        return self.atlas.distances

    def aim_of(self, state: State, propositions: Propositions) -> Aim:
        stage = self.plan.stages.get(str(state))
        return self.aim_at(stage.subgoal, propositions) if stage else super().aim_of(state, propositions)

    def aim_at(self, site: Site, propositions: Propositions) -> Aim:
        number, arrival = self.atlas.numbers[site], propositions.bits.get(site.label or site.place or "", 0)
        return Aim(number, number, arrival, site.label is None, UNDER_WAY)

    def caption_of(self, state: State) -> Caption:
        stage = self.plan.stages.get(str(state))
        if stage is None:
            return Caption(lines=("done",))
        posterior = self.posterior
        rows = posterior.knowing(stage.knowledge or posterior.ignorance).round(2).tolist()
        belief = tuple((thing, tuple(zip(posterior.places, row))) for thing, row in zip(posterior.things, rows))
        return Caption(lines=(stage.subgoal.in_words,), belief=belief)

    @cached_property
    def subgoal_numbers(self) -> Array:
        """Each machine state's subgoal, as a row of the atlas. A terminal state has the origin."""
        stages = self.plan.stages
        return np.array([self.atlas.numbers[stages[s].subgoal if s in stages else ORIGIN] for s in self.machine.states])

    @cached_property
    def trip_lengths(self) -> Array:
        """The atlas's distances with no gaps: from a cell that it does not know, assume the worst."""
        distances, known = self.atlas.distances, np.isfinite(self.atlas.distances)
        worst = np.where(known.any(axis=1), np.nan_to_num(distances).max(axis=1) + 1, self.atlas.travel.mean(axis=0))
        worst[self.atlas.numbers[ORIGIN]] = 0
        return np.where(known, np.maximum(distances, 1), worst[:, None])

    def potentials(self, states: Sequence[State], gamma: float) -> Array:
        """The discounted value of following the plan from each (machine state, cell).

        It is solved as one system. Adding up legs separately leaves cliffs, in front of which agents stall.
        """
        numbers = {state: number for number, state in enumerate(self.machine.states)}
        links = [
            (p, numbers[state], numbers[to]) for state, stage in self.plan.stages.items() for p, to in stage.arrivals
        ]
        chances, sources, targets = zip(*links)
        arrivals = sparse.csr_array((chances, (sources, targets)), shape=(len(numbers), len(numbers)))
        discounts, landings = gamma**self.trip_lengths, self.atlas.landings
        # Only the cells at which trips end take part in the iteration.
        used = np.unique(self.subgoal_numbers)
        stops = np.unique(landings[used[used != self.atlas.numbers[ORIGIN]]])
        stop_of = np.searchsorted(stops, landings).clip(max=max(len(stops) - 1, 0))

        def values_at(cells: Array | slice, at_stops: Array) -> Array:
            landed = np.take_along_axis(arrivals @ at_stops, stop_of[:, cells][self.subgoal_numbers], axis=1)
            values = np.asarray(discounts[:, cells][self.subgoal_numbers] * landed)
            values[numbers[DONE]] = 1
            return values

        at_stops = np.zeros((len(numbers), len(stops)))
        for _ in range(len(numbers) + 1):
            previous, at_stops = at_stops, values_at(stops, at_stops)
            if np.array_equal(previous, at_stops):
                break
        return values_at(slice(None), at_stops)[[numbers[str(state)] for state in states]]

    def __repr__(self) -> str:
        return (
            f"<PlanGuide: {' → '.join(self.sequence)} with probability {self.probability:.3f}, {self.plan.kind} plan>"
        )


def guide_from_data(
    problem: Problem, data: Episodes, plan: str = "branching", method: str = "exact", **sampling: int
) -> PlanGuide:
    check_choice("plan", plan, PLANS)
    check_choice("method", method, METHODS)
    data = data.spelt_as(problem.labels)
    found = infer(problem, data)
    problem, posterior, facts, cautions = found.problem, found.posterior, found.facts, found.cautions
    atlas = survey(problem, data)
    finder = FindSE(problem, posterior, atlas, found.homes)
    routes, approximation = finder.exact() if method == "exact" else finder.sampled(**sampling)
    built = linear_plan(problem, routes[0], posterior.ignorance)
    if plan == "branching":
        built = _closed_loop(problem, posterior, atlas, routes[0]) or built

    if thin := _unseen_steps(problem, posterior, atlas):
        cautions.append(f"The data is too thin to show {', '.join(thin)}; an agent must find that by exploring.")
    if built.kind != plan:
        stand_in = (
            "tries each thing's places in order of probability" if built.kind == "search" else "is the linear one"
        )
        cautions.append(f"The exact branching plan would be too large, so the plan {stand_in}.")
    if approximation:
        (facts if method == "sampled" else cautions).append(f"FindSE is approximate: {approximation}.")
    for caution in cautions:
        warnings.warn(caution, GuidanceWarning, stacklevel=3)
    return PlanGuide(problem, posterior, atlas, routes, built, facts + cautions, len(data), data.steps)


def _closed_loop(problem: Problem, posterior: Posterior, atlas: Atlas, route: Route) -> Plan | None:
    try:
        return BranchingPlanner(problem, posterior, atlas).build()
    except PlanTooLargeError:
        return search_plan(problem, posterior, route)


def search_plan(problem: Problem, posterior: Posterior, route: Route) -> Plan | None:
    try:
        return SearchPlanner(problem, posterior, route).build()
    except PlanTooLargeError:
        return None


def _unseen_steps(problem: Problem, posterior: Posterior, atlas: Atlas) -> list[str]:
    """What the data never showed and an agent is likely to need."""
    marginals = posterior.mixture.marginals
    likely = []
    for site in atlas.unseen:
        thing = problem.owners.get(site.label or "")
        if thing is None or (
            len(atlas.positions.cells) and marginals[thing, problem.places.index(str(site.place))] > 0.01
        ):
            likely.append(str(site))
    return likely[:12] + ["and more"] * (len(likely) > 12)
