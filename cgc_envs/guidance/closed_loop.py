"""Following the branching plan: a belief that is updated after every step, and a goal that changes only on news."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.follower import UNDER_WAY, Aim, Caption, Follower, Situation
from cgc_envs.guidance.planning import evidence
from cgc_envs.guidance.planning.goals import Way
from cgc_envs.guidance.planning.rollouts import NONE
from cgc_envs.guidance.protocols import Planner
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide

LEAST_WEIGHT = 0.25
"""A repeated look counts for at least this much, since the sensors may err where they never did in the data."""


class Pursuit(NamedTuple):
    task: int
    evidence: bytes
    """Empty until things are in place."""
    looked: int
    """A bit for each place that has been in view."""
    placed: int
    """A bit for each thing whose own step has told its place."""
    goal: int
    field: int
    cell: int
    """The last cell of the map that the agent was on."""
    waited: int = 0
    place: int | None = None
    """The place that the agent is in, once things are in place."""
    has_entered: bool = False
    """Whether it has been in the goal's place since the goal was chosen."""


SHARED_FIELDS = Pursuit._fields.index("goal")
"""A team has the fields before this in common."""


class Reading(NamedTuple):
    """What a label set says."""

    place: int | None
    sighted: tuple[bool, ...]
    stepped: tuple[int, ...]
    """The things whose steps happened."""
    starts: bool
    landmark: int | None


class ClosedLoop(Follower):
    guide: "PlanGuide"

    def __init__(self, guide: "PlanGuide", propositions: Propositions) -> None:
        super().__init__(guide, propositions)
        self.features, self._shown = guide.features.names, guide.features.shown
        self._problem, self._paths, self._choices = guide.problem, guide.paths, guide.choices
        self._planner: Planner = guide.planner
        self._task = MachineTable(guide.problem.task, propositions)
        self._cells_of = [frozenset(goal.cells) for goal in guide.paths.goals]
        self._in_view: dict[int, int] = {}
        for place, look in enumerate(self._choices.looks):
            self._in_view |= {cell: self._in_view.get(cell, 0) | 1 << place for cell in self._cells_of[look]}
        self._n_cells = len(guide.positions.cells)
        self._moves, self._readings, self._tests = Memo(self._move), Memo(self._read), Memo(self._steps_tested)
        self._looks, self._updates = Memo(self._weigh_look), Memo(self._update)
        self._coarse, self._aims = Memo(evidence.coarse), Memo(self._aim)

    def start(self, labels: int, cell: int) -> Pursuit:
        return self._moves[None, labels, cell]

    def move(self, state: Pursuit, labels: int, cell: int) -> Pursuit:
        return self._moves[state, labels, cell]

    def feature(self, state: Pursuit) -> int:
        return self._shown(state.field, state.has_entered)

    def aim(self, state: Pursuit) -> Aim:
        return self._aims[state.task, state.goal, state.field]

    def _aim(self, key: tuple[int, int, int]) -> Aim:
        task, goal, field = key
        outcome = self.guide.outcome_of(self._task.states[task], self._problem.task)
        return self.guide.aim_at(goal, field, self.propositions)._replace(outcome=outcome)

    def has_moved_on(self, state: Pursuit, next_state: Pursuit) -> bool:
        return (state.task, state.goal) != (next_state.task, next_state.goal)

    def caption(self, state: Pursuit) -> Caption:
        if self.aim(state).outcome != UNDER_WAY:
            return Caption(lines=("done",))
        return self.guide.caption_at(state.goal, self.situation(state))

    def situation(self, state: Pursuit) -> Situation:
        return Situation(state.task, self._coarse[state.evidence], state.looked)

    def _move(self, key: tuple[Pursuit | None, int, int]) -> Pursuit:
        before, labels, cell = key
        if before is None:
            outset, task = self._paths.numbers[self._problem.outset], self._task.start(labels)
            state = Pursuit(task, b"", 0, 0, outset, int(self._paths.field_of[task, outset]), NONE)
            return self.settle(self._observe(state, labels, cell), NONE)
        state = self.hear(before, labels, cell)
        if self.situation(state) == self.situation(before):
            return state
        return self.settle(state, state.goal if state.task == before.task else NONE)

    def hear(self, state: Pursuit, labels: int, cell: int) -> Pursuit:
        if self._task.terminal[state.task]:
            return state
        task = self._task.moves[state.task][labels].target
        after = self._observe(state, labels, cell)
        if task != state.task:
            return after._replace(task=task, waited=0)
        return self._after_no_step(after, labels, cell) if state.evidence else after

    def share(self, state: Pursuit, teammate: Pursuit) -> Pursuit:
        return Pursuit._make(teammate[:SHARED_FIELDS] + state[SHARED_FIELDS:])

    def assign(self, state: Pursuit, goal: int) -> Pursuit:
        field = int(self._paths.field_of[state.task, goal])
        if goal == state.goal:
            return state._replace(field=field)
        has_entered = state.place == int(self._choices.place_of[goal])
        return state._replace(goal=goal, field=field, waited=0, has_entered=has_entered)

    def settle(self, state: Pursuit, current: int = NONE) -> Pursuit:
        if self._task.terminal[state.task]:
            return state
        if not state.evidence:
            return self.assign(state, self._paths.numbers[self._problem.outset])
        goal = self._planner.choose(self.situation(state), state.cell, current)
        # With nowhere left to look, something was missed: search afresh, this place last.
        for last in (self._choices.place_of[state.goal], None):
            if goal == NONE:
                state = state._replace(evidence=self._forgotten(state.evidence, last), looked=0)
                goal = self._planner.choose(self.situation(state), state.cell)
        return self.assign(state, state.goal if goal == NONE else goal)

    def _forgotten(self, known: bytes, last: int | None) -> bytes:
        table = self._table(known).copy()
        is_lost = self.guide.belief.marginals(known)[:, -1] > 0.5
        table[is_lost] = 0
        if last not in (None, NONE):
            table[is_lost, last] = evidence.FLOOR
        return table.tobytes()

    def _table(self, known: bytes) -> Array:
        return evidence.table_of(known, len(self._problem.things))

    def _read(self, labels: int) -> Reading:
        problem, names = self._problem, self.propositions.names(labels)
        return Reading(
            place=next((number for number, place in enumerate(problem.places) if place in names), None),
            sighted=tuple(thing.seen in names for thing in problem.things),
            stepped=tuple(n for n, thing in enumerate(problem.things) if not names.isdisjoint(thing.steps)),
            starts=problem.start is None or problem.start in names,
            landmark=next((number for number, name in enumerate(self._paths.landmarks) if name in names), None),
        )

    def _cell_on_map(self, labels: int, cell: int) -> int | None:
        return cell if cell < self._n_cells else self._readings[labels].landmark

    def _observe(self, state: Pursuit, labels: int, cell: int) -> Pursuit:
        """Take in where the agent is, what it sees, and whose steps happened."""
        reading, here = self._readings[labels], self._cell_on_map(labels, cell)
        is_repeat = here == state.cell
        if here is None:
            here = int(self._paths.origins.argmax()) if state.cell == NONE else state.cell
        if not state.evidence and not reading.starts:
            return state._replace(cell=here)
        goal_place = int(self._choices.place_of[state.goal])
        look = self._looks[cell, reading.place, reading.sighted, is_repeat]
        known, placed = self._updates[state.evidence or self.guide.belief.ignorance, state.placed, look], state.placed
        place = goal_place if reading.place is None else reading.place
        for thing in reading.stepped if place != NONE else ():
            table = self._table(known).copy()
            table[thing], table[thing, place] = evidence.TRIED, 0
            known, placed = table.tobytes(), placed | 1 << thing
        looked = state.looked | self._in_view.get(here, 0)
        if reading.place is not None and not self._cells_of[self._choices.looks[reading.place]]:
            looked |= 1 << reading.place  # a place that the data never showed
        inside = reading.place if state.evidence else None
        has_entered = state.has_entered or inside == goal_place
        return Pursuit(
            state.task, known, looked, placed, state.goal, state.field, here, state.waited, inside, has_entered
        )

    def _weigh_look(self, key: tuple[int, int | None, tuple[bool, ...], bool]) -> bytes:
        cell, place, sighted, is_repeat = key
        sensors = self.guide.sensors
        chances = sensors.chances(cell if cell < self._n_cells else None, place)
        weight = max(1 - sensors.repeat, LEAST_WEIGHT) if is_repeat else 1.0
        return evidence.weigh_look(chances, np.array(sighted), weight).tobytes()

    def _update(self, key: tuple[bytes, int, bytes]) -> bytes:
        known, placed, look = key
        is_open = np.array([not placed >> thing & 1 for thing in range(len(self._problem.things))])
        return evidence.with_look(self._table(known), self._table(look) * is_open[:, None]).tobytes()

    def _after_no_step(self, state: Pursuit, labels: int, cell: int) -> Pursuit:
        """A step that could have happened here, and did not, says that its thing is elsewhere."""
        here, goal = self._cell_on_map(labels, cell), self._paths.goals[state.goal]
        tried = self._tests[state.task].get(here, [])
        is_there = here in self._cells_of[state.goal] or (here is None and goal.way is Way.GUESS)
        if is_there and state.goal not in tried and self._choices.targets[state.task, state.goal] != state.task:
            state = state._replace(waited=state.waited + 1)
            if state.waited >= goal.patience:
                state, tried = state._replace(waited=0), [*tried, state.goal]
        for number in tried:
            thing, table = self._choices.thing_of[number], self._table(state.evidence).copy()
            if thing != NONE and not state.placed >> thing & 1:
                table[thing, self._choices.place_of[number]] = evidence.TRIED
                state = state._replace(evidence=table.tobytes())
        return state

    def _steps_tested(self, task: int) -> dict[int | None, list[int]]:
        """By cell, the goals whose steps happen on arriving there in this state, if their things are there."""
        tests: dict[int | None, list[int]] = {}
        choices = self._choices
        for number, goal in enumerate(self._paths.goals):
            is_sure = goal.way is Way.ARRIVE and goal.patience == 1
            if is_sure and choices.targets[task, number] != task and int(choices.needs[number]).bit_count() == 1:
                for cell in goal.cells:
                    tests.setdefault(cell, []).append(number)
        return tests
