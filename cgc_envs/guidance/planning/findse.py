"""FindSE: the sequence of places that is most likely to complete the task."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo, distinct_rows
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.inference.intervals import chance_of
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import ORIGIN, Problem, Site, TaskMove
from cgc_envs.guidance.planning.paths import Paths

MAX_SEARCH_NODES = 150_000
MAX_PARTIAL_RUNS = 20_000
N_ROUTES = 4

Needs = frozenset[tuple[int, int]]
"""The number of each thing that a route has used so far, with the number of its place."""


@dataclass(frozen=True)
class Route:
    """An accepting run with a place for each step: the paper's ξ with its θ."""

    moves: tuple[TaskMove, ...]
    sequence: list[str]
    """Places in order, repeats merged. A fixed label outside the places stands for itself."""
    layout: dict[str, str]
    """Where it needs each thing to be."""
    probability: float
    travel: float


class Search(NamedTuple):
    routes: list[Route]
    """The best first."""
    approximation: str | None = None


class _Node(NamedTuple):
    state: str
    needs: Needs
    site: Site
    travel: float
    moves: tuple[TaskMove, ...]


class FindSE:
    """Finds the likeliest routes.

    :param problem: the task, its things and its places.
    :param posterior: where the things are.
    :param paths: the travel between sites, which breaks ties.
    :param homes: the place of each fixed label that has one.
    """

    def __init__(self, problem: Problem, posterior: Posterior, paths: Paths, homes: Mapping[str, str]) -> None:
        self.problem, self.posterior, self.paths, self.homes = problem, posterior, paths, homes
        self._peaks, self._is_joint = posterior.mixture.tables.max(axis=2), posterior.mixture.is_joint
        self._completions = Memo(self._number_completions)
        hopeful = problem.steps_to_accept
        self.moves = {state: [move for move in problem.moves[state] if move.target in hopeful] for state in hopeful}

    def exact(self) -> Search:
        """Best-first search over the automaton's graph, under the joint posterior.

        A node's priority bounds the probability of every route through it, so routes come out best first.
        Ties go to the shorter travel, and then to the order of the task's edges and of the places.
        """
        bounds, inevitable = Memo(self._bound), self._inevitable_things()
        remaining, order = self.problem.steps_to_accept, itertools.count()
        root = _Node(self.problem.initial, frozenset(), self.problem.outset, 0.0, ())
        frontier = [(0, -math.inf, 0.0, next(order), root)]
        expanded, routes, ceiling = set(), dict[Needs, Route](), None
        while frontier and len(routes) < N_ROUTES:
            if ceiling is None and next(order) > MAX_SEARCH_NODES:
                if routes:
                    break
                # Too many near-equal routes: finish the most promising one greedily.
                ceiling = -frontier[0][1]
                frontier = [(remaining[entry[-1].state], *entry[1:]) for entry in frontier]
                heapq.heapify(frontier)
            node = heapq.heappop(frontier)[-1]
            if node[:3] in expanded:
                continue
            expanded.add(node[:3])
            if node.state in self.problem.task.accepting:
                routes.setdefault(
                    node.needs, self._route(node.moves, chance_of(dict(node.needs), self.posterior.mixture))
                )
                if ceiling is not None:
                    break
            for move in self.moves[node.state]:
                if (needs := self._with(node.needs, move)) is None:
                    continue
                travel = round(node.travel + self.paths.steps(node.site, move.site), 6)
                child = _Node(move.target, needs, move.site, travel, (*node.moves, move))
                depth = 0 if ceiling is None else remaining[move.target]
                heapq.heappush(frontier, (depth, -bounds[needs, inevitable[move.target]], travel, next(order), child))
        if not routes:
            raise InputError("the task cannot be completed with each thing in one place")
        note = None
        if ceiling is not None:
            note = f"too many near-equal sequences, so the search finished greedily; none can beat {ceiling:.3g}"
        return Search(list(routes.values()), note)

    def _with(self, needs: Needs, move: TaskMove) -> Needs | None:
        grown = needs.union((thing, self.problem.places.index(str(move.place))) for thing in move.things)
        return grown if len(dict(grown)) == len(grown) else None  # no thing is in two places

    def _number_completions(self, things: frozenset[int]) -> Array:
        """A number for each layout of a joint posterior, shared by layouts that agree on these things."""
        return distinct_rows(self.posterior.mixture.tables[:, sorted(things)].argmax(axis=2))[1]

    def _bound(self, key: tuple[Needs, frozenset[int]]) -> float:
        needs, inevitable = key
        unplaced = inevitable.difference(dict(needs))
        masses, tables = self.posterior.mixture
        for thing, place in needs:
            masses = masses * tables[:, thing, place]
        if self._is_joint:  # the best completion can be had exactly
            bound = np.bincount(self._completions[unplaced], masses).max()
        else:
            bound = masses @ self._peaks[:, sorted(unplaced)].prod(axis=1)
        return float(f"{bound:.9e}")  # rounded, so that equal probabilities tie

    def _inevitable_things(self) -> dict[str, frozenset[int]]:
        """For each task state, the things that every way to finish needs."""
        everything = frozenset(range(len(self.problem.things)))
        needed = {state: everything if moves else frozenset() for state, moves in self.moves.items()}
        ways = {state: {(move.target, move.things) for move in moves} for state, moves in self.moves.items() if moves}
        while True:
            before = dict(needed)
            for state, options in ways.items():
                needed[state] = everything.intersection(*(needed[target].union(things) for target, things in options))
            if needed == before:
                return needed

    def sampled(self, generations: int = 2000, population: int = 200, seed: int = 0) -> Search:
        """The paper's Algorithm 1. It draws each thing's place independently, and so does its probability.

        :param generations: the number of layouts to draw.
        :param population: the number of random sequences to try on each.
        :param seed: for both draws.
        """
        check_count("generations", generations, high=1_000_000)
        check_count("population", population, high=100_000)
        rng, marginals = np.random.default_rng(seed), self.posterior.mixture.marginals[:, :-1]
        n_places = len(self.problem.places)
        points: Counter[tuple[TaskMove, ...]] = Counter()
        for run in self._runs():
            random = [step for step in run if step[0].things]
            truths = np.column_stack([rng.choice(n_places, generations, p=row / row.sum()) for row in marginals])
            # Only the one sequence that matches a generation's truth scores, and each of the population is that
            # sequence with the same chance. So its number of copies can be drawn without building the rest.
            copies = rng.binomial(population, float(n_places) ** -len(random), generations)
            for truth, count in zip(truths[copies > 0].tolist(), copies[copies > 0].tolist()):
                sequence = [next((move for move in step if self._satisfied(move, truth)), None) for step in run]
                if all(sequence):
                    points[tuple(filter(None, sequence))] += count
        if not points:
            raise InputError("Algorithm 1 never drew a sequence that completes the task: use the exact method")
        routes: dict[object, Route] = {}
        for moves, _ in points.most_common():
            layout = {thing: self.problem.places.index(str(move.place)) for move in moves for thing in move.things}
            probability = math.prod(float(marginals[thing, place]) for thing, place in layout.items())
            # Runs that need the same layout differ in points only by chance, so travel breaks their tie.
            key, route = frozenset(layout.items()), self._route(moves, probability)
            routes[key] = min(routes.get(key, route), route, key=lambda route: route.travel)
        return Search(list(routes.values())[:N_ROUTES], "Algorithm 1 samples, and takes things to be independent")

    def _satisfied(self, move: TaskMove, truth: list[int]) -> bool:
        return all(self.problem.places[truth[thing]] == move.place for thing in move.things)

    def _runs(self) -> Iterator[list[list[TaskMove]]]:
        """The accepting runs that repeat no state. Each step lists its moves, one for each place."""
        begun: list[tuple[list[str], list[list[TaskMove]]]] = [([self.problem.initial], [])]
        for _ in range(MAX_PARTIAL_RUNS):
            if not begun:
                return
            states, run = begun.pop()
            if states[-1] in self.problem.task.accepting:
                yield run
            steps: dict[tuple[str, frozenset[str]], list[TaskMove]] = {}
            for move in self.moves[states[-1]]:
                steps.setdefault((move.target, move.labels), []).append(move)
            begun += [([*states, to], [*run, step]) for (to, _), step in steps.items() if to not in states]
        raise InputError("the task has too many runs for Algorithm 1 to list: use the exact method")

    def _route(self, moves: tuple[TaskMove, ...], probability: float) -> Route:
        opening = [ORIGIN, self.problem.outset] if self.problem.start else [ORIGIN]
        sites = [*opening, *(move.site for move in moves)]
        stops = (move.place or self.homes.get(move.site.name, move.site.name) for move in moves if move.site != ORIGIN)
        return Route(
            moves,
            [stop for stop, _ in itertools.groupby(stops)],
            {self.problem.things[thing].name: str(move.place) for move in moves for thing in move.things},
            probability,
            sum(itertools.starmap(self.paths.steps, itertools.pairwise(sites))),
        )
