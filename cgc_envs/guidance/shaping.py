"""The shaped reward. Each formula takes plain numbers or whole batches, so every interface shares it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Memo, with_room
from cgc_envs.errors import InputError, check_choice, check_fraction
from cgc_envs.guidance.follower import FAILED, FINISHED, UNDER_WAY, UNKNOWN_ACTION, Aim, Follower, MachineFollower, Step
from cgc_envs.guidance.footprint import FitWatch
from cgc_envs.guidance.team import TeamFollower, TeamState

MODES = ("progress", "potential", "paper")
TEAM_MODES = ("progress", "potential")
NAVIGATION_BONUS = 0.3
STEP_COST = 0.3
"""At a third of this, an untuned network blurs the best action with the next. At three times, SB3's DQN often fails."""
FINISH_REWARD = 1.0
LEAST_FAILURE_COST = 4.5
DEFAULT_GAMMA = 0.99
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


def failure_cost(gamma: float | None) -> float:
    """The most that a step can cost under `progress`. It is more than stepping the wrong way for ever."""
    horizon = 1 / max(1 - (DEFAULT_GAMMA if gamma is None else gamma), 1e-3)
    return max(LEAST_FAILURE_COST, 2.5 * STEP_COST * horizon)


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
    :param gamma: The learner's discount. Without one, `progress` takes 0.99.
    :param bonus: The paper's m.
    """

    def __init__(
        self, follower: Follower, mode: str, gamma: float | None = None, bonus: float = NAVIGATION_BONUS
    ) -> None:
        self.follower, self.guide, self.mode, self.bonus = follower, follower.guide, mode, bonus
        self.gamma = None if mode == "progress" and gamma is None else check_fraction("gamma", gamma)
        self.steps: Memo[tuple[Any, ...], ShapedStep] = Memo(self._step)
        """`steps[state, labels, cell, action, next_cell, terminated, reward]` is one step, remembered."""
        self.reads_actions = False
        """Whether the action matters. If not, it may be given as `UNKNOWN_ACTION`."""
        self._fit = FitWatch(self.guide.footprint, follower.propositions)
        if mode == "potential":
            self._potentials, self._valued = np.zeros((0, len(self.guide.positions.cells) + 1)), 0
        elif self.guide.has_subgoals:
            self._regret = self.guide.regret
            self.reads_actions = mode == "progress" and self._regret.judges_actions
        elif mode == "paper":
            raise InputError("paper shaping needs subgoals, so it needs a guide from data; use progress or potential")
        elif not self.guide.machine.accepting:
            raise InputError("progress shaping needs a guide from data, or a machine with an accepting state")
        if mode == "progress" and self.guide.is_too_sparse:
            raise InputError(
                "the guide's data has no positions, so it cannot tell progress on the way between places: "
                "log them (Labels takes a `position`), or give find_guidance a `map_data` from cgc_envs.explore"
            )
        self._progress_of = Memo[tuple[Any, ...], float](
            lambda key: float(self._progress(key[0], key[1], key[2], Step(*key[3:])))
        )

    def set_gamma(self, gamma: float) -> None:
        """Tell `progress` the learner's discount. Failing then costs no more than that calls for."""
        assert self.mode == "progress"
        self.gamma = check_fraction("gamma", gamma)
        self.steps.clear()
        self._progress_of.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.follower, self.mode, self.gamma, self.bonus)  # users' SB3 files hold these

    def _step(self, key: tuple[Any, ...]) -> ShapedStep:
        state, labels, step = key[0], key[1], Step(*key[2:])
        next_state = self.follower.move(state, labels, step.next_cell)
        self._fit.check(labels, step.next_cell)
        if self.mode == "progress":  # many states share an aim, so it pays to remember by that
            aim, next_aim = self.follower.aim(state), self.follower.aim(next_state)
            arrived = bool(aim.arrival & labels) and self.follower.has_moved_on(state, next_state)
            return ShapedStep(next_state, self._progress_of[aim, next_aim, arrived, *step])
        return ShapedStep(next_state, float(self.added(state, next_state, labels, step)))

    def added(self, state: Any, next_state: Any, labels: Any, step: Step) -> Any:
        """The shaping's part of a step's reward. With a `MachineFollower`, the arguments may be arrays."""
        if self.mode == "potential":
            assert self.gamma is not None
            before, after = self.potentials[state, step.cell], self.potentials[next_state, step.next_cell]
            return potential_reward(before, after, step.terminated, self.gamma)
        aim = self.follower.aim(state)
        arrived = ((aim.arrival & labels) != 0) & (state != next_state)
        if self.mode == "paper":  # Algorithm 2 as printed: Φ = 0 and Φ′ = m on a navigation transition
            assert self.gamma is not None
            return self.gamma * self.bonus * (arrived & (aim.is_place != 0))
        return self._progress(aim, self.follower.aim(next_state), arrived, step)

    def _progress(self, aim: Aim, next_aim: Aim, arrived: Any, step: Step) -> Any:
        """The best step is free, and any other costs its regret. So no loop can pay."""
        finished = (next_aim.outcome == FINISHED) | np.logical_and(step.terminated, step.reward > 0)
        failed = ((next_aim.outcome == FAILED) | step.terminated) & ~np.asarray(finished)
        if self.guide.has_subgoals:
            steps_lost = self._regret.of(aim, next_aim, step, arrived, finished, failed)
            added = -np.minimum(STEP_COST * steps_lost, failure_cost(self.gamma))
            if self._regret.counts_rewards:  # a learner with a short horizon would weigh them wrongly
                added = added + FINISH_REWARD * finished - step.reward
        else:  # nothing tells a good step from a bad one, so only edges count
            added = np.where(failed, -EDGE_FAILURE_COST, EDGE_REWARD * (aim.field - next_aim.field))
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
        rewards: Sequence[float],
    ) -> list[float]:
        """`added` for each agent of a team. Everything is in the order of the agents."""
        if self.mode == "potential":
            assert self.gamma is not None
            before, after = (team.potentials(each, self.potentials, self.gamma) for each in (state, next_state))
            return [potential_reward(*values, self.gamma) for values in zip(before, after, terminated)]
        # An agent's actions are not judged, since its teammates also move the task on.
        moves = zip(state.cells, [UNKNOWN_ACTION] * len(labels), next_state.cells, terminated, rewards)
        steps = zip(team.aims(state), team.aims(next_state), labels, moves)
        moved_on = state.situation != next_state.situation
        return [
            self._progress_of[aim, next_aim, moved_on and bool(aim.arrival & seen), *move]
            for aim, next_aim, seen, move in steps
        ]
