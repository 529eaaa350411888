"""Following a guide with many teams at once.

A team is seldom in the same state twice, but its agents are. Most steps bring no news, and then each agent moves on as
it would alone with its job. So such steps are remembered agent by agent, and only the rest are worked out for the team.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import getitem, itemgetter
from typing import Any

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.guidance.team import TeamFollower, TeamState

Measure = Callable[..., Sequence[float]]
"""From a team's state before and after a step, its labels and any further columns: a number for each agent."""
NEWS = (None, np.nan)


class Seat(Memo[tuple[Any, ...], tuple[Any, float]]):
    """One agent's part of a team's state. It maps the agent's step to its next seat and its number, or to `NEWS`."""

    __slots__ = ("alone",)
    alone: TeamState


class Seating:
    """The state of each team, as a seat for each agent. Rows are agents, team after team.

    :param is_joint: whether an agent's number depends on its teammates even when there is no news.
    """

    def __init__(self, team: TeamFollower, n_rows: int, size: int, measure: Measure, is_joint: bool = False) -> None:
        self._team, self._size, self._measure, self._is_joint = team, size, measure, is_joint
        self._seat_of, self._joint_steps = Memo(self._new_seat), Memo(self._joint_step)
        self._seats: list[Any] = [None] * n_rows

    def start(self, first_row: int, labels: Sequence[int], cells: Sequence[int]) -> TeamState:
        """Begin an episode for the team whose agents start at this row."""
        state = self._team.start(labels, cells)
        self._seats[first_row : first_row + self._size] = self._seated(state)
        return state

    def move(self, labels: Array, cells: Array, *more: Array) -> Array:
        """Take a step in every row, and give each row's number."""
        columns = [column.tolist() for column in (labels, cells, *more)]
        outcomes = list(map(getitem, self._seats, zip(*columns)))
        seats, numbers = list(map(itemgetter(0), outcomes)), np.fromiter(map(itemgetter(1), outcomes), float)
        for team in np.flatnonzero(np.isnan(numbers).reshape(-1, self._size).any(axis=1)).tolist():
            rows = slice(team * self._size, (team + 1) * self._size)
            agents = tuple(seat.alone for seat in self._seats[rows])
            seats[rows], numbers[rows] = self._joint_steps[agents, *(tuple(column[rows]) for column in columns)]
        self._seats = seats
        return numbers

    def _new_seat(self, alone: TeamState) -> Seat:
        seat = Seat(partial(self._own_step, alone))
        seat.alone = alone
        return seat

    def _seated(self, state: TeamState) -> list[Seat]:
        return [self._seat_of[alone] for alone in state.apart()]

    def _own_step(self, before: TeamState, step: tuple[Any, ...]) -> tuple[Any, float]:
        labels, cells, *more = zip(step)
        if self._is_joint or self._team.is_news(before, labels[0], cells[0]):
            return NEWS
        after = self._team.move(before, labels, cells)
        return self._seat_of[after], self._measure(before, after, labels, *more)[0]

    def _joint_step(self, key: tuple[Any, ...]) -> tuple[list[Seat], Sequence[float]]:
        agents, labels, cells, *more = key
        before = TeamState.together(agents)
        after = self._team.move(before, labels, cells)
        return self._seated(after), self._measure(before, after, labels, *more)
