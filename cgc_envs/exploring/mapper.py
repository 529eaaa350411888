"""Exploring a world that hides nothing: walk to the nearest move that has been tried too little, and try it."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cgc_envs.exploring.moves import FATAL, Map, Move

ROUTES_PER_GOAL = 40
"""A goal that this many routes have not reached is given up."""
RETRIES = 800
"""How often in all an odd move is made again within an episode. Only that tells chance from something unseen."""
RETRIES_PER_MOVE = 80
RETRIES_PER_EPISODE = 4
SPARE_TRIES = 30
"""In an episode with nothing new to try. It then ends, since episodes may begin in many ways."""


class Arrival(NamedTuple):
    """What an explorer is told of a reset or a step."""

    cell: int
    labels: int
    """The environment's mask, shifted to make room for `notebook.REWARD`."""
    world_ended: bool = False
    terminated: bool = False


class Mapper:
    """For each episode, call `begin`, then `choose` and `observe` in turn, and then `end`.

    :param n_actions: Actions are numbered from 0, and so are cells, in the order in which they are first seen.
    :param rng: Breaks ties.
    :param ends_task: Whether a step with these labels would end the task just now.
    """

    def __init__(self, n_actions: int, rng: random.Random, ends_task: Callable[[int], bool]) -> None:
        self.map = Map(n_actions, rng)
        self.quiet_episodes = 0
        """How many in a row have had nothing new to try."""
        self.retries = RETRIES
        """How many are left."""
        self._rng = rng
        self._ends_task = ends_task
        self._lead_wanted = 1
        self._tries_wanted = 1
        self._untried: dict[Move, int] = {}  # with the number of routes that each may still have
        self._retries: Counter[Move] = Counter()
        self._odd_moves: set[Move] = set()  # that may still be tried again
        self._ever_blocked: set[Move] = set()
        self._labels_at: dict[int, int] = {}  # of the cells that have any
        self._tried_after: defaultdict[Move, int] = defaultdict(int)  # the labels that had held before some try
        self._route: list[Move] = []  # the goal first, and the next move last
        self._aims = [self._try_new_moves, self._try_again, self._fetch_labels, self._try_doors, self._try_least_tried]
        self._aim = 0  # the aims before it have nothing to do until there is news

    def begin(self, arrival: Arrival) -> None:
        if self.map.lead_wanted > self._lead_wanted:
            self._lead_wanted = self.map.lead_wanted
            self._untried = {move: ROUTES_PER_GOAL for move in self.map.target if not self._is_known(move)}
        self.map.forget_exceptions(only_blocked=False)
        for move in self._retries:  # a door may have to be opened again
            self._tried_after[move] = 0
        self._held = 0  # every label that has held in the episode
        self._odd_moves_made: list[Move] = []
        self._spare_tries = SPARE_TRIES
        self._routes: Counter[Move] = Counter()
        self._plan_again()
        self._arrive(arrival)

    def choose(self) -> int | None:
        """The next action, or None if nothing more is to be learned in this episode."""
        while not self._route:
            if self._aim == len(self._aims):
                return None
            aim = self._aim
            self._aim += 1
            self._route = self._aims[aim]()
            if self._route:
                self._aim = aim
                self._set_out_for(self._route[0])
        return self._route[-1].action

    def observe(self, action: int, arrival: Arrival) -> None:
        """Learn from the outcome of the action that was chosen."""
        move = Move(self._cell, action)
        is_first_try = bool(self._held & ~self._tried_after[move])
        self._tried_after[move] |= self._held
        is_news = arrival.labels & ~self._held
        self._learn(move, FATAL if arrival.world_ended else arrival.cell, arrival, may_have_opened=is_first_try)
        if is_news:
            self.map.forget_exceptions(only_blocked=True)
            self._routes.clear()
            self._plan_again()

    def end(self) -> None:
        self.quiet_episodes += 1

    # The aims, most pressing first. Each gives a route, which is empty if there is nothing for it to do.

    def _try_again(self) -> list[Move]:
        self._odd_moves = set(filter(self.map.is_odd, self._odd_moves))  # tries of their neighbours explain some
        due = {move for move in self._moves_to_retry() if self._routes[move] < RETRIES_PER_EPISODE}
        return self._route_to(due.__contains__) if due else []

    def _try_new_moves(self) -> list[Move]:
        route = self._route_to(self._untried.__contains__) if self._untried else []
        if route:
            self.quiet_episodes = 0
            self._untried[route[0]] -= 1
            if not self._untried[route[0]]:
                del self._untried[route[0]]
        return route

    def _fetch_labels(self) -> list[Move]:
        """A label may be a key, or may make the task allow a way that it had barred."""
        wanted = 0
        for move in self._blocked_moves():
            wanted |= ~self._tried_after[move]
        wanted = (-1 if any(move.cell in self._labels_at for move in self._untried) else wanted) & ~self._held
        cells = {cell for cell, labels in self._labels_at.items() if labels & wanted and not self._ends_task(labels)}
        if not cells:
            return []
        cell = self._rng.choice(sorted(cells))  # the order may matter to the task
        return self._route_to(lambda move: self.map.target[move] == cell and self._routes[move] < 3) or self._route_to(
            lambda move: self.map.target[move] in cells and self._routes[move] < 3
        )

    def _try_doors(self) -> list[Move]:
        """A move that was blocked may work now that another label has held."""
        due = {move for move in self._blocked_moves() if self._held & ~self._tried_after[move]}
        due = {move for move in due if self._routes[move] < 3}
        return self._route_to(due.__contains__) if due else []

    def _try_least_tried(self) -> list[Move]:
        if not self._spare_tries:
            return []
        self._spare_tries -= 1
        while not (route := self._route_to(lambda move: self.map.tries(move) < self._tries_wanted)):
            self._tries_wanted += 1
        return route

    def _moves_to_retry(self) -> Iterable[Move]:
        return self._odd_moves

    def _blocked_moves(self) -> list[Move]:
        return [move for move in self._ever_blocked if self.map.target[move] == move.cell]

    def _route_to(self, worth: Callable[[Move], float | None], most: float = 1.0) -> list[Move]:
        return self.map.route(self._cell, worth, most, self._is_closed)

    def _is_closed(self, cell: int) -> bool:
        return cell in self._labels_at and self._ends_task(self._labels_at[cell])

    # Keeping track.

    def _is_known(self, move: Move) -> bool:
        return self.map.lead(move) >= self._lead_wanted

    def _set_out_for(self, move: Move) -> None:
        self._routes[move] += 1

    def _learn(self, move: Move, outcome: int, arrival: Arrival, may_have_opened: bool) -> None:
        expected = self.map.target[move]
        if self._route == [move] and self._aims[self._aim] == self._try_again:
            self.retries -= 1
            self._retries[move] += 1
            self.quiet_episodes = min(self.quiet_episodes, 2)  # the map stays finished, but the log is not
        self._route = self._route[:-1] if outcome == expected else []
        begun = (arrival.labels & ~self._labels) >> 1
        self._arrive(arrival)
        self.map.learn(move, outcome, begun, may_have_opened)
        if move in self._untried and self._is_known(move):
            del self._untried[move]
        if outcome == move.cell:
            self._ever_blocked.add(move)
        if outcome != expected:
            self._aim = 0
        if not self.retries:
            self._odd_moves.clear()
        elif self._retries[move] < RETRIES_PER_MOVE and self.map.is_odd(move):
            self._odd_moves.add(move)
            self._retries.setdefault(move, 0)
            if move not in self._odd_moves_made:
                self._odd_moves_made.append(move)
                self._plan_again()
        else:
            self._odd_moves.discard(move)

    def _arrive(self, arrival: Arrival) -> None:
        self._cell = arrival.cell
        self._labels: int = arrival.labels
        self._held |= arrival.labels
        if arrival.labels >> 1:
            self._labels_at[arrival.cell] = arrival.labels & ~1
        else:
            self._labels_at.pop(arrival.cell, None)
        if arrival.cell == len(self.map):
            self._untried.update(dict.fromkeys(self.map.add_cell(), ROUTES_PER_GOAL))

    def _plan_again(self) -> None:
        self._route = []
        self._aim = 0
