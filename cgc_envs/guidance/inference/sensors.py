"""How well the `seen` labels tell where things are."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.problem import Problem


@dataclass(frozen=True, eq=False)
class Sensors:
    """The chance of a sighting, given where the thing is and where the agent looks from.

    The last axis of both tables is the thing's place, with "nowhere" last.
    """

    by_place: Array
    """(places + 1, things, places + 1): for an agent in each place, or in none."""
    by_cell: Array
    """(cells, things, places + 1): for an agent on each cell. A log without positions has no cells."""
    repeat: float
    """How likely a second look from the same position merely repeats the first."""
    is_exact: bool
    """Sightings happen exactly in the thing's own place, with no miss and no false alarm."""

    @classmethod
    def exact(cls, problem: Problem, place_of_cell: Array | None = None) -> Self:
        """Sensors that never err.

        :param problem: names the things and places.
        :param place_of_cell: each cell's place, or the number of places for a cell outside them.
        """
        same_place = np.diag([1.0] * len(problem.places) + [0.0])
        has_seen = np.array([thing.seen is not None for thing in problem.things])
        by_place = same_place[:, None, :] * has_seen[:, None]
        return cls(by_place, by_place[:0] if place_of_cell is None else by_place[place_of_cell], 1.0, True)

    def chances(self, cell: int | None, place: int | None) -> Array:
        """(things, places + 1): the chance that each `seen` label holds on a fresh look, wherever its thing is.

        :param cell: the agent's cell. If it is None or beyond the data, the estimate goes by `place`.
        :param place: the number of the place whose label holds, or None.
        """
        if self.is_exact or cell is None or cell >= len(self.by_cell):
            return np.asarray(self.by_place[-1 if place is None else place])
        return np.asarray(self.by_cell[cell])

    def in_view(self, place: int) -> Array | None:
        """(things, cells): the chance of seeing each thing from each cell, or None without positions.

        :param place: the number of the place where the thing is.
        """
        return self.by_cell[:, :, place].T if len(self.by_cell) else None

    def summary(self) -> dict[str, Any]:
        """What was estimated, as plain data."""
        return {"exact": self.is_exact}
