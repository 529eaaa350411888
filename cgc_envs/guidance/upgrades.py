"""Bringing the header and the arrays of an older guide file up to today's format."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.infer import Inference
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.planning.goals import Goal, Way
from cgc_envs.guidance.planning.paths import LOST_TRIPS, Scale
from cgc_envs.guidance.positions import Positions

Parts = tuple[dict[str, Any], dict[str, Array]]
DETOUR = 2.0**32
"""Format 2 added this to a distance for each cell on the way that may be blocked."""


def upgrade(problem: Problem, header: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    if header["version"] == 1:
        header, arrays = _from_format_1(problem, header, arrays)
    if header["version"] == 2:
        header, arrays = _from_format_2(problem, header, arrays)
    return header, arrays


def _from_format_1(problem: Problem, header: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    """It had one field for each site, whatever the task's state, and the travel from site to site."""
    positions = Positions(arrays["cells"], *header["positions"])
    distances, landings, travel = arrays["distances"], arrays["landings"], arrays["travel"]
    if not len(positions.cells):
        distances, landings = travel.mean(axis=0)[:, None].repeat(2, axis=1), landings.repeat(2, axis=1)
    goals, footprint = [], []
    for site, field in zip((Site(*site) for site in header["sites"]), distances[:, :-1]):
        cells = np.flatnonzero(field == 0).tolist()
        way = Way.ARRIVE if site.label else Way.LOOK
        goals.append(Goal(site, Way.FINISH if site == ORIGIN else way, tuple(cells)))
        if cells and len(positions.cells) and not positions.is_binned:
            footprint.append((site, cells))
    misfits = np.abs(np.nan_to_num(distances[:, :-1], nan=travel.max()) - travel[0, :, None]).sum(axis=0)
    inference, inferred = Inference.from_version_1(problem, arrays).to_arrays()
    atlas = {"goals": goals, "states": list(problem.task.states), "landmarks": [], "pace": 1.0}
    header = header | {"version": 2, "atlas": atlas, "footprint": footprint, "inference": inference}
    return header | {"names_steps_alone": True}, {
        "cells": positions.cells,
        "moves": np.zeros((0, 2), np.int64),
        "field_of": np.tile(np.arange(len(goals), dtype=np.int32), (len(problem.task.states), 1)),
        "distances": distances,
        "landings": landings,
        "landing_states": np.full_like(landings, -1),
        "origins": np.eye(1, len(misfits), int(misfits.argmin()))[0],
        **{f"inference/{name}": array for name, array in inferred.items()},
    }


def _from_format_2(problem: Problem, header: dict[str, Any], arrays: dict[str, Array]) -> Parts:
    """It had no model. Its distances counted moves between cells, and knew nothing of actions, risks or rewards."""
    positions, atlas = Positions(arrays["cells"], *header["positions"]), header["atlas"]
    steps = arrays["distances"] % DETOUR
    stride = atlas["pace"] if positions.is_binned else 1.0
    travel = None
    if not problem.things:
        field = steps[arrays["field_of"][0 if problem.task.counters else atlas["states"].index(problem.initial), 0]]
        longest = np.nanmax(field, initial=0) + 1
        trips = np.nan_to_num(field, nan=longest if longest > 1 else LOST_TRIPS * longest)
        travel = atlas["pace"] * float(trips[:-1] @ arrays["origins"])
    atlas = atlas | {"scale": Scale(0.5, np.inf, 0.0, np.inf), "longest_move": stride, "travel": travel}
    no_actions = np.zeros((*steps.shape, 0), np.float32)
    arrays = arrays | {"distances": stride * arrays["distances"], "steps": steps}
    arrays |= {"regrets": no_actions, "next_cells": no_actions.astype(np.int32)}
    return header | {"version": 3, "atlas": atlas, "positions": positions.arguments}, arrays
