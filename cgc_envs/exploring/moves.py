"""The explorer's map: where each action leads from each cell, as far as it has been seen."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

UNKNOWN = -1
FATAL = -2
"""In place of a cell, for a move that ended the episode."""
SLIP_SHARES = (0.01, 0.09, 0.25)
"""For each of these that the share of unexpected outcomes passes, a move must be seen once more."""
DISTANCE_OFFSET = 4
"""A goal scores its worth ÷ (its distance + this), so the very nearest does not always win."""


class Move(NamedTuple):
    cell: int
    action: int


class Map:
    """Cells and actions are numbered from 0."""

    def __init__(self, n_actions: int, rng: random.Random) -> None:
        self._n_actions, self._rng = n_actions, rng
        self.moves_from: list[list[Move]] = []
        self.target: dict[Move, int] = {}
        """Where each move is expected to lead: its usual outcome, unless this episode has shown otherwise."""
        self._outcomes: defaultdict[Move, dict[int, int]] = defaultdict(dict)
        self._odd_outcomes: dict[Move, list[int]] = {}  # since the move last did what was expected
        self._exceptions: set[Move] = set()
        self._labels: dict[tuple[Move, int], int] = {}
        self._has_varying_labels: set[Move] = set()
        self._repeats = self._surprises = 0

    def __len__(self) -> int:
        return len(self.moves_from)

    @property
    def surprise_share(self) -> float:
        """Of the moves that were made again. A few surprises at first count for little."""
        return self._surprises / (self._repeats + 50)

    @property
    def lead_wanted(self) -> int:
        """The lead at which a move is taken as known. It grows with the share of moves that slip."""
        return 1 + sum(self._surprises > share * self._repeats for share in SLIP_SHARES)

    def add_cell(self) -> list[Move]:
        """Number the next cell, and give its moves."""
        moves = [Move(len(self), action) for action in range(self._n_actions)]
        self._rng.shuffle(moves)  # their order breaks ties
        self.moves_from.append(moves)
        self.target.update(dict.fromkeys(moves, UNKNOWN))
        return moves

    def lead(self, move: Move) -> int:
        """How many more times the move has had its usual outcome than its next most usual."""
        *_, second, first = sorted([0, 0, *self._outcomes[move].values()])
        return first - second

    def tries(self, move: Move) -> int:
        return sum(self._outcomes[move].values())

    def is_odd(self, move: Move) -> bool:
        """Whether slips cannot well explain what the move has done."""
        counts = self._outcomes[move]
        if move in self._has_varying_labels or len(counts) < 2:
            return move in self._has_varying_labels
        usual = {self.target[other] for other in self.moves_from[move.cell]}
        tries = self.tries(move)
        if sorted(counts.values())[-2] >= max(3, tries / 4):
            return True
        return UNKNOWN not in usual and any(counts[outcome] >= tries / 10 for outcome in counts.keys() - usual)

    def learn(self, move: Move, outcome: int, labels: int, may_have_opened: bool) -> None:
        """An odd outcome may be a slip. It is an exception if it comes three times running, or opens the way.

        `labels` are those that began to hold with the move.
        """
        expected, counts = self.target[move], self._outcomes[move]
        counts[outcome] = counts.get(outcome, 0) + 1
        if self._labels.setdefault((move, outcome), labels) != labels:
            self._has_varying_labels.add(move)
        self._repeats += expected != UNKNOWN
        if outcome == expected:
            self._odd_outcomes.pop(move, None)
            return
        self._surprises += expected != UNKNOWN
        odd = self._odd_outcomes.setdefault(move, [])
        odd.append(outcome)
        if odd[-3:] == [outcome] * 3 or (may_have_opened and expected == move.cell):
            self._exceptions.add(move)
            self.target[move] = outcome
        elif move not in self._exceptions:
            self.target[move] = self._usual(move)

    def forget_exceptions(self, only_blocked: bool) -> None:
        """:param only_blocked: Keep the doors that have opened."""
        for move in [move for move in self._exceptions if not only_blocked or self.target[move] == move.cell]:
            self._exceptions.remove(move)
            self.target[move] = self._usual(move)

    def _usual(self, move: Move) -> int:
        counts = self._outcomes[move]
        return max(counts, key=counts.__getitem__)

    def route(
        self, start: int, worth: Callable[[Move], float | None], most: float, is_closed: Callable[[int], bool]
    ) -> list[Move]:
        """The way to the move with the best worth for its distance: that move first, and the next to take last.

        :param worth: None or 0 for a move that is not wanted. If none in reach is wanted, the route is empty.
        :param most: No move is worth more, so the search can stop early.
        :param is_closed: Whether the way may not lead through a cell.
        """
        best, best_score = None, 0.0
        came_by: dict[int, Move | None] = {start: None}
        frontier, distance = [start], DISTANCE_OFFSET
        while frontier and most / distance > best_score:
            cells, frontier = frontier, []
            for cell in cells:
                for move in self.moves_from[cell]:
                    if (value := worth(move)) and value / distance > best_score:
                        best, best_score = move, value / distance
                    if (target := self.target[move]) >= 0 and target not in came_by:
                        came_by[target] = move
                        frontier += () if is_closed(target) else (target,)
            distance += 1
        route = []
        while best is not None:
            route.append(best)
            best = came_by[best.cell]
        return route
