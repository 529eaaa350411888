"""The main job's first half: from a problem and logged episodes to a guide."""

import difflib
import warnings
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from cgc_envs.arrays import distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_choice, unknown
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.inference.infer import Inference, infer
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import Problem, Site
from cgc_envs.guidance.map_guide import MapGuide, Survey
from cgc_envs.guidance.model.learning import Context, LearnedMap, learn_from_labels, learn_map
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.fields import plan_by_return, plan_ways
from cgc_envs.guidance.planning.findse import FindSE
from cgc_envs.guidance.planning.goals import Goal, Way, cells_of_place, find_goals
from cgc_envs.guidance.planning.paths import Paths
from cgc_envs.guidance.planning.plan import linear_plan
from cgc_envs.guidance.positions import find_positions

PLANS = ("branching", "linear")
METHODS = ("exact", "sampled")
PRIORS = ("data", "uniform")
LIKELY = 0.01
MAX_LISTED = 12


class GuidanceWarning(UserWarning):
    """The data is thin, or an approximation stands in."""


class Logs:
    """The data for the posterior, and the data for the model."""

    def __init__(self, problem: Problem, data: Episodes, map_data: Episodes | None, context: Context) -> None:
        self.data = data.spelt_as(problem.labels)
        self.map_data = self.data if map_data is None else map_data.spelt_as(problem.labels)
        self.context = context

    def learn_map(self, problem: Problem) -> LearnedMap | None:
        """None for a log without positions."""
        located = find_positions(problem, self.map_data, self.context.position)
        return None if located is None else learn_map(problem, self.map_data, located, self.context)

    def survey(self, problem: Problem, learned: LearnedMap, paths: Paths) -> Survey:
        used = [self.data] if self.map_data is self.data else [self.data, self.map_data]
        episodes = sum(map(len, used))
        steps = sum(data.steps for data in used)
        footprint = _footprint(problem, learned, paths.goals)
        return Survey(learned.positions, paths, footprint, episodes, steps, learned.model)


def _footprint(problem: Problem, learned: LearnedMap, goals: list[Goal]) -> Footprint:
    if learned.is_coarse:
        return Footprint({}, np.zeros((0, 2), np.int64))
    cells = {Site(None, place): list(cells_of_place(place, learned)) for place in problem.places}
    for site in [goal.site for goal in goals] if problem.things else [Site(n, None) for n in problem.task.propositions]:
        if site.label:
            cells[site] = np.flatnonzero(learned.counts.of(list(filter(None, site))).any(axis=1)).tolist()
    rows = learned.data.step_rows
    return Footprint(cells, distinct_rows(np.column_stack([learned.cell_of[rows - 1], learned.cell_of[rows]]))[0])


def guide_from_map(problem: Problem, logs: Logs) -> MapGuide:
    """For a task with nothing hidden."""
    data = logs.map_data
    unseen = [label for label in problem.task.propositions if label not in data.names]
    for label in unseen if logs.context.entries is None else ():  # an environment has vouched for their spelling
        if near := difflib.get_close_matches(label, data.names.difference(problem.labels), cutoff=0.8):
            raise InputError(f"{data.source} never shows a label of the task: {unknown('label', label, near)}")
    learned = logs.learn_map(problem) or learn_from_labels(problem, data)
    paths = plan_by_return(problem, learned, logs.context.step_limit)
    notes = [f"The data never shows {', '.join(unseen)}, so the plan leaves that out."] if unseen else []
    return MapGuide(problem, logs.survey(problem, learned, paths), notes)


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
    learned = logs.learn_map(problem)  # first, since a map that changes would be blamed on the things
    cells = learned.cell_of if learned and learned.data is logs.data else None
    inference = infer(problem, logs.data, cells, propositions)
    problem, facts, cautions = inference.problem, list(inference.facts), list(inference.cautions)
    if prior == "uniform":
        inference = replace(inference, posterior=Posterior.uniform(problem))
    learned = learned or learn_from_labels(problem, logs.map_data)
    # The linear plan moves on when it enters a place, so a view from outside is no use to it.
    goals = find_goals(problem, learned, inference.sensors if plan == "branching" else None)
    survey = logs.survey(problem, learned, plan_ways(problem, learned, goals))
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


def _unseen_steps(inference: Inference, paths: Paths) -> list[str]:
    """What the data never showed and an agent is likely to need."""
    problem, marginals, likely = inference.problem, inference.posterior.mixture.marginals, []
    for site, way, cells, *_ in paths.goals:
        if way is not Way.GUESS and (cells or way is Way.FINISH):
            continue
        thing = problem.owners.get(site.label or "")
        if thing is None or (not paths.landmarks and marginals[thing, problem.places.index(str(site.place))] > LIKELY):
            likely.append(str(site))
    return likely if len(likely) <= MAX_LISTED else [*likely[:MAX_LISTED], "and more"]
