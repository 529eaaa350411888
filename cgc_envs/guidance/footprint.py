"""Telling whether a guide belongs with an environment, by what its data showed of the map."""

from dataclasses import dataclass, field

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.machines.propositions import Propositions

LEAST_CONTRADICTIONS = 3
"""One wrong label may be noise."""


@dataclass(frozen=True, eq=False)
class Footprint:
    cells: dict[Site, list[int]]
    """Where each place, step and fixed label was seen."""
    moves: Array
    """(moves, 2): pairs of cells between which the agent was seen to move."""
    fits: list[object] = field(default_factory=list)
    """What it was last checked against."""


class FitWatch:
    """Watches the steps of any environment for places that are not where the guide's data had them."""

    def __init__(self, footprint: Footprint, propositions: Propositions) -> None:
        places = {site.place: cells for site, cells in footprint.cells.items() if site.place and not site.label}
        self._propositions, self._places = propositions, propositions.mask(places)
        self._place_of = {cell: place for place, cells in places.items() for cell in cells}
        self._agreeing, self._contradicting = set[int](), set[int]()

    def check(self, labels: int, cell: int) -> None:
        if (place := self._place_of.get(cell)) is None or not labels & self._places:
            return
        if labels & self._propositions.bits[place]:
            self._agreeing.add(cell)
            self._contradicting.discard(cell)
        elif cell not in self._agreeing:
            self._contradicting.add(cell)
            if len(self._contradicting) >= max(LEAST_CONTRADICTIONS, len(self._agreeing) / 2):
                here = " and ".join(sorted(self._propositions.names(labels & self._places)))
                raise InputError(f"the guide comes from another map: its data has {place} where this one has {here}")
