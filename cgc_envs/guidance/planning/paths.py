"""The way to each goal of a guide, from each cell and each state of the task."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.problem import ORIGIN, Site
from cgc_envs.guidance.planning.goals import Goal
from cgc_envs.machines.machine import State

LOST_TRIPS = 3
"""A goal that the map gives no way to counts as this many of the longest trip."""
NO_FIELD = -1
"""For the task's terminal states."""
UNCERTAIN, ENDING = -1, -2
"""In place of the cell to which an action leads."""


class Fields(NamedTuple):
    """A *field* gives the way to one goal from one state of the task.

    Each array has a row for each field, and a column for each cell and then one for positions off the map.
    """

    distances: Array
    """The value, as the steps that would discount a full reward to it; NaN where the data shows no way."""
    steps: Array
    """The steps that the way is expected to take, slips counted."""
    landings: Array
    """The cell at which it ends."""
    landing_states: Array
    """The task's state as it ends, or -1 if that has not changed."""
    regrets: Array
    """(fields, cells + 1, actions): the steps that each action loses against the best one; NaN if it is unknown."""
    next_cells: Array
    """The same shape: the cell to which each action leads, or `UNCERTAIN` or `ENDING`."""


class Scale(NamedTuple):
    """How rewards and steps compare. A cell at distance d is worth `full_reward * discount ** d` more than idling."""

    discount: float
    full_reward: float
    """Infinite if the distances take no account of rewards."""
    idle_reward: float
    """What a step pays on which nothing happens."""
    finish_reward: float
    """What completing the task is worth beyond its own reward. Infinite if all ways to complete it count alike."""


@dataclass(frozen=True, eq=False)
class Paths:
    """The fields of a guide. Equal ones are kept once."""

    goals: list[Goal]
    states: list[State]
    field_of: Array
    """(states, goals)."""
    fields: Fields
    scale: Scale
    origins: Array
    """(cells,): the share of episodes that begin there."""
    landmarks: list[str]
    """For a log without positions, the label that stands for each cell."""
    longest_move: float
    """The most steps that a move between two cells counts as. It is above 1 for a continuous position."""
    travel: float | None = None
    """With nothing hidden, the steps that an episode is expected to take."""
    pace: float = 1.0
    """The environment's steps for each of `fields.steps`."""

    @cached_property
    def numbers(self) -> dict[Site, int]:
        return {goal.site: number for number, goal in enumerate(self.goals)}

    @cached_property
    def trips(self) -> Array:
        """The steps with no gaps: from a cell that the map does not know, assume the worst."""
        known = np.isfinite(self.fields.steps)
        longest = np.where(known, self.fields.steps, 0).max(axis=1) + 1
        return np.where(known, self.fields.steps, np.where(longest > 1, longest, LOST_TRIPS * longest.max())[:, None])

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
        return origin if site == ORIGIN else int(self.fields.landings[self.field(site), origin])

    def steps(self, source: Site, target: Site) -> float:
        """The expected steps from one site to another."""
        return self.pace * float(self.trips[self.field(target), self.cell_at(source)]) if target != ORIGIN else 0.0
