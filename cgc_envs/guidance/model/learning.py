"""Learning a model from a log, and checking it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.data.task_replay import replay_task
from cgc_envs.errors import NoGuidanceError
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.model import checks, continuous, fitting, states
from cgc_envs.guidance.model.label_counts import LabelCounts
from cgc_envs.guidance.model.model import ANY_STATE, Model, Starts
from cgc_envs.guidance.model.transitions import (
    NO_ACTION,
    Transitions,
    label_sets_of,
    lowest_action,
    number_rows,
    transitions_of,
)
from cgc_envs.guidance.positions import NO_POSITIONS, Located, Positions


class Context(NamedTuple):
    """What anyone may know of the environment that a log is from. Without an environment, these are the defaults."""

    position: Sequence[int] | None = None
    """The entries of an observation that stand for the position, if the problem names none."""
    entries: Sequence[tuple[str, int]] | None = None
    """The key and the index of each entry of its own observation."""
    machine_pays: bool = False
    """Whether a machine pays in the world's place."""
    step_limit: int | None = None


@dataclass(frozen=True, eq=False)
class LearnedMap:
    """A model, with the log's rows that it was counted from."""

    model: Model
    positions: Positions
    data: Episodes
    rows: Array
    cell_of: Array
    """The cell of each of those rows."""
    landmarks: list[str] = field(default_factory=list)
    """For a log without positions, the label that stands for each cell."""
    steering: continuous.Steering | None = None
    """For a continuous position with discrete actions."""

    @property
    def is_coarse(self) -> bool:
        """Whether a cell holds many positions."""
        return bool(self.landmarks) or self.positions.is_binned

    @cached_property
    def steps_per_cell(self) -> float:
        """The steps that it takes to cross a cell of a continuous position."""
        durations = self.model.choices.durations
        return float(np.median(durations[durations > 1])) if self.positions.is_binned and durations.max() > 1 else 1.0

    @cached_property
    def counts(self) -> LabelCounts:
        return LabelCounts(self.data, self.rows, self.cell_of, self.model.n_cells)


def fixed_labels(problem: Problem) -> list[str]:
    """The task's labels that belong to no hidden thing."""
    return [label for label in problem.task.propositions if label not in problem.owners]


def learn_map(problem: Problem, data: Episodes, located: Located, context: Context) -> LearnedMap:
    """The model of a log with positions. It is refused if the log breaks what the model assumes."""
    if not len(data.step_rows):
        raise NoGuidanceError(f"{data.source} has no step from one position to another")
    label_sets, set_of_row = label_sets_of(data, fixed_labels(problem))
    steps = transitions_of(data, located.cell_of, set_of_row, _world_rewards(problem, data, context))
    if problem.things:  # a success on the way to a subgoal is no danger
        steps = steps._replace(ends=steps.ends & (steps.rewards <= 0))
    if located.positions.is_binned:
        located = continuous.with_walls_cut(located, steps.rows)
    elif not problem.things:  # where things are hidden, the other entries tell of those, and the belief follows them
        located = states.with_telling_entries(located, steps, states.candidate_entries(data, context.entries))
    steps = steps.between(located.cell_of)
    starts = _starts(data, located.cell_of, set_of_row)
    steering = None
    if located.positions.is_binned:
        steering = continuous.learn_steering(located, steps) if fitting.has_actions(steps) else None
        fit = _fit_continuous(problem, data, located, steps, steering)
    else:
        fit = _fit_discrete(problem, data, located, steps)
    model = Model(label_sets, fit.choices, fit.outcomes, starts, fit.is_blockable, lowest_action(data) or 0)
    if fitting.has_actions(steps) and not located.positions.is_binned:
        model = fitting.with_guessed_ways_back(model, steps)
    return LearnedMap(model, located.positions, data, np.arange(len(data.labels)), located.cell_of, [], steering)


def _world_rewards(problem: Problem, data: Episodes, context: Context) -> Array:
    """What the world paid on each row, beyond the task's machine."""
    if data.rewards is None or (context.machine_pays and not problem.task.reward_functions):
        return np.zeros(len(data.labels))
    if problem.things or not (data.rewards > 0).any():  # the task only says what to do, and the world adds its costs
        return data.rewards.astype(float)
    beyond = data.rewards - replay_task(problem.task, data).rewards.astype(data.rewards.dtype)
    return np.asarray(beyond, float)


def _starts(data: Episodes, cell_of: Array, set_of_row: Array) -> Starts:
    firsts = data.starts[:-1]
    ways, way_of = distinct_rows(np.column_stack([cell_of[firsts], set_of_row[firsts]]))
    return Starts(ways[:, 0], ways[:, 1], np.bincount(way_of) / len(firsts))


def _checked_labels(problem: Problem) -> list[str]:
    return [label for label in problem.task.propositions if label not in problem.fixed]


def _fit_discrete(problem: Problem, data: Episodes, located: Located, steps: Transitions) -> fitting.Fit:
    positions = located.positions
    n_cells = len(positions.cells)
    own_states = np.full(len(steps.rows), ANY_STATE)
    if not problem.things:
        task_states = replay_task(problem.task, data).before[steps.rows]
        own_states = np.where(states.depends_on_task(steps, task_states), task_states, ANY_STATE)
        checks.check_outcomes(data, positions, steps, number_rows(steps.sources, own_states), _checked_labels(problem))
    elif problem.places:
        checks.check_places(data, positions, steps, problem.places)
    # A transition that stands for one state of the task also counts for those that the log never showed there.
    own = np.flatnonzero(own_states != ANY_STATE)
    counted = steps.take(np.append(np.arange(len(steps.rows)), own)) if len(own) else steps
    counted_states = np.append(np.full(len(steps.rows), ANY_STATE), own_states[own])
    if not fitting.has_actions(steps):
        return fitting.fit_moves(counted, counted_states, n_cells)
    fit = fitting.fit_actions(counted, counted_states, n_cells, opens_blocks=bool(problem.things))
    if problem.things:
        at_steps = data.has_any(step for thing in problem.things for step in thing.steps)
        checks.check_walls(data, positions, steps, np.setdiff1d(fit.is_blockable.nonzero(), located.cell_of[at_steps]))
    return fit


def _fit_continuous(
    problem: Problem, data: Episodes, located: Located, steps: Transitions, steering: continuous.Steering | None
) -> fitting.Fit:
    checks.check_entries(data, located)
    if not problem.things:
        task_states = replay_task(problem.task, data).before[steps.rows]
        for name in _checked_labels(problem):
            checks.check_zones(data, located, steps, task_states, name)
    moves, durations = continuous.moves_between_cells(located, steps.rows)
    if steering is not None:
        durations = durations / steering.paces(moves)
    return fitting.fit_trips(
        steps, moves, durations, len(located.positions.cells), doubt=3 * (np.median(durations) - 1)
    )


def learn_from_labels(problem: Problem, data: Episodes) -> LearnedMap:
    """For a log without positions. The cells are its places and fixed labels, and last wherever episodes begin."""
    landmarks = list(dict.fromkeys([*problem.places, *filter(None, [problem.start]), *fixed_labels(problem)]))
    origin = len(landmarks)
    cell_of = data.per_row(lambda labels: next((n for n, name in enumerate(landmarks) if name in labels), origin + 1))
    cell_of[data.starts[:-1]] = np.minimum(cell_of[data.starts[:-1]], origin)
    rows = np.flatnonzero(cell_of <= origin)
    is_trip = np.diff(data.episode_of[rows]) == 0
    begins, ends = rows[:-1][is_trip], rows[1:][is_trip]
    times = np.arange(len(cell_of)) if data.times is None else data.times
    moves, move_of = distinct_rows(np.column_stack([cell_of[begins], cell_of[ends]]))
    durations = np.full(len(moves), np.inf)
    np.minimum.at(durations, move_of, (times[ends] - times[begins]).astype(float))  # the quickest logged trip
    # Each trip may also be made the other way, but never back to the origin. There an agent may wait.
    back, is_logged = fitting.reverses(moves, origin + 1)
    is_added = ~is_logged & (back[:, 1] != origin)
    moves = np.vstack([moves, back[is_added], [origin, origin]])
    durations = np.concatenate([durations, durations[is_added], [1.0]])
    label_sets, set_of_row = label_sets_of(data, fixed_labels(problem))
    none = np.zeros(len(rows))
    cells = cell_of[rows]
    visits = Transitions(rows, none, cells, none + NO_ACTION, cells, set_of_row[rows], none > 0, none)
    choices, outcomes, is_blockable = fitting.fit_trips(visits, moves, durations, origin + 1)
    model = Model(label_sets, choices, outcomes, _starts(data, cell_of, set_of_row), is_blockable)
    return LearnedMap(model, NO_POSITIONS, data, rows, cells, landmarks)
