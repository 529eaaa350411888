"""Distances to each goal, over the learned map × the task's machine.

A path may make the steps of the task that need no hidden thing, and never makes one that fails it. So with nothing
hidden, the distance to finishing is already the whole plan.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site
from cgc_envs.guidance.planning.goals import Goal, Way
from cgc_envs.guidance.planning.map import Map
from cgc_envs.machines.analysis import counter_bound
from cgc_envs.machines.machine import State

MAX_PRODUCT_MOVES = 40_000_000
HAZARD_SHARE = 0.05
"""A move is avoided if it fails the task this often."""
LOST_TRIPS = 3
"""A goal that the map gives no way to counts as this many of the longest trip."""
DETOUR = 2.0**32
"""Added for crossing a cell that may be blocked, so that any way round comes first. It is no part of `trips`."""
PACED_FIELDS = 8
NO_FIELD = -1
"""For the task's terminal states."""


@dataclass(frozen=True, eq=False)
class ShortestPaths:
    """A *field* gives the way to one goal from one state of the task. Equal fields are kept once."""

    goals: list[Goal]
    states: list[State]
    field_of: Array
    """(states, goals)."""
    distances: Array
    """(fields, cells + 1): steps to the goal; NaN where the data does not say."""
    landings: Array
    """(fields, cells + 1): the cell at which that trip ends."""
    landing_states: Array
    """(fields, cells + 1): the task's state just before it ends, or -1 if it has not changed."""
    origins: Array
    """(cells,): the share of episodes that begin there."""
    landmarks: list[str]
    """For a log without positions, the label that stands for each cell."""
    pace: float
    """The steps that it takes to get one closer, slips counted."""

    @cached_property
    def numbers(self) -> dict[Site, int]:
        return {goal.site: number for number, goal in enumerate(self.goals)}

    @cached_property
    def trips(self) -> Array:
        """The distances with no gaps: from a cell that the map does not know, assume the worst."""
        known, steps = np.isfinite(self.distances), self.distances % DETOUR
        longest = np.where(known, steps, 0).max(axis=1) + 1
        return np.where(known, steps, np.where(longest > 1, longest, LOST_TRIPS * longest.max())[:, None])

    def field(self, site: Site, state: int | None = None) -> int:
        """The site's field in a state of the task; by default in the first that has one."""
        fields = self.field_of[:, self.numbers[site]]
        return int(fields[(fields != NO_FIELD).argmax() if state is None else state])

    def name_of(self, field: int) -> str:
        return self._names[field]

    @cached_property
    def _names(self) -> dict[int, str]:
        """A field is named after the first goal that has it, and after the task's state if that is not enough."""
        names: dict[int, str] = {}
        for goal, fields in zip(self.goals, self.field_of.T.tolist()):
            name = "@".join(filter(None, goal.site)) or "finish"
            own = [field for field in dict.fromkeys(fields) if field != NO_FIELD and field not in names]
            names |= {field: f"{name}.{fields.index(field)}" if number else name for number, field in enumerate(own)}
        return names

    def cell_at(self, site: Site) -> int:
        """Where an agent stands once it has come to a site from the usual origin."""
        origin = int(self.origins.argmax())
        return origin if site == ORIGIN else int(self.landings[self.field(site), origin])

    def steps(self, source: Site, target: Site) -> float:
        """The expected steps from one site to another."""
        return self.pace * float(self.trips[self.field(target), self.cell_at(source)]) if target != ORIGIN else 0.0


class _Stretch(NamedTuple):
    """The map × some states of the task, between which the agent can move with no hidden thing.

    Node `i * cells + c` is cell c in the i-th state. Each array has an entry for each move between nodes.
    """

    states: list[int]
    sources: Array
    targets: Array
    lengths: Array
    finishes: Array


def find_paths(problem: Problem, learned: Map, goals: list[Goal]) -> ShortestPaths:
    """The way to each goal, from each cell and each state of the task."""
    product = _Product(problem, learned)
    field_of = np.full((len(product.states), len(goals)), NO_FIELD, np.int32)
    fields: list[tuple[Array, Array, Array]] = []
    known: dict[object, list[int]] = {}
    shapes = Numbering[bytes]()
    for stretch in product.stretches():
        # A lone state's fields depend only on the moves that are open in it, so many states share them.
        shape = shapes[np.array([*stretch[1:]]).tobytes()] if len(stretch.states) == 1 else tuple(stretch.states)
        for number, goal in enumerate(goals):
            allowed = product.allowing(goal, stretch.states)
            is_located = goal.cells and goal.way in (Way.ARRIVE, Way.LOOK) and not learned.landmarks
            key = (shape, goal.way, goal.cells, allowed, None if is_located else goal.site)
            if key not in known:
                known[key] = list(range(len(fields), len(fields) + len(stretch.states)))
                fields += _shortest_paths(stretch, goal, allowed, learned.n_cells)
            field_of[stretch.states, number] = known[key]
    distances, landings, landing_states = map(np.array, zip(*fields))
    paced = distances[np.isfinite(distances).any(axis=1)][:PACED_FIELDS]
    parts = distances, landings, landing_states, learned.origins, learned.landmarks, learned.pace(paced)
    return ShortestPaths(goals, product.states, field_of, *parts)


class _Product:
    """Where each move of the map takes each state of the task, by the labels that belong to no hidden thing."""

    def __init__(self, problem: Problem, learned: Map) -> None:
        self.problem, self.learned, task = problem, learned, problem.task
        fixed = set(task.propositions).difference(problem.owners)
        label_sets, moves, sets, shares, is_usual = learned.move_labels(fixed)
        self.hazards = moves[shares >= HAZARD_SHARE], sets[shares >= HAZARD_SHARE]
        self.sources, self.targets = learned.sources[moves[is_usual]], learned.targets[moves[is_usual]]
        self.moves, self.sets, self.lengths = moves[is_usual], sets[is_usual], learned.lengths[moves[is_usual]]
        self.lengths = self.lengths + DETOUR * learned.is_blockable[self.sources]
        # A label that the data never showed may be anywhere, but is dearer than any way round it.
        self.unseen = sorted(fixed - learned.data.names - set(problem.places))
        bound = counter_bound(task)
        self.states: list[State] = [task.clip(task.initial, bound)] if task.counters else list(task.states)
        numbers = Numbering((state, number) for number, state in enumerate(self.states))
        following = []
        for state in self.states:
            row = [task.clip(task.fire(state, labels)[0], bound) for labels in [*label_sets, *zip(self.unseen)]]
            self.states += [target for target in dict.fromkeys(row) if target not in numbers]
            following.append([numbers[target] for target in row])
            if len(self.states) * len(moves) > MAX_PRODUCT_MOVES:
                raise InputError(f"the map and the task have over {MAX_PRODUCT_MOVES:,} moves together: too many")
        self.following = np.array(following)  # (states, label sets)
        names = [task.split(state)[0] for state in self.states]
        self.is_accepting, self.is_terminal = np.isin(names, list(task.accepting)), np.isin(names, list(task.terminal))

    def allowing(self, goal: Goal, states: list[int]) -> tuple[bool, ...]:
        """In which of the states the goal counts. If the task allows it in none, a teammate may still wait there."""
        if len(states) == 1 or goal.site.label not in self.problem.owners:
            return (True,) * len(states)
        allowed = [any(m.site == goal.site for m in self.problem.moves[str(self.states[state])]) for state in states]
        return tuple(allowed if any(allowed) else [True] * len(states))

    def stretches(self) -> list[_Stretch]:
        sources, columns = np.nonzero(~self.is_terminal[self.following])
        links = sparse.coo_array((np.ones(len(sources)), (sources, self.following[sources, columns])), self._shape)
        stretch_of = csgraph.connected_components(links, directed=False)[1]
        open_states = np.flatnonzero(~self.is_terminal)
        return [self._stretch(np.flatnonzero(stretch_of == each)) for each in np.unique(stretch_of[open_states])]

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.states), len(self.states)

    def _stretch(self, states: Array) -> _Stretch:
        n_cells, parts = self.learned.n_cells, []
        index_of, cells = np.zeros(len(self.states), np.int64), np.arange(n_cells)
        index_of[states] = np.arange(len(states))
        fails = self.is_terminal & ~self.is_accepting
        for index, state in enumerate(states):
            following, (moves, sets) = self.following[state], self.hazards
            # Staying put is safe, unless it is only the label set itself that fails.
            is_unsafe = np.isin(self.moves, moves[fails[following[sets]]]) & (self.sources != self.targets)
            kept = ~is_unsafe & ~fails[following[self.sets]]
            ways = [(self.sources[kept], self.targets[kept], self.lengths[kept], following[self.sets[kept]])]
            for target in following[len(following) - len(self.unseen) :]:
                if target != state and not fails[target]:
                    dear = np.full(n_cells, self.learned.lengths.sum() + 1)
                    ways.append((cells, cells, dear, np.full(n_cells, target)))
            for sources, targets, lengths, after in ways:
                ends = np.where(self.is_accepting[after], index, index_of[after]) * n_cells + targets
                parts.append((index * n_cells + sources, ends, lengths, self.is_accepting[after]))
        return _Stretch(states.tolist(), *map(np.concatenate, zip(*parts)))


def _shortest_paths(
    stretch: _Stretch, goal: Goal, allowed: tuple[bool, ...], n_cells: int
) -> list[tuple[Array, Array, Array]]:
    """The goal's field in each state of the stretch, as distances, landings and landing states."""
    n_nodes = len(stretch.states) * n_cells
    is_goal = np.outer(allowed, np.isin(np.arange(n_cells), goal.cells)).ravel()
    # A goal that is a move leads to a copy of its node, at which the path ends.
    ending = {
        Way.FINISH: stretch.finishes,
        Way.ARRIVE: is_goal[stretch.targets],
        Way.ACT: is_goal[stretch.targets] & (stretch.sources % n_cells == stretch.targets % n_cells),
    }.get(goal.way, np.zeros(len(stretch.targets), bool))
    ends = np.unique(stretch.targets[ending]) + n_nodes if ending.any() else np.flatnonzero(is_goal)
    distances, arrivals = np.full(n_nodes, np.nan), np.arange(n_nodes)
    if len(ends):
        moves = (stretch.targets + n_nodes * ending) * 2 * n_nodes + stretch.sources
        quickest_first = np.argsort(stretch.lengths, kind="stable")
        moves, first = np.unique(moves[quickest_first], return_index=True)  # SciPy would add up a move's copies
        backwards = sparse.csr_array(
            (stretch.lengths[quickest_first[first]], np.divmod(moves, 2 * n_nodes)), (2 * n_nodes, 2 * n_nodes)
        )
        found, _, sources = csgraph.dijkstra(backwards, indices=ends, min_only=True, return_predecessors=True)
        reachable = np.flatnonzero(np.isfinite(found[:n_nodes]))
        distances[reachable] = found[reachable] + (goal.way is Way.GUESS)
        arrivals[reachable] = sources[reachable] % n_nodes
    is_off_the_map = goal.way is Way.GUESS or (goal.way is Way.LOOK and not goal.cells)
    fields = []
    for index, nodes in enumerate(np.arange(n_nodes).reshape(-1, n_cells)):
        arrival_index, landings = np.divmod(arrivals[nodes], n_cells)
        states = np.where(arrival_index == index, -1, np.array(stretch.states)[arrival_index])
        fields.append(
            (
                np.append(distances[nodes], 0 if is_off_the_map else np.nan),
                np.append(landings, n_cells).astype(np.int32),
                np.append(states, -1).astype(np.int32),
            )
        )
    return fields
