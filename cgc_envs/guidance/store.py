"""Saving a guide as plain arrays and JSON, so that opening one runs no code."""

from dataclasses import astuple
from typing import Any

import numpy as np

from cgc_envs.files import PathLike, open_archive, write_archive
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.problem import Problem, Site, TaskMove
from cgc_envs.guidance.inference.sensors import Sensors
from cgc_envs.guidance.plan_guide import PlanGuide
from cgc_envs.guidance.planning.atlas import Atlas
from cgc_envs.guidance.planning.findse import Route
from cgc_envs.guidance.planning.plan import Plan, Stage
from cgc_envs.guidance.positions import Positions
from cgc_envs.machines.machine import RewardMachine

VERSION = 1


def save_guide(guide: PlanGuide, path: PathLike) -> None:
    atlas, positions = guide.atlas, guide.positions
    found, inferred = Inference(guide.problem, guide.posterior, Sensors.exact(guide.problem), {}, [], []).to_arrays()
    header = {
        "inference": found,
        "problem": guide.problem.to_dict(),
        "task": guide.problem.task.to_text(),
        "plan": guide.plan.kind,
        "machine": guide.machine.to_text(),
        "stages": {name: [s.subgoal, s.task_state, s.knowledge, s.arrivals] for name, s in guide.plan.stages.items()},
        "routes": [
            [[[sorted(move[0]), *move[1:]] for move in route.moves], *astuple(route)[1:]] for route in guide.routes
        ],
        "sites": atlas.sites,
        "unseen": atlas.unseen,
        "positions": [positions.key, positions.columns, positions.cell_size, positions.is_whole],
        "notes": guide.notes,
        "data": [guide.data_episodes, guide.data_steps],
    }
    arrays = {
        **inferred,
        "cells": positions.cells,
        **{name: getattr(atlas, name) for name in ("travel", "distances", "landings")},
    }
    write_archive(path, "guide", VERSION, header, {name: np.asarray(array) for name, array in arrays.items()})


def load_guide(path: PathLike) -> PlanGuide:
    with open_archive(path, "guide", VERSION) as (header, arrays):
        task, machine = (RewardMachine.from_text(header[name], source=str(path)) for name in ("task", "machine"))
        problem = Problem.from_dict({**header["problem"], "task": task})
        atlas = Atlas(
            [Site(*site) for site in header["sites"]],
            arrays["travel"],
            Positions(arrays["cells"], *header["positions"]),
            arrays["distances"],
            arrays["landings"],
            [Site(*site) for site in header["unseen"]],
        )
        return PlanGuide(
            problem,
            (Inference.from_arrays(problem, header["inference"], arrays) if "inference" in header else Inference.from_version_1(problem, arrays)).posterior,
            atlas,
            [Route(tuple(map(_read_move, moves)), *rest) for moves, *rest in header["routes"]],
            Plan(header["plan"], machine, {name: _read_stage(*stage) for name, stage in header["stages"].items()}),
            header["notes"],
            *header["data"],
        )


def _read_move(move: list[Any]) -> TaskMove:
    labels, place, things, target = move
    return TaskMove(frozenset(labels), place, tuple(things), target)


def _read_stage(subgoal: list[Any], task_state: str, knowledge: list[int] | None, arrivals: list[Any]) -> Stage:
    return Stage(
        Site(*subgoal), task_state, None if knowledge is None else tuple(knowledge), list(map(tuple, arrivals))
    )
