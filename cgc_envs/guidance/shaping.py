"""The shaped reward. Each formula takes plain numbers or whole batches, so every interface shares it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo, with_room
from cgc_envs.errors import InputError, check_choice, check_fraction
from cgc_envs.guidance.follower import FAILED, FINISHED, UNDER_WAY, Aim, Follower, MachineFollower
from cgc_envs.guidance.footprint import FitWatch
from cgc_envs.guidance.team import TeamFollower, TeamState

MODES = ("progress", "potential", "paper")
TEAM_MODES = ("progress", "potential")
NAVIGATION_BONUS = 0.3
STEP_COST = 0.3
"""At a third of this, an untuned network blurs the best action with the next. At three times, SB3's DQN often fails."""
FAILURE_COST = 4.5
"""More than idling for ever costs at γ = 0.9, or agents would end their episodes on purpose."""
EDGE_REWARD, EDGE_FAILURE_COST = 0.2, 1.0
"""Where there is only a machine to go by. DQN's loss would discount a rare failure that cost more than 1."""


def choose_mode(mode: str | None, gamma: float | None) -> str:
    """The mode that these arguments of `GuidedShaping` ask for."""
    if mode is None:
        return "progress" if gamma is None else "potential"
    if mode == "legs":
        return "progress"
    check_choice("shaping mode", mode, MODES)
    if gamma is None and mode != "progress":
        raise InputError(f"{mode} shaping needs the learner's gamma")
    return mode


def potential_reward(before: Any, after: Any, terminated: Any, gamma: float) -> Any:
    """γΦ′ − Φ, with Φ′ = 0 at termination but not at truncation. Theorem 1 covers this."""
    return gamma * after * (1 - terminated) - before


class ShapedStep(NamedTuple):
    state: Any
    """The follower's next state."""
    added: float
    """What the shaping adds to the task's reward."""


class Shaping:
    """What a guide adds to the task's reward.

    :param follower: From `guide.follower`. `potential` and `paper` need a `MachineFollower`.
    :param mode: One of `MODES`.
    :param gamma: The learner's discount. `progress` needs none.
    :param bonus: The paper's m.
    """

    def __init__(
        self, follower: Follower, mode: str, gamma: float | None = None, bonus: float = NAVIGATION_BONUS
    ) -> None:
        self.follower, self.guide, self.mode, self.bonus = follower, follower.guide, mode, bonus
        self.gamma = None if mode == "progress" else check_fraction("gamma", gamma)
        self.steps: Memo[tuple[Any, int, int, int, bool, bool], ShapedStep] = Memo(self._step)
        """`steps[state, labels, cell, next_cell, terminated, reward > 0]` is one step, remembered."""
        self._fit = FitWatch(self.guide.footprint, follower.propositions)
        if mode == "potential":
            self._potentials, self._valued = np.zeros((0, len(self.guide.positions.cells) + 1)), 0
        elif mode == "progress" and not self.guide.has_subgoals:
            if not self.guide.machine.accepting:
                raise InputError("progress shaping needs a guide from data, or a machine with an accepting state")
        else:
            self._distances, self._stride = self.guide.distances, self.guide.steps_per_cell
        if mode == "progress" and self.guide.is_too_sparse:
            raise InputError(
                "the guide's data has no positions, so it cannot tell progress on the way between places: "
                "log them (Labels takes a `position`), or give find_guidance a `map_data` from cgc_envs.explore"
            )
        self._progress_of = Memo[tuple[Any, ...], float](lambda key: float(self._progress(*key)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.follower, self.mode, self.gamma, self.bonus)  # users' SB3 files hold these

    def _step(self, key: tuple[Any, int, int, int, bool, bool]) -> ShapedStep:
        state, labels, cell, next_cell, terminated, paid = key
        next_state = self.follower.move(state, labels, next_cell)
        self._fit.check(labels, next_cell)
        if self.mode == "progress":  # many states share an aim, so it pays to remember by that
            aim, next_aim = self.follower.aim(state), self.follower.aim(next_state)
            arrived = bool(aim.arrival & labels) and self.follower.has_moved_on(state, next_state)
            return ShapedStep(next_state, self._progress_of[aim, next_aim, arrived, cell, next_cell, terminated, paid])
        return ShapedStep(next_state, float(self.added(state, next_state, labels, cell, next_cell, terminated, paid)))

    def added(
        self, state: Any, next_state: Any, labels: Any, cell: Any, next_cell: Any, terminated: Any, paid: Any
    ) -> Any:
        """The shaping's part of a step's reward. `paid` says whether the task's own part is positive.

        With a `MachineFollower`, the arguments may be arrays that broadcast.
        """
        if self.mode == "potential":
            assert self.gamma is not None
            values = self.potentials
            return potential_reward(values[state, cell], values[next_state, next_cell], terminated, self.gamma)
        aim = self.follower.aim(state)
        arrived = ((aim.arrival & labels) != 0) & (state != next_state)
        if self.mode == "paper":  # Algorithm 2 as printed: Φ = 0 and Φ′ = m on a navigation transition
            assert self.gamma is not None
            return self.gamma * self.bonus * (arrived & (aim.is_place != 0))
        return self._progress(aim, self.follower.aim(next_state), arrived, cell, next_cell, terminated, paid)

    def _progress(
        self, aim: Aim, next_aim: Aim, arrived: Any, cell: Any, next_cell: Any, terminated: Any, paid: Any
    ) -> Any:
        """A step that gains all it could is free, and any other costs. So no loop can pay."""
        finished = (next_aim.outcome == FINISHED) | np.logical_and(terminated, paid)
        failed = ((next_aim.outcome == FAILED) | terminated) & ~np.asarray(finished)
        if not self.guide.has_subgoals:  # nothing tells a good step from a bad one, so only edges count
            added = np.where(failed, -EDGE_FAILURE_COST, EDGE_REWARD * (aim.field - next_aim.field))
            return np.where(aim.outcome == UNDER_WAY, added, 0.0)
        ahead = np.where(aim.goal == next_aim.goal, next_aim.field, aim.field)
        gained = self._distances[aim.field, cell] - self._distances[ahead, next_cell]
        gained = np.where(np.isnan(gained), 0.0, np.minimum(np.maximum(gained, -1.0), 1.0) * self._stride)
        added = np.where(failed, -FAILURE_COST, STEP_COST * (np.where(arrived | finished, 1.0, gained) - 1))
        return np.where(aim.outcome == UNDER_WAY, added, 0.0)

    @property
    def potentials(self) -> Array:
        """Φ by state number and cell. A counting machine keeps meeting new states."""
        assert isinstance(self.follower, MachineFollower) and self.gamma is not None
        states = self.follower.table.states
        if self._valued < len(states):
            self._potentials = with_room(self._potentials, len(states))
            self._potentials[self._valued : len(states)] = self.guide.potentials(states[self._valued :], self.gamma)
            self._valued = len(states)
        return self._potentials

    def added_for_team(
        self,
        team: TeamFollower,
        state: TeamState,
        next_state: TeamState,
        labels: Sequence[int],
        terminated: Sequence[bool],
        paid: Sequence[bool],
    ) -> list[float]:
        """`added` for each agent of a team. Everything is in the order of the agents."""
        if self.mode == "potential":
            assert self.gamma is not None
            before, after = (team.potentials(each, self.potentials, self.gamma) for each in (state, next_state))
            return [potential_reward(*values, self.gamma) for values in zip(before, after, terminated)]
        steps = zip(team.aims(state), team.aims(next_state), labels, state.cells, next_state.cells, terminated, paid)
        moved_on = state.situation != next_state.situation
        return [
            self._progress_of[aim, next_aim, moved_on and bool(aim.arrival & seen), *rest]
            for aim, next_aim, seen, *rest in steps
        ]
