"""Guidance where things are hidden: the posterior, FindSE's sequence, and a plan that searches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import Caption, Follower, MachineFollower, Situation
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.guidance.inference.sensors import Sensors
from cgc_envs.guidance.map_guide import MapGuide
from cgc_envs.guidance.planning import evidence
from cgc_envs.guidance.planning.belief import MixtureBelief
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.guidance.planning.paths import NO_FIELD
from cgc_envs.guidance.planning.plan import DONE, Features, Plan
from cgc_envs.guidance.protocols import Belief
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions

if TYPE_CHECKING:  # these load numba
    from cgc_envs.guidance.planning.dispatch import Dispatcher
    from cgc_envs.guidance.planning.planner import RolloutPlanner
    from cgc_envs.guidance.planning.rollouts import Choices

SAME_WAY = 0.75
"""Two fields lead the same way if their difference varies by less than this many steps."""


@dataclass(frozen=True, eq=False, repr=False)
class PlanGuide(MapGuide):
    inference: Inference
    routes: list[Route]
    """FindSE's answer, then the runners-up."""
    kind: str
    """`branching` or `linear`."""
    written_plan: Plan | None = None
    """The plan as a machine, if that is already known."""
    names_steps_alone: bool = False
    """In a file of format 1, a subgoal names a step without its place, so agents are shown the place until in it."""

    @property
    def posterior(self) -> Posterior:
        return self.inference.posterior

    @property
    def sensors(self) -> Sensors:
        return self.inference.sensors

    @property
    def sequence(self) -> list[str]:
        return self.routes[0].sequence

    @property
    def probability(self) -> float:
        return self.routes[0].probability

    @cached_property
    def belief(self) -> Belief:
        return MixtureBelief(self.posterior)

    @cached_property
    def planner(self) -> "RolloutPlanner":
        from cgc_envs.guidance.planning.planner import RolloutPlanner

        return RolloutPlanner(self.inference, self.belief, self.paths)

    @property
    def choices(self) -> "Choices":
        """The goals that the task offers in each of its states, as arrays."""
        return self.planner.choices

    @cached_property
    def dispatcher(self) -> "Dispatcher":
        from cgc_envs.guidance.planning.dispatch import Dispatcher

        if self.kind == "linear":
            raise InputError("a team needs the branching plan, which holds the shared belief")
        return Dispatcher(self)

    @cached_property
    def plan(self) -> Plan:
        if self.written_plan is not None:
            return self.written_plan
        from cgc_envs.guidance.planning.branching import NOT_A_MACHINE, Branching

        if not self.sensors.are_nearly_exact:
            raise InputError(NOT_A_MACHINE.format("its sensors are not exact"))
        return Branching(self.planner, self.features).to_plan()

    def follows(self, machine: RewardMachine) -> bool:
        return DONE in machine.accepting and super().follows(machine)

    def follower(self, propositions: Propositions) -> Follower:
        if self.kind == "linear" or self.names_steps_alone:
            return MachineFollower(self, propositions)
        from cgc_envs.guidance.closed_loop import ClosedLoop

        return ClosedLoop(self, propositions)

    @cached_property
    def features(self) -> Features:
        fields = [field for field in np.unique(self.paths.field_of).tolist() if field != NO_FIELD]
        names = [self.paths.goals[f].site.name if self.names_steps_alone else self.paths.name_of(f) for f in fields]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        of_field = {field: numbers[name] for field, name in zip(fields, names)}
        return Features(tuple(numbers), of_field, {field: of_field[look] for field, look in self._approaches()})

    def _approaches(self) -> Iterator[tuple[int, int]]:
        """The field of a step and that of its place, wherever they differ by a constant outside the place."""
        paths, cells = self.paths, np.arange(len(self.positions.cells))
        for step, goal in enumerate(paths.goals if len(cells) and not self.names_steps_alone else ()):
            place = Site(None, goal.site.place)
            if goal.site.label and goal.site.place and place in self.footprint.cells:
                outside = np.setdiff1d(cells, self.footprint.cells[place])
                for field, look in set(zip(*paths.field_of[:, [step, paths.numbers[place]]].T.tolist())):
                    gaps = (paths.fields.distances[field] - paths.fields.distances[look])[outside]
                    if field != look and not np.isnan(gaps).all() and np.nanmax(gaps) - np.nanmin(gaps) < SAME_WAY:
                        yield field, look

    @property
    def is_too_sparse(self) -> bool:
        return not self.names_steps_alone and super().is_too_sparse  # a stored run must carry on as it began

    def expected_travel(self) -> dict[str, float]:
        """The expected steps of the `branching` plan, and of a `search` that tries the likeliest places near it."""
        paths, state = self.paths, self.problem.task.states.index(self.problem.initial)
        outset = paths.steps(paths.goals[0].site, self.problem.outset)
        estimates = self.planner.expected_steps(state, paths.cell_at(self.problem.outset))
        steps = {name: outset + paths.pace * each for name, each in zip(("search", "branching"), estimates)}
        return {name: each for name, each in steps.items() if np.isfinite(each)}

    def situation_of(self, state: State) -> Situation:
        if (stage := self.plan.stages.get(state)) is None:
            return Situation(-1, b"")
        known = evidence.from_knowledge(stage.knowledge, len(self.problem.places)) if stage.knowledge else b""
        return Situation(self._state_numbers[stage.task_state], known)

    def caption_of(self, state: State) -> Caption:
        if (stage := self.plan.stages.get(state)) is None:
            return Caption(lines=("done",))
        return self.caption_at(self.paths.numbers[stage.subgoal], self.situation_of(state))

    def caption_at(self, goal: int, situation: Situation) -> Caption:
        rows = self.belief.marginals(situation.evidence or self.belief.ignorance).round(2).tolist()
        belief = tuple(
            (thing.name, tuple(zip(self.problem.places, row))) for thing, row in zip(self.problem.things, rows)
        )
        return Caption(lines=(self.paths.goals[goal].in_words,), belief=belief)

    def __repr__(self) -> str:
        return f"<PlanGuide: {' → '.join(self.sequence)} with probability {self.probability:.3f}, {self.kind} plan>"
