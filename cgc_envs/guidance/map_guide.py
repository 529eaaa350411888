"""Guidance from a map that was learned from data. With nothing hidden, that is all that a task needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.files import PathLike
from cgc_envs.guidance.follower import FINISHED, UNDER_WAY, Aim
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.inference.problem import ORIGIN, Problem
from cgc_envs.guidance.model.model import Model
from cgc_envs.guidance.planning.goals import Way
from cgc_envs.guidance.planning.paths import NO_FIELD, Paths
from cgc_envs.guidance.planning.plan import DONE, Plan, Stage
from cgc_envs.guidance.positions import Positions
from cgc_envs.guidance.regret import Regret
from cgc_envs.lookup import find_attribute, propositions_of
from cgc_envs.machines.analysis import check_task, counter_bound
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.propositions import Propositions

LONGEST_BLIND_TRIP = 3
"""Without positions, a learner must find a trip by chance."""


@dataclass(frozen=True, eq=False)
class Survey:
    """What the data showed of the map."""

    positions: Positions
    paths: Paths
    footprint: Footprint
    episodes: int
    steps: int
    model: Model | None


@dataclass(frozen=True, eq=False, repr=False)
class MapGuide(Guide):
    """Leads along the way that earns the most, by a model learned from the data. Its machine is the task itself."""

    problem: Problem
    survey: Survey
    notes: list[str]
    """What was found, thin or approximated."""

    @property
    def paths(self) -> Paths:
        return self.survey.paths

    @property
    def positions(self) -> Positions:
        return self.survey.positions

    @property
    def footprint(self) -> Footprint:
        return self.survey.footprint

    @property
    def data_episodes(self) -> int:
        return self.survey.episodes

    @property
    def data_steps(self) -> int:
        return self.survey.steps

    @property
    def has_subgoals(self) -> bool:
        return True

    @property
    def machine(self) -> RewardMachine:
        return self.plan.machine

    @cached_property
    def plan(self) -> Plan:
        """The plan as a finite machine."""
        states = (state for state, fields in zip(self.paths.states, self.paths.field_of) if fields[0] != NO_FIELD)
        return Plan(self.problem.task, {state: Stage(ORIGIN, state, None, [(1.0, DONE)]) for state in states})

    @property
    def model(self) -> Model | None:
        """What the data showed of each action on each cell. A file of format 1 or 2 has none."""
        return self.survey.model

    @cached_property
    def regret(self) -> Regret:
        lowest_action = 0 if self.model is None else self.model.lowest_action
        return Regret(self.paths, self.positions, lowest_action)

    @cached_property
    def trips(self) -> Array:
        """(fields, cells): the steps to each subgoal, with no gaps. Without positions, the mean over landmarks."""
        trips = self.paths.trips if len(self.positions.cells) else self.paths.trips[:, :-1].mean(axis=1, keepdims=True)
        return np.asarray(np.maximum(trips, 1) * (self.paths.pace if self.positions.is_binned else 1))

    @property
    def is_too_sparse(self) -> bool:
        steps = self.paths.fields.steps[:, :-1]
        trips = steps[np.isfinite(steps) & (steps > 0)]
        return bool(self.paths.landmarks and len(trips) and np.median(trips) > LONGEST_BLIND_TRIP)

    def expected_travel(self) -> dict[str, float]:
        """The steps that following the plan is expected to take, slips counted."""
        assert self.paths.travel is not None
        return {"branching": self.paths.travel}

    def check_fit(self, env: Any) -> None:
        self.positions.check_env(env)
        if not self.problem.things and find_attribute(env, "machine_pays"):
            check_task(self.problem.task, find_attribute(env, "machine"), propositions_of(env))
        if self.positions.reads_world_of(env) and (tables := find_attribute(env, "tables")) is not None:
            tables.check_map(self.footprint, self.positions)

    def save(self, path: PathLike) -> None:
        """Write the guide as an `.npz` of JSON and plain arrays, which `load_guide` reads."""
        from cgc_envs.guidance.store import save_guide  # it imports every kind of guide

        save_guide(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Users' SB3 files may hold a guide, so it pickles in the versioned form of its own file."""
        from cgc_envs.guidance.store import put_together, take_apart

        return put_together, (self.problem.task, *take_apart(self))

    @cached_property
    def _state_numbers(self) -> dict[State, int]:
        return {state: number for number, state in enumerate(self.paths.states)}

    def _clipped(self, state: State) -> State:
        return self.problem.task.clip(state, counter_bound(self.problem.task))

    def _field_of(self, stage: Stage) -> int:
        return self.paths.field(stage.subgoal, self._state_numbers[stage.task_state])

    def aim_of(self, state: State, propositions: Propositions) -> Aim:
        if (stage := self.plan.stages.get(self._clipped(state))) is None:
            return super().aim_of(state, propositions)
        return self.aim_at(self.paths.numbers[stage.subgoal], self._field_of(stage), propositions)

    def aim_at(self, goal: int, field: int, propositions: Propositions) -> Aim:
        """The aim of heading for one of `paths.goals`."""
        site, way, *_ = self.paths.goals[goal]
        arrival = propositions.bits.get(site.label or site.place or "", 0)
        if way is Way.FINISH and not len(self.positions.cells):
            arrival = propositions.mask(self.problem.task.propositions)  # there is no distance to go by
        return Aim(field, goal, arrival, way is Way.LOOK, UNDER_WAY)

    def potentials(self, states: Sequence[State], gamma: float) -> Array:
        stages = self.plan.stages
        landings = self.paths.fields.landings if len(self.positions.cells) else np.zeros(self.trips.shape, int)
        values = self.plan.values(list(map(self._field_of, stages.values())), gamma**self.trips, landings)
        by_state = dict(zip(stages, values))
        endings = [np.full(values.shape[1], self.outcome_of(state, self.machine) == FINISHED) for state in states]
        return np.array([by_state.get(self._clipped(state), ending) for state, ending in zip(states, endings)], float)

    def __repr__(self) -> str:
        return f"<MapGuide: about {self.expected_travel()['branching']:.1f} steps to finish>"
