"""What is it worth to know Warehouse's layouts? Prints the steps of the best searcher under three beliefs.

Each searcher is optimal for what it believes, and is scored on the true layouts, with no slip. The two that ignore
correlations have too many beliefs for `cgc_envs.solve`, so this search moves from bay to bay and not from cell to cell.

    python scripts/warehouse_searchers.py [BAYS [LAYOUT_SEED]]
"""

import itertools
import sys
from functools import cache

import numpy as np

from cgc_envs.worlds.warehouse import THINGS, Warehouse

IN_AND_OUT, TO_SPOT_AND_BACK, SPOT_TO_AISLE = 4, 2, 3
UNKNOWN = -1


def searcher_steps(world, prior):
    """`prior[crate's bay, barrel's bay, tyre's bay]` is what the searcher believes."""
    columns = [column for _, column in world.spots.values()]
    bays = range(len(columns))

    @cache
    def weight(seen, known):
        """The prior's mass on the layouts that agree with what was found in the `seen` bays."""
        unseen = [bay for bay in bays if not seen >> bay & 1]
        return prior[np.ix_(*(unseen if bay == UNKNOWN else [bay] for bay in known))].sum()

    def found(known, thing, bay):
        return (*known[:thing], bay, *known[thing + 1 :])

    @cache
    def after_look(bay, seen, known, fetched):
        """Expected steps from the aisle outside a bay that is not yet seen, if the searcher looks into it."""
        total, seen = weight(seen, known), seen | 1 << bay
        results = [known, *(found(known, thing, bay) for thing, at in enumerate(known) if at == UNKNOWN)]
        steps = IN_AND_OUT
        for result in results:
            if chance := weight(seen, result) / total:
                fetches = result[fetched] == bay
                steps += chance * (TO_SPOT_AND_BACK * fetches + best(columns[bay], seen, result, fetched + fetches))
        return steps

    def options(column, seen, known, fetched):
        """The expected steps after heading for each bay that is worth a visit."""
        steps = {}
        if (bay := known[fetched]) != UNKNOWN:
            steps[bay] = IN_AND_OUT + TO_SPOT_AND_BACK + best(columns[bay], seen, known, fetched + 1)
        if UNKNOWN in known:
            steps |= {bay: after_look(bay, seen, known, fetched) for bay in bays if not seen >> bay & 1}
        return {bay: abs(columns[bay] - column) + rest for bay, rest in steps.items()}

    @cache
    def best(column, seen, known, fetched):
        return -SPOT_TO_AISLE if fetched == len(THINGS) else min(options(column, seen, known, fetched).values())

    @cache
    def walk(layout, column, seen, known, fetched):
        """The steps taken on one true layout. Ties between bays are broken at random."""
        if fetched == len(THINGS):
            return -SPOT_TO_AISLE
        steps, totals = options(column, seen, known, fetched), []
        for bay in [bay for bay in steps if steps[bay] < min(steps.values()) + 1e-9]:
            result = found(known, layout.index(bay), bay) if bay in layout else known
            fetches = layout[fetched] == bay
            rest = walk(layout, columns[bay], seen | 1 << bay, result, fetched + fetches)
            totals.append(abs(columns[bay] - column) + IN_AND_OUT + TO_SPOT_AND_BACK * fetches + rest)
        return sum(totals) / len(totals)

    truth, nothing = true_prior(world), (UNKNOWN,) * len(THINGS)
    layouts = map(tuple, np.argwhere(truth).tolist())
    return sum(truth[layout] * walk(layout, world.start[1], 0, nothing, 0) for layout in layouts)


def true_prior(world):
    prior = np.zeros((len(world.bays),) * len(THINGS))
    for layout, chance in world.layouts.items():
        prior[tuple(map(world.bays.index, layout))] = chance
    return prior


def priors(world):
    truth = true_prior(world)
    uniform = np.zeros_like(truth)
    for layout in itertools.permutations(range(len(world.bays)), len(THINGS)):
        uniform[layout] = 1
    marginals = np.einsum("i,j,k->ijk", truth.sum((1, 2)), truth.sum((0, 2)), truth.sum((0, 1)))
    return {"the layouts": truth, "each thing's own chances": uniform * marginals, "nothing": uniform}


if __name__ == "__main__":
    warehouse = Warehouse(*map(int, sys.argv[1:]))
    for name, belief in priors(warehouse).items():
        print(f"Knowing {name}: {searcher_steps(warehouse, belief):.4f} steps", flush=True)
