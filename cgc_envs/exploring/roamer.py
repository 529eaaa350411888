"""Exploring a continuous position: steer to a cell that has seldom been visited, and then hold a random action."""

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.exploring.discrete import MIN_EPISODES
from cgc_envs.exploring.episode import Episode
from cgc_envs.exploring.notebook import REWARD, each_label
from cgc_envs.guidance.model.continuous import fit_pushes, long_steps
from cgc_envs.guidance.positions import cell_size_for

Cell = tuple[float, ...]
FIRST_STEPS = 300
"""Held at random, to show how far a step goes and what each action does."""
REFIT_GROWTH = 1.25
CELLS_PER_FLIGHT = 8
"""A random action is held for the time that it takes to cross up to this many cells."""
LONGEST_HOLD = 40
DISTANCE_OFFSET = 30
"""A goal scores its worth ÷ (its distance in cells + this), so the very nearest does not always win."""
UNKNOWN_SHARE = 0.05
ROAMING_SHARE = 0.2
TRIAL_EPISODES = 8
NOVELTY_POWER = 3
HASTE = 1.5
"""It aims to go this many times as fast as a brisk step so far."""
FAR_APART = 4
"""In cells. A label that first holds in places this far apart may belong to a hidden thing."""


class Roamer:
    """It maps first. Then most episodes go back to where labels have held, and search on if one is not there.

    :param n_actions: Actions are numbered from 0.
    :param rng: Picks the random ones.
    :param hides_things: Whether the environment's problem names hidden things.
    """

    def __init__(self, n_actions: int, rng: random.Random, hides_things: bool) -> None:
        self._n_actions = n_actions
        self._rng = rng
        self._hides_things = hides_things
        self._seeking_episodes = 0
        # By row of the log:
        self._positions: list[tuple[float, ...]] = []
        self._actions: list[int] = []  # -1 at a reset
        self._deaths: list[int] = []
        self._finds: defaultdict[int, list[int]] = defaultdict(list)  # by label, the rows where it first held
        self._rows_at_fit = 0
        self._sizes: Array | None = None
        self._visits: Counter[Cell] = Counter()

    @property
    def n_cells(self) -> int:
        return len(self._visits)

    @property
    def is_mapping(self) -> bool:
        """Whether many cells have had a single visit, which tells that others have had none."""
        return sum(visits == 1 for visits in self._visits.values()) >= UNKNOWN_SHARE * len(self._visits)

    def has_enough(self) -> bool:
        wanted = MIN_EPISODES if self._may_hide_things() else TRIAL_EPISODES
        return not self._finds or self._seeking_episodes >= wanted

    def play(self, episode: Episode) -> None:
        """Lead through the rest of an episode."""
        self._held = 0
        self._cell: Cell | None = None
        self._observe(-1, episode.position, episode.labels, terminated=False)
        seeks_labels = not self.is_mapping and bool(self._finds) and not self._rng.random() < ROAMING_SHARE
        self._seeking_episodes += seeks_labels
        for action in self._choose_actions(seeks_labels):
            episode.step(action)
            self._observe(action, episode.position, episode.labels, episode.terminated)
            if not episode.may_go_on:
                return

    def _observe(self, action: int, position: tuple[float, ...], labels: int, terminated: bool) -> None:
        row = len(self._positions)
        self._positions.append(position)
        self._actions.append(action)
        for label in each_label(labels & ~self._held & ~REWARD):
            self._finds[label].append(row)
        self._held |= labels
        if terminated:
            self._deaths.append(row)
        if self._sizes is not None:
            self._add_row(row)

    def _may_hide_things(self) -> bool:
        if self._hides_things or self._sizes is None:
            return self._hides_things
        spreads = (np.ptp([self._positions[row] for row in rows], axis=0) for rows in self._finds.values())
        return any((spread / self._sizes).max() > FAR_APART for spread in spreads)

    def _choose_actions(self, seeks_labels: bool) -> Iterator[int]:
        """An episode's actions.

        :param seeks_labels: Go first to where labels have held before, and end the episode once all have held.
        """
        while len(self._positions) < FIRST_STEPS:
            yield from self._hold(LONGEST_HOLD)
        tried: set[tuple[int, Cell]] = set()
        while not seeks_labels or any(not label & self._held for label in self._finds):
            if len(self._positions) > REFIT_GROWTH * self._rows_at_fit:
                self._refit()
            chances = self._chances_of_labels(tried) if seeks_labels else {}
            route = self._route(chances.get) or self._route(self._novelty_of)
            goal = route[-1] if route else self._cell
            held = self._held
            yield from self._steer(route, until_news=bool(chances))
            if goal in chances and self._held == held:
                tried |= {(held, cell) for cell in chances if math.dist(cell, goal) < FAR_APART}
            elif goal is not None and goal != self._cell:
                self._visits[goal] += 1  # so that a cell which cannot be reached is given up
            if self._held == held or not seeks_labels:
                yield from self._hold(math.ceil(CELLS_PER_FLIGHT * self._crossing_steps))

    def _novelty_of(self, cell: Cell) -> float:
        """By the visits around it too, since a corner of a well-known room is seldom entered, and yet is not new."""
        around = [cell, *self._neighbours[cell]]
        return (len(around) / sum(self._visits[each] for each in around)) ** NOVELTY_POWER / self._visits[cell]

    def _chances_of_labels(self, tried: set[tuple[int, Cell]]) -> dict[Cell, float]:
        """By cell, the share of its finds that a label which has not held yet has had there."""
        chances: defaultdict[Cell, float] = defaultdict(float)
        for label, rows in self._finds.items():
            for cell in () if label & self._held else map(self._cell_at, rows):
                if (self._held, cell) not in tried:
                    chances[cell] += 1 / len(rows)
        return chances

    def _hold(self, longest: int) -> Iterator[int]:
        action = self._rng.randrange(self._n_actions)
        for _ in range(self._rng.randint(1, longest)):
            yield action
            if self._positions[-1] == self._positions[-2]:
                return

    def _steer(self, route: list[Cell], until_news: bool) -> Iterator[int]:
        """Follow the cells of a route, each time by the action whose predicted step is nearest to the wanted one."""
        number_of = {cell: number for number, cell in enumerate(route)}
        held = self._held
        ahead = waited = 0
        while ahead < len(route) and waited < 3 * self._crossing_steps + 3 and not (until_news and held != self._held):
            here = np.array(self._positions[-1])
            shift = (here - self._positions[-2]) / self._long_steps * (self._actions[-1] >= 0)
            waypoint = (self._centre_of(route[ahead]) + self._centre_of(route[min(ahead + 1, len(route) - 1)])) / 2
            way = (waypoint - here) / self._long_steps * self._is_mapped
            wanted = way / max(float(np.linalg.norm(way)) / HASTE, 1.0)
            predicted = self._pushes + shift @ self._momentum
            yield int((((predicted - wanted) * self._is_mapped) ** 2).sum(axis=1).argmin())
            waited += 1
            if self._cell in number_of and number_of[self._cell] >= ahead:
                ahead = number_of[self._cell] + 1
                waited = 0

    def _route(self, worth: Callable[[Cell], float | None]) -> list[Cell]:
        """The cells on the way to the one with the best worth for its distance, by the moves that have been made."""
        assert self._cell is not None
        came_from: dict[Cell, Cell] = {}
        queue = [(0.0, self._cell, self._cell)]
        best, best_score = self._cell, 0.0
        while queue:
            distance, cell, previous = heapq.heappop(queue)
            if cell in came_from:
                continue
            came_from[cell] = previous
            if distance and (worth(cell) or 0) / (distance + DISTANCE_OFFSET) > best_score:
                best, best_score = cell, (worth(cell) or 0) / (distance + DISTANCE_OFFSET)
            for neighbour in self._neighbours[cell] if cell not in self._deadly or not distance else ():
                heapq.heappush(queue, (distance + math.dist(cell, neighbour), neighbour, cell))
        route = []
        while best != self._cell:
            route.append(best)
            best = came_from[best]
        return route[::-1]

    def _refit(self) -> None:
        """Take the cells that a guide would choose from the log so far, and learn what each action does."""
        positions = np.array(self._positions)
        actions = np.array(self._actions)
        rows = np.flatnonzero(actions >= 0)
        self._rows_at_fit = len(positions)
        self._sizes = cell_size_for(positions, rows)
        self._is_mapped = np.isfinite(self._sizes)
        self._long_steps = long_steps(positions, rows)
        self._crossing_steps = float(np.mean((self._sizes / self._long_steps)[self._is_mapped]))
        self._pushes, self._momentum, _ = fit_pushes(positions / self._long_steps, rows, actions[rows], self._n_actions)
        self._visits = Counter()
        self._neighbours: defaultdict[Cell, set[Cell]] = defaultdict(set)
        self._rows_in: defaultdict[Cell, list[int]] = defaultdict(list)
        self._deadly: set[Cell] = set()
        for row in range(len(positions)):
            self._add_row(row)
        self._deadly = set(map(self._cell_at, self._deaths))

    def _cell_at(self, row: int) -> Cell:
        assert self._sizes is not None
        return tuple(math.floor(value / size) for value, size in zip(self._positions[row], self._sizes.tolist()))

    def _centre_of(self, cell: Cell) -> Array:
        return np.asarray(np.mean([self._positions[row] for row in self._rows_in[cell][-20:]], axis=0))

    def _add_row(self, row: int) -> None:
        previous = self._cell if self._actions[row] >= 0 else None
        self._cell = self._cell_at(row)
        self._rows_in[self._cell].append(row)
        if previous != self._cell:
            self._visits[self._cell] += 1
            if previous is not None:
                self._neighbours[previous].add(self._cell)
                self._neighbours[self._cell].add(previous)
        if row in self._deaths[-1:]:
            self._deadly.add(self._cell)
