"""Splitting a plan's work among a team: one shared belief, and a subgoal for each agent."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.plan import Stage

WORTH_A_LOOK = 0.005


class Dispatcher:
    """Hands out subgoals, as numbers of sites in the guide's atlas, whenever the team's situation changes."""

    def __init__(self, guide: Guide) -> None:
        if not isinstance(guide, PlanGuide) or guide.plan.kind != "branching":
            raise InputError("a team needs the branching plan, whose states hold the shared belief")
        self.guide, self.problem, self.numbers = guide, guide.problem, guide.atlas.numbers
        self.names = list(dict.fromkeys(site.name for site in guide.atlas.sites))
        self.feature_of = [self.names.index(site.name) for site in guide.atlas.sites]
        """What an agent is shown of its subgoal: the name, without the place that it is already in."""
        self._stages = [guide.plan.stages.get(state) for state in guide.machine.states]
        situations = [stage and (stage.task_state, stage.knowledge) for stage in self._stages]
        first = {situation: number for number, situation in reversed(list(enumerate(situations)))}
        self.situation_of = [first[situation] for situation in situations]
        self._jobs = Memo(self._list_jobs)
        self._assignments = Memo(self._assign)
        self.approach = [self.numbers[Site(None, site.place)] if site.place else n for site, n in self.numbers.items()]
        """For each site, the subgoal while the agent is not yet in its place."""

    def assign(self, state: int, cells: Sequence[int]) -> list[int]:
        """A job for each agent. The agents that are nearest take the most pressing jobs."""
        return self._assignments[self.situation_of[state], tuple(cells)]

    def _assign(self, key: tuple[int, tuple[int, ...]]) -> list[int]:
        situation, cells = key
        ranked = self._jobs[situation]
        jobs = [ranked[number % len(ranked)] for number in range(len(cells))]
        trips = self.guide.trip_lengths[np.ix_(jobs, cells)].T
        # Squares, since the slowest job sets the pace; the first job is the one that the others wait for.
        urgency = 1 + 2.0 ** -np.arange(len(jobs))
        return [jobs[column] for column in linear_sum_assignment(trips**2 * urgency)[1]]

    def _list_jobs(self, situation: int) -> list[int]:
        """Sites in order of urgency, one to a place."""
        stage = self._stages[situation]
        if stage is None:
            return [0]
        belief = self.guide.posterior.knowing(stage.knowledge or self.guide.posterior.ignorance)
        scores: dict[str | Site, tuple[float, Site]] = {}
        for depth, labels, things in self._pending(stage):
            for place, chance in zip(self.problem.places, belief[things[0]]) if things else ():
                site = Site(labels, place)
                if chance < WORTH_A_LOOK or site not in self.numbers:
                    continue
                certain = stage.knowledge is not None and stage.knowledge[things[0]].bit_count() == 1
                score, earlier = scores.get(place, (0.0, Site(None, place)))
                scores[place] = (score + chance / 2**depth, site if certain and earlier.label is None else earlier)
            if not things:
                site = next(
                    move.site for moves in self.problem.moves.values() for move in moves if move.site.name == labels
                )
                scores.setdefault(site, (1 / 2**depth, site))
        jobs = [site for _, site in sorted(scores.values(), key=lambda job: -job[0])]
        waiting = [self.problem.outset] if stage.knowledge is None and self.problem.start else []
        return [self.numbers[site] for site in waiting + jobs or [stage.subgoal]]

    def _pending(self, stage: Stage) -> list[tuple[int, str, tuple[int, ...]]]:
        """Each thing's next step, and each fixed step, with the number of steps that must come before it."""
        queue, seen = [(0, stage.task_state)], {stage.task_state}
        pending: dict[object, tuple[int, str, tuple[int, ...]]] = {}
        for depth, state in queue:
            for move in self.problem.moves[state]:
                if move.target in self.problem.steps_to_accept:
                    pending.setdefault(move.things or move.site, (depth, move.site.name, move.things))
                    if move.target not in seen:
                        seen.add(move.target)
                        queue.append((depth + 1, move.target))
        return list(pending.values())
