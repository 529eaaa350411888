"""How well the `seen` labels tell where things are."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.problem import Problem

STRAY_RATES = {"miss": 0.01, "elsewhere": 0.001, "false_alarm": 0.001}


@dataclass(frozen=True, eq=False)
class Sensors:
    """The chance of a sighting, given where the thing is and where the agent looks from."""

    table: Array
    """(viewpoints, things, places + 1), with "nowhere" last. The first viewpoints are the places, then no place."""
    view_of_cell: Array
    """Each cell's viewpoint. A log without positions has no cells."""
    repeat: float = 1.0
    """How likely a second look from the same position merely repeats the first."""
    rates: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each thing that does not show exactly in its own place: `miss`, `elsewhere` and `false_alarm`."""
    is_exact: bool = True
    """Sightings happen exactly in the thing's own place, with no miss and no false alarm."""

    @classmethod
    def exact(cls, problem: Problem) -> Self:
        """Sensors that never err, for the problem's things and places."""
        same_place = np.diag([1.0] * len(problem.places) + [0.0])
        has_seen = np.array([thing.seen is not None for thing in problem.things])
        return cls(same_place[:, None, :] * has_seen[:, None], np.zeros(0, int))

    @property
    def are_nearly_exact(self) -> bool:
        """Whether errors are as rare as stray rows in a log, so that a plan may take each look at its word."""
        errors = (rates[kind] > most for rates in self.rates.values() for kind, most in STRAY_RATES.items())
        return self.is_exact or not any(errors)

    def chances(self, cell: int | None, place: int | None) -> Array:
        """(things, places + 1): the chance that each `seen` label holds on a fresh look, wherever its thing is.

        :param cell: the agent's cell. If it is None or beyond the data, the estimate goes by `place`.
        :param place: the number of the place whose label holds, or None.
        """
        if self.is_exact or cell is None or cell >= len(self.view_of_cell):
            return np.asarray(self.table[self.table.shape[2] - 1 if place is None else place])
        return np.asarray(self.table[self.view_of_cell[cell]])

    def in_view(self, place: int) -> Array | None:
        """(things, cells): the chance of seeing each thing from each cell, or None without positions.

        :param place: the number of the place where the thing is.
        """
        return self.table[self.view_of_cell, :, place].T if len(self.view_of_cell) else None

    def summary(self) -> dict[str, Any]:
        """What was estimated, as plain data."""
        return {"exact": self.is_exact, "repeat": self.repeat, "things": self.rates}
