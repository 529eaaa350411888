"""Whether what some data showed of a map could have come from a world. The answer is a yes or a refusal, no more."""

from typing import TYPE_CHECKING

import numpy as np

from cgc_envs.arrays import distinct_rows
from cgc_envs.errors import InputError
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.positions import Positions

if TYPE_CHECKING:
    from cgc_envs.tabular.tables import Tables


def check_map(tables: "Tables", footprint: Footprint, positions: Positions) -> None:
    """Probabilities and slip play no part, so data from the same map with others of those passes."""
    places, place_of = distinct_rows(tables.observations[:, positions.all_columns])
    numbers = {tuple(place): number for number, place in enumerate(places.tolist())}
    cells = list(map(tuple, positions.cells.tolist()))
    for cell in cells:
        if cell not in numbers:
            raise _other_map(f"it has the position {cell}, which this one lacks")
    number_of = np.array([numbers[cell] for cell in cells])
    before = place_of[tables.observation_of[tables.choice_of // tables.n_actions]]
    after = place_of[tables.observation_of[tables.next_states]]
    sources, targets = number_of[footprint.moves].T
    for move in footprint.moves[~np.isin(sources * len(places) + targets, before * len(places) + after)][:1]:
        raise _other_map(f"it leads from {cells[move[0]]} to {cells[move[1]]}, and this one does not")
    ends, labels = np.append(after, place_of), np.append(tables.labels, tables.resting_labels)
    for site, seen_on in footprint.cells.items():
        names = list(filter(None, site))
        if not all(name in tables.propositions for name in names):
            continue  # the user's own labels
        mask = tables.propositions.mask(names)
        possible = ends[labels & mask == mask]
        # A step that never happens in this place may only be missing from the world's layouts.
        for cell in np.array(seen_on, int)[~np.isin(number_of[seen_on], possible)][:1] if len(possible) else ():
            raise _other_map(f"it has {site} at {cells[cell]}, and this one does not")


def _other_map(difference: str) -> InputError:
    return InputError(f"the data comes from another map than the environment's: {difference}")
