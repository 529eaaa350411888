"""Telling whether a guide belongs with an environment, by what its data showed of the map."""

from collections import Counter
from dataclasses import dataclass, field

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.inference.problem import Site
from cgc_envs.machines.propositions import Propositions

LEAST_CELLS = 2
LEAST_DOUBT = 5
"""How often a cell must lack its place's label, or show a new one, never agreeing. Less may be noise."""
WRONG_PLACE_DOUBT = 3
"""Another place's label is seldom noise, so it counts this many times."""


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
        self._mapped = set(footprint.moves.ravel().tolist() if places else ())  # with no places, nothing can differ
        self._agreeing, self._contradicting, self._doubts = set[int](), set[int](), Counter[int]()

    def check(self, labels: int, cell: int) -> None:
        if cell in self._agreeing or cell not in self._mapped:
            return
        place, shown = self._place_of.get(cell), labels & self._places
        agrees = bool(shown & self._propositions.bits[place]) if place else not shown
        if agrees:
            self._agreeing.add(cell)
            self._contradicting.discard(cell)
            return
        self._doubts[cell] += WRONG_PLACE_DOUBT if place and shown else 1
        if self._doubts[cell] >= LEAST_DOUBT:
            self._contradicting.add(cell)
        if len(self._contradicting) >= max(LEAST_CELLS, len(self._agreeing & self._place_of.keys()) / 2):
            here = " and ".join(sorted(self._propositions.names(shown))) or "no place"
            raise InputError(
                f"the guide comes from another map: its data has {place or 'no place'} where this one has {here}"
            )
