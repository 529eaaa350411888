"""The main job's first half: from a problem and logged episodes to a guide."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_choice, unknown
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.inference.discovery import check_nothing_is_hidden
from cgc_envs.guidance.inference.infer import Inference, infer
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.map_guide import MapGuide, Survey
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.findse import FindSE
from cgc_envs.guidance.planning.goals import FINISH, Goal, Way, cells_of_place, find_goals
from cgc_envs.guidance.planning.map import Map
from cgc_envs.guidance.planning.paths import DETOUR, ShortestPaths, find_paths
from cgc_envs.guidance.planning.plan import linear_plan
from cgc_envs.guidance.positions import Positions, find_positions, steps_per_cell

PLANS = ("branching", "linear")
METHODS = ("exact", "sampled")
PRIORS = ("data", "uniform")
LIKELY = 0.01
MAX_LISTED = 12


class GuidanceWarning(UserWarning):
    """The data is thin, or an approximation stands in."""


class Logs:
    """The data for the posterior, the data for the map, and where each row of those is."""

    def __init__(
        self, problem: Problem, data: Episodes, map_data: Episodes | None, columns: Sequence[int] | None
    ) -> None:
        self.data = data.spelt_as(problem.labels)
        self.map_data = self.data if map_data is None else map_data.spelt_as(problem.labels)
        self.positions: Positions
        self.positions, self._cell_of = find_positions(problem, self.map_data, columns)

    @property
    def cells(self) -> Array | None:
        """Each row's cell in `data`, if that is also the map's data."""
        return self._cell_of if self.map_data is self.data else None

    def learn_map(self, problem: Problem) -> Map:
        if self._cell_of is None:
            fixed = [label for label in problem.task.propositions if label not in problem.owners]
            landmarks = dict.fromkeys([*problem.places, *filter(None, [problem.start]), *fixed])
            return Map.from_labels(self.map_data, list(landmarks))
        learned = Map(self.map_data, slice(None), self._cell_of, len(self.positions.cells), self.positions.is_binned)
        learned.steps_per_cell = steps_per_cell(self.positions, self._cell_of, learned.is_step)
        return learned

    def survey(self, problem: Problem, learned: Map, goals: list[Goal]) -> Survey:
        used = [self.data] if self.map_data is self.data else [self.data, self.map_data]
        episodes, steps = sum(map(len, used)), sum(data.steps for data in used)
        footprint = _footprint(problem, learned, goals)
        return Survey(self.positions, find_paths(problem, learned, goals), footprint, episodes, steps)


def _footprint(problem: Problem, learned: Map, goals: list[Goal]) -> Footprint:
    if learned.is_coarse:
        return Footprint({}, np.zeros((0, 2), np.int64))
    cells = {Site(None, place): list(cells_of_place(place, learned)) for place in problem.places}
    for site in [goal.site for goal in goals] if problem.things else [Site(n, None) for n in problem.task.propositions]:
        if site.label:
            cells[site] = np.flatnonzero(learned.counts_of(list(filter(None, site))).any(axis=1)).tolist()
    return Footprint(cells, distinct_rows(learned.tries[0][:, ::2].astype(np.int64))[0])


def guide_from_map(problem: Problem, logs: Logs) -> MapGuide:
    """For a task with nothing hidden."""
    names = logs.map_data.names
    if names.isdisjoint(problem.task.propositions):
        cause = unknown("label", next(iter(problem.task.propositions), ""), sorted(names))
        raise InputError(f"{logs.map_data.source} shows none of the task's labels: {cause}")
    learned = logs.learn_map(problem)
    if not learned.is_coarse:
        check_nothing_is_hidden(problem, logs.map_data, learned.cell_of)
    guide = MapGuide(problem, logs.survey(problem, learned, [FINISH]), [])
    paths = guide.paths
    field = paths.field(ORIGIN, 0 if problem.task.counters else problem.task.states.index(problem.initial))
    unseen = [label for label in problem.task.propositions if label not in names]
    # A label that was never seen is priced above all the map's moves together.
    if not paths.distances[field, paths.origins.argmax()] % DETOUR <= (learned.lengths.sum() if unseen else np.inf):
        cause = f", as it never shows {', '.join(unseen)}" if unseen else ""
        raise InputError(f"{logs.map_data.source} shows no way to complete the task{cause}: log more, or use explore")
    return guide


def guide_from_data(
    problem: Problem,
    logs: Logs,
    plan: str,
    method: str,
    prior: str,
    propositions: Collection[str] | None,
    sampling: dict[str, int],
) -> PlanGuide:
    """For a task with hidden things. `find_guidance` explains the arguments."""
    check_choice("plan", plan, PLANS)
    check_choice("method", method, METHODS)
    check_choice("prior", prior, PRIORS)
    inference = infer(problem, logs.data, logs.cells, propositions)
    problem, facts, cautions = inference.problem, list(inference.facts), list(inference.cautions)
    if prior == "uniform":
        inference = replace(inference, posterior=Posterior.uniform(problem))
    learned = logs.learn_map(problem)
    # The linear plan moves on when it enters a place, so a view from outside is no use to it.
    goals = find_goals(problem, learned, inference.sensors if plan == "branching" else None)
    survey = logs.survey(problem, learned, goals)
    finder = FindSE(problem, inference.posterior, survey.paths, inference.homes)
    routes, approximation = finder.exact() if method == "exact" else finder.sampled(**sampling)
    if thin := _unseen_steps(inference, survey.paths):
        cautions.append(f"The data is too thin to show {', '.join(thin)}; an agent must find that by exploring.")
    if approximation:
        (facts if method == "sampled" else cautions).append(f"FindSE is approximate: {approximation}.")
    for caution in cautions:
        warnings.warn(caution, GuidanceWarning, stacklevel=3)
    written = linear_plan(problem, routes[0]) if plan == "linear" else None
    return PlanGuide(problem, survey, facts + cautions, inference, routes, plan, written)


def _unseen_steps(inference: Inference, paths: ShortestPaths) -> list[str]:
    """What the data never showed and an agent is likely to need."""
    problem, marginals, likely = inference.problem, inference.posterior.mixture.marginals, []
    for site, way, cells, _ in paths.goals:
        if way is not Way.GUESS and (cells or way is Way.FINISH):
            continue
        thing = problem.owners.get(site.label or "")
        if thing is None or (not paths.landmarks and marginals[thing, problem.places.index(str(site.place))] > LIKELY):
            likely.append(str(site))
    return likely if len(likely) <= MAX_LISTED else [*likely[:MAX_LISTED], "and more"]
