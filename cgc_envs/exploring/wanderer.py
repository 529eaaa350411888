"""Exploring where the map changes in each episode, so that no route can be trusted."""

import random
from collections import Counter

from cgc_envs.exploring.mapper import Arrival
from cgc_envs.exploring.moves import Move


class Wanderer:
    """Makes the move that it has made least since the last new label. It is used as a `Mapper` is.

    Where a move is blocked, it tries the actions that have never moved it, such as opening, and then the move again.

    :param n_actions: Actions and cells are numbered from 0.
    :param moving_actions: Those that have been seen to change the position.
    :param rng: Breaks ties.
    """

    def __init__(self, n_actions: int, moving_actions: set[int], rng: random.Random) -> None:
        self._moving_actions = sorted(moving_actions)
        self._other_actions = [action for action in range(n_actions) if action not in moving_actions]
        self._rng = rng
        self._leads_to: dict[Move, int] = {}  # the last time that it was not blocked

    def begin(self, arrival: Arrival) -> None:
        self._cell = arrival.cell
        self._held = arrival.labels
        self._queue: list[int] = []
        self._tries: Counter[Move] = Counter()
        self._visits: Counter[int | None] = Counter()
        self._blocked: set[Move] = set()

    def choose(self) -> int:
        if self._queue:
            return self._queue.pop()
        moves = [Move(self._cell, action) for action in self._moving_actions]
        return min(moves, key=lambda move: self._staleness(move) + self._rng.random()).action

    def _staleness(self, move: Move) -> int:
        return self._tries[move] * (4 if move in self._blocked else 1) + self._visits[self._leads_to.get(move)]

    def observe(self, action: int, arrival: Arrival) -> None:
        move = Move(self._cell, action)
        self._tries[move] += 1
        if arrival.cell != self._cell:
            self._leads_to[move] = arrival.cell
            self._visits[arrival.cell] += 1
            self._blocked.discard(move)
        elif action in self._moving_actions and move not in self._blocked:
            self._blocked.add(move)
            self._queue = [action, *self._rng.sample(self._other_actions, len(self._other_actions))]
        if arrival.labels & ~self._held:
            self._blocked &= {move}
            self._tries.clear()
        self._cell = arrival.cell
        self._held |= arrival.labels

    def end(self) -> None:
        """It keeps nothing of an episode but where moves lead."""
