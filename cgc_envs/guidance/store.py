"""Saving a guide as plain arrays and JSON, so that opening one runs no code."""

from dataclasses import astuple
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.files import PathLike, open_archive, write_archive
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.problem import Problem, Site, TaskMove
from cgc_envs.guidance.map_guide import MapGuide, Survey
from cgc_envs.guidance.model.model import Model
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.guidance.planning.goals import Goal, Way
from cgc_envs.guidance.planning.paths import Fields, Paths, Scale
from cgc_envs.guidance.planning.plan import Plan, Stage
from cgc_envs.guidance.positions import Positions
from cgc_envs.guidance.upgrades import upgrade
from cgc_envs.machines.definition import RewardFunction
from cgc_envs.machines.machine import RewardMachine

VERSION = 3
PLAIN_PARTS = ("landmarks", "longest_move", "travel", "pace")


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
        "positions": positions.arguments,
        "atlas": {name: getattr(paths, name) for name in ("goals", "states", "scale", *PLAIN_PARTS)},
        "footprint": list(guide.footprint.cells.items()),
    }
    arrays = paths.fields._asdict() | {"field_of": paths.field_of, "origins": paths.origins}
    arrays |= {"cells": positions.cells, "moves": guide.footprint.moves}
    if guide.model is not None:
        header["label_sets"] = list(map(sorted, guide.model.label_sets))
        arrays |= {f"model/{name}": array for name, array in guide.model.to_arrays().items()}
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
    problem = Problem.from_dict({**header["problem"], "task": task})
    header, arrays = upgrade(problem, header, arrays)
    survey = _read_survey(header, arrays)
    if not problem.things:
        return MapGuide(problem, survey, header["notes"])
    inference = Inference.from_arrays(problem, header["inference"], _under("inference", arrays))
    routes = [Route(tuple(map(_read_move, moves)), *rest) for moves, *rest in header["routes"]]
    plan = None
    if "machine" in header:
        stages: dict[Any, Stage] = {name: _read_stage(*stage) for name, stage in header["stages"].items()}
        plan = Plan(RewardMachine.from_text(header["machine"], source="the plan"), stages)
    kind = "linear" if header["plan"] == "linear" else "branching"
    return PlanGuide(problem, survey, header["notes"], inference, routes, kind, plan, header["names_steps_alone"])


def _read_survey(header: dict[str, Any], arrays: dict[str, Array]) -> Survey:
    stored = header["atlas"]
    paths = Paths(
        goals=[Goal(Site(*site), Way(way), tuple(cells), *rest) for site, way, cells, *rest in stored["goals"]],
        states=[state if isinstance(state, str) else (state[0], tuple(state[1])) for state in stored["states"]],
        field_of=arrays["field_of"],
        fields=Fields._make(arrays[name] for name in Fields._fields),
        scale=Scale(*stored["scale"]),
        origins=arrays["origins"],
        **{name: stored[name] for name in PLAIN_PARTS},
    )
    footprint = Footprint({Site(*site): cells for site, cells in header["footprint"]}, arrays["moves"])
    model = Model.from_arrays(header["label_sets"], _under("model", arrays)) if "label_sets" in header else None
    episodes, steps = header["data"]
    return Survey(Positions(arrays["cells"], **header["positions"]), paths, footprint, episodes, steps, model)


def _under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def _write_move(move: TaskMove) -> list[Any]:
    return [sorted(move.labels), move.place, move.things, move.target]


def _read_move(move: list[Any]) -> TaskMove:
    labels, place, things, target = move
    return TaskMove(frozenset(labels), place, tuple(things), target)


def _read_stage(subgoal: list[Any], task_state: str, knowledge: list[int] | None, arrivals: list[Any]) -> Stage:
    known = None if knowledge is None else tuple(knowledge)
    return Stage(Site(*subgoal), task_state, known, list(map(tuple, arrivals)))
