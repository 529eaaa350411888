"""Travel times, estimated from the data alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cgc_envs.arrays import Array, Memo, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.positions import Positions, find_positions

TWO_WAY_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Atlas:
    sites: list[Site]
    travel: Array
    """(sites, sites): steps from one to another."""
    positions: Positions
    distances: Array
    """(sites, cells + 1): steps from a cell to a site; NaN where the data does not say."""
    landings: Array
    """(sites, cells + 1): the cell at which that journey ends."""
    unseen: list[Site]
    """Sites that the data never showed."""

    @cached_property
    def numbers(self) -> dict[Site, int]:
        return {site: number for number, site in enumerate(self.sites)}

    def steps(self, source: Site, target: Site) -> float:
        return float(self.travel[self.numbers[source], self.numbers[target]])


def survey(problem: Problem, data: Episodes) -> Atlas:
    sites = problem.sites
    holds = Memo[str, Array](lambda name: np.array([name in labels for labels in data.label_sets]))
    never = np.zeros(len(data.label_sets), bool)
    shown = [never if site == ORIGIN else np.all([holds[name] for name in site if name], axis=0) for site in sites]
    unseen = [site for site, sets in zip(sites, shown) if site != ORIGIN and not sets.any()]
    positions, cell_of = find_positions(problem, data, None)
    if cell_of is None:
        travel = _travel_by_time(sites, data)
        distances, landings = np.full((len(sites), 1), np.nan), np.zeros((len(sites), 1), np.int32)
    else:
        travel, distances, landings = _travel_by_cells(problem, data, shown, cell_of, len(positions.cells))
    known = np.isfinite(travel)
    travel[~known] = travel[known].max(initial=0) + 1
    # Arriving at a place may itself do the step there. Any other trip takes at least one step.
    least = [[not (to.label and source == Site(None, to.place) != ORIGIN) for to in sites] for source in sites]
    return Atlas(sites, np.maximum(travel, least), positions, distances, landings, unseen)


def _travel_by_cells(
    problem: Problem, data: Episodes, shown: list[Array], cell_of: Array, n_cells: int
) -> tuple[Array, Array, Array]:
    """Shortest paths over the cells that were seen to be adjacent."""
    moved = np.ones(len(cell_of), bool)
    moved[data.starts[:-1]] = False
    links, _ = distinct_rows(np.column_stack([cell_of[moved], np.roll(cell_of, 1)[moved]]))
    backwards = sparse.csr_array((np.ones(len(links)), links.T.astype(np.int32)), shape=(n_cells, n_cells))
    if backwards.multiply(backwards.T).nnz >= TWO_WAY_SHARE * backwards.nnz:
        backwards = backwards + backwards.T  # so a rare cell that was only ever entered can also be left

    visits, _ = distinct_rows(np.column_stack([data.labels, cell_of]))
    changed = np.flatnonzero(moved & (data.labels != np.roll(data.labels, 1)))
    sites = problem.sites
    distances = np.full((len(sites), n_cells + 1), np.nan)
    landings = np.tile(np.arange(n_cells + 1, dtype=np.int32), (len(sites), 1))
    arrivals = np.zeros((len(sites), n_cells))  # how often the agent was on each cell when it reached a site
    for number, (site, sets) in enumerate(zip(sites, shown)):
        if sets.any():
            cells = np.unique(visits[sets[visits[:, 0]], 1])
            found = csgraph.dijkstra(backwards, indices=cells, unweighted=True, min_only=True, return_predecessors=True)
            reachable = np.flatnonzero(np.isfinite(found[0]))
            distances[number, reachable], landings[number, reachable] = found[0][reachable], found[2][reachable]
            entries = changed[sets[data.labels[changed]] & ~sets[data.labels[changed - 1]]]
            arrivals[number] = np.bincount(cell_of[entries] if len(entries) else cells, minlength=n_cells)
        elif site == ORIGIN:
            arrivals[number] = np.bincount(cell_of[data.starts[:-1]], minlength=n_cells)
    for number, (site, sets) in enumerate(zip(sites, shown)):
        if site.label and site.place and not sets.any():
            # Guess that it lies just past the last landmark there, perhaps on a cell that nobody has reached.
            landmark = sites.index(_landmark(problem, site, [s for s, seen in zip(sites, shown) if seen.any()]))
            distances[number], distances[number, -1] = distances[landmark] + 1, 0
            landings[number], arrivals[number] = landings[landmark], arrivals[landmark]
    known = np.isfinite(distances[:, :-1])
    with np.errstate(invalid="ignore"):
        return (arrivals @ np.nan_to_num(distances[:, :-1]).T) / (arrivals @ known.T), distances, landings


def _landmark(problem: Problem, site: Site, seen: list[Site]) -> Site:
    """The latest earlier step of the same thing that was seen in this place, or else the place."""
    steps = next((thing.steps for thing in problem.things if site.label in thing.steps), (site.label,))
    earlier = [Site(step, site.place) for step in steps[: steps.index(site.label)]]
    return next((other for other in reversed(earlier) if other in seen), Site(None, site.place))


def _travel_by_time(sites: list[Site], data: Episodes) -> Array:
    """With no positions: the quickest logged trip between two landmarks, joined into shortest paths."""
    names = list(dict.fromkeys(site.place or site.label or "" for site in sites))  # "" is the origin
    marks = np.array([[name in labels for name in names] for labels in data.label_sets])
    marks = np.vstack([marks, marks | (np.arange(len(names)) == 0)])  # a copy of each set for first rows
    kinds, kind_of = distinct_rows(marks.astype(np.int8))
    labels = data.labels.copy()
    labels[data.starts[:-1]] += len(data.label_sets)
    rows = np.flatnonzero(np.asarray(marks.any(axis=1))[labels])
    gaps = np.diff(rows if data.times is None else data.times[rows])
    kind, within = kind_of[labels[rows]], np.diff(data.episode_of[rows]) == 0
    trips, trip_of = distinct_rows(np.column_stack([kind[:-1][within], kind[1:][within]]))
    quickest = np.full(len(trips), np.inf)
    np.minimum.at(quickest, trip_of, gaps[within].astype(float))
    direct = np.full((len(names), len(names)), np.inf)
    for (source, target), gap in zip(trips, quickest):
        pairs = np.ix_(kinds[source] > 0, kinds[target] > 0)
        direct[pairs] = np.minimum(direct[pairs], gap)
    direct = np.where(np.isfinite(direct), direct, direct.T)
    direct[:, 0] = np.inf  # episodes may begin in different places, so the origin is no short cut
    at = [names.index(site.place or site.label or "") for site in sites]
    return np.asarray(csgraph.shortest_path(direct)[np.ix_(at, at)])
