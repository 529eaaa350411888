"""Sharing out a team's work."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from cgc_envs.arrays import Memo
from cgc_envs.guidance.follower import Situation
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.guidance.planning.rollouts import SURE

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide

WORTH_A_LOOK = 0.005


class Pending(NamedTuple):
    """A thing's next step, or a step that needs no thing."""

    depth: int
    """How many steps must come before it."""
    site: Site
    thing: int | None


class Dispatcher:
    """Hands out jobs, which are numbers of `guide.paths.goals`."""

    def __init__(self, guide: "PlanGuide") -> None:
        self.guide, self.problem, self.paths = guide, guide.problem, guide.paths
        self.jobs = Memo(self._list_jobs)
        """By situation, the goals in order of urgency, one to a place."""

    def assign(self, situation: Situation, cells: Sequence[int], fallback: int) -> tuple[int, ...]:
        """A job for each agent. The agents that are nearest take the most pressing jobs."""
        ranked = self.jobs[situation] or [fallback]
        jobs = [ranked[number % len(ranked)] for number in range(len(cells))]
        trips = self.guide.trips[self.paths.field_of[situation.task, jobs], np.array(cells)[:, None]]
        # Squares, since the slowest job sets the pace; the first job is the one that the others wait for.
        urgency = 1 + 2.0 ** -np.arange(len(jobs))
        return tuple(jobs[column] for column in linear_sum_assignment(trips**2 * urgency)[1])

    def next_goal(self, job: int, labels: Collection[str]) -> int:
        place = self.paths.goals[job].site.place
        if self.guide.names_steps_alone and place and place not in labels:
            return self.paths.numbers[Site(None, place)]
        return job

    def feature(self, situation: Situation, goal: int) -> int:
        return self.guide.features.of_field[self.paths.field_of[situation.task, goal]]

    def _list_jobs(self, situation: Situation) -> list[int]:
        numbers = self.paths.numbers
        belief = self.guide.belief.marginals(situation.evidence or self.guide.belief.ignorance)
        scores: dict[str | Site, tuple[float, Site]] = {}
        for depth, step, thing in self._pending(self.problem.task.states[situation.task]):
            if thing is None:
                scores.setdefault(step, (1 / 2**depth, step))
                continue
            for number, (place, chance) in enumerate(zip(self.problem.places, belief[thing])):
                site = Site(step.label, place)
                if chance >= WORTH_A_LOOK and site in numbers:
                    # Where looking cannot settle it, or has not, only trying the step will.
                    is_unclear = situation.looked >> number & 1 or not self.problem.things[thing].seen
                    is_ready = situation.evidence and (chance > SURE or is_unclear)
                    score, earlier = scores.get(place, (0.0, Site(None, place)))
                    scores[place] = (score + chance / 2**depth, site if is_ready and not earlier.label else earlier)
        jobs = [site for _, site in sorted(scores.values(), key=lambda job: -job[0])]
        waiting = [] if situation.evidence else [self.problem.outset]
        return [numbers[site] for site in waiting + jobs]

    def _pending(self, task_state: str) -> list[Pending]:
        queue, seen = [(0, task_state)], {task_state}
        pending: dict[object, Pending] = {}
        for depth, state in queue:
            for move in self.problem.moves[state]:
                if move.target in self.problem.steps_to_accept:
                    pending.setdefault(
                        move.things or move.site, Pending(depth, move.site, min(move.things, default=None))
                    )
                    if move.target not in seen:
                        seen.add(move.target)
                        queue.append((depth + 1, move.target))
        return list(pending.values())
