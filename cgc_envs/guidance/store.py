"""Saving a guide as plain arrays and JSON, so that opening one runs no code."""

from dataclasses import astuple
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.files import PathLike, open_archive, write_archive
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site, TaskMove
from cgc_envs.guidance.map_guide import MapGuide, Survey
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.guidance.planning.goals import Goal, Way
from cgc_envs.guidance.planning.paths import ShortestPaths
from cgc_envs.guidance.planning.plan import Plan, Stage
from cgc_envs.guidance.positions import Positions
from cgc_envs.machines.definition import RewardFunction
from cgc_envs.machines.machine import RewardMachine

VERSION = 2
PATH_ARRAYS = ("field_of", "distances", "landings", "landing_states", "origins")


def save_guide(guide: MapGuide, path: PathLike) -> None:
    header, arrays = take_apart(guide)
    write_archive(path, "guide", VERSION, {**header, "task": guide.problem.task.to_text()}, arrays)


def take_apart(guide: MapGuide) -> tuple[dict[str, Any], dict[str, Array]]:
    """All but the task, as a header for JSON and plain arrays."""
    paths, positions = guide.paths, guide.positions
    header = {
        "problem": guide.problem.to_dict(),
        "version": VERSION,
        "notes": guide.notes,
        "data": [guide.data_episodes, guide.data_steps],
        "positions": [positions.key, positions.columns, positions.cell_size, positions.is_whole, positions.in_info],
        "atlas": {"goals": paths.goals, "states": paths.states, "landmarks": paths.landmarks, "pace": paths.pace},
        "footprint": list(guide.footprint.cells.items()),
    }
    arrays = {name: getattr(paths, name) for name in PATH_ARRAYS}
    arrays |= {"cells": positions.cells, "moves": guide.footprint.moves}
    if isinstance(guide, PlanGuide):
        header["inference"], inferred = guide.inference.to_arrays()
        arrays |= {f"inference/{name}": array for name, array in inferred.items()}
        header |= {"plan": guide.kind, "names_steps_alone": guide.names_steps_alone}
        header["routes"] = [[list(map(_write_move, route.moves)), *astuple(route)[1:]] for route in guide.routes]
        # Learners keep the numbers of a machine's states, so a plan that has been written out must stay as it is.
        if plan := vars(guide).get("plan", guide.written_plan):
            header["machine"] = plan.machine.to_text()
            header["stages"] = {
                name: [s.subgoal, s.task_state, s.knowledge, s.arrivals] for name, s in plan.stages.items()
            }
    return header, {name: np.asarray(array) for name, array in arrays.items()}


def load_guide(path: PathLike, rewards: dict[str, RewardFunction] | None = None) -> MapGuide:
    """Read a guide that `guide.save` wrote, or a run's `guide.npz`.

    :param path: The file.
    :param rewards: The reward functions that the guide's task names, if any.
    """
    with open_archive(path, "guide", VERSION) as (header, arrays):
        task = RewardMachine.from_text(header["task"], rewards=rewards, source=str(path))
        return put_together(task, header, arrays)


def put_together(task: RewardMachine, header: dict[str, Any], arrays: dict[str, Array]) -> MapGuide:
    """The reverse of `take_apart`, for any version."""
    problem, is_first = Problem.from_dict({**header["problem"], "task": task}), header["version"] == 1
    survey = _read_first_survey(problem, header, arrays) if is_first else _read_survey(header, arrays)
    if not problem.things:
        return MapGuide(problem, survey, header["notes"])
    if is_first:
        inference = Inference.from_version_1(problem, arrays)
    else:
        inferred = {name.removeprefix("inference/"): array for name, array in arrays.items() if "/" in name}
        inference = Inference.from_arrays(problem, header["inference"], inferred)
    routes = [Route(tuple(map(_read_move, moves)), *rest) for moves, *rest in header["routes"]]
    plan = None
    if "machine" in header:
        stages: dict[Any, Stage] = {name: _read_stage(*stage) for name, stage in header["stages"].items()}
        plan = Plan(RewardMachine.from_text(header["machine"], source="the plan"), stages)
    kind = "linear" if header["plan"] == "linear" else "branching"
    alone = is_first or header["names_steps_alone"]
    return PlanGuide(problem, survey, header["notes"], inference, routes, kind, plan, alone)


def _read_survey(header: dict[str, Any], arrays: dict[str, Array]) -> Survey:
    stored = header["atlas"]
    paths = ShortestPaths(
        goals=[Goal(Site(*site), Way(way), tuple(cells), wait) for site, way, cells, wait in stored["goals"]],
        states=[state if isinstance(state, str) else (state[0], tuple(state[1])) for state in stored["states"]],
        landmarks=stored["landmarks"],
        pace=stored["pace"],
        **{name: arrays[name] for name in PATH_ARRAYS},
    )
    footprint = Footprint({Site(*site): cells for site, cells in header["footprint"]}, arrays["moves"])
    return Survey(Positions(arrays["cells"], *header["positions"]), paths, footprint, *header["data"])


def _read_first_survey(problem: Problem, header: dict[str, Any], arrays: dict[str, Array]) -> Survey:
    """Format 1 had one field for each site, whatever the task's state, and the travel from site to site."""
    positions = Positions(arrays["cells"], *header["positions"])
    distances, landings, travel = arrays["distances"], arrays["landings"], arrays["travel"]
    if not len(positions.cells):
        distances, landings = travel.mean(axis=0)[:, None].repeat(2, axis=1), landings.repeat(2, axis=1)
    goals, seen = [], {}
    for site, field in zip((Site(*site) for site in header["sites"]), distances[:, :-1]):
        cells = np.flatnonzero(field == 0).tolist()
        way = Way.ARRIVE if site.label else Way.LOOK
        goals.append(Goal(site, Way.FINISH if site == ORIGIN else way, tuple(cells)))
        if cells and len(positions.cells) and not positions.is_binned:
            seen[site] = cells
    misfits = np.abs(np.nan_to_num(distances[:, :-1], nan=travel.max()) - travel[0, :, None]).sum(axis=0)
    field_of = np.tile(np.arange(len(goals), dtype=np.int32), (len(problem.task.states), 1))
    origins = np.eye(1, len(misfits), int(misfits.argmin()))[0]
    stays = np.full_like(landings, -1)
    paths = ShortestPaths(goals, list(problem.task.states), field_of, distances, landings, stays, origins, [], 1.0)
    return Survey(positions, paths, Footprint(seen, np.zeros((0, 2), np.int64)), *header["data"])


def _write_move(move: TaskMove) -> list[Any]:
    return [sorted(move.labels), move.place, move.things, move.target]


def _read_move(move: list[Any]) -> TaskMove:
    labels, place, things, target = move
    return TaskMove(frozenset(labels), place, tuple(things), target)


def _read_stage(subgoal: list[Any], task_state: str, knowledge: list[int] | None, arrivals: list[Any]) -> Stage:
    known = None if knowledge is None else tuple(knowledge)
    return Stage(Site(*subgoal), task_state, known, list(map(tuple, arrivals)))
