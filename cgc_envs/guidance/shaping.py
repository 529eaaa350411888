"""The shaped reward. Each formula takes plain numbers or whole batches, so every interface shares it."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cgc_envs.arrays import Array, Memo, with_room
from cgc_envs.errors import InputError, check_choice, check_fraction
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.table import MachineTable

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide

MODES = ("potential", "paper", "legs")
NAVIGATION_BONUS = 0.3
PROGRESS_REWARD = 0.1


def potential_reward(reward: Any, before: Any, after: Any, terminated: Any, gamma: float) -> Any:
    """r + γΦ′ − Φ, with Φ′ = 0 at termination but not at truncation. Theorem 1 covers this."""
    return reward + gamma * after * (1 - terminated) - before


def leg_reward(progress: Any, arrived: Any, redirected: Any, terminated: Any) -> tuple[Any, Any]:
    """A leg's reward, and whether the leg is over.

    A leg that news cuts short while the agent is on its way pays like an arrival. Otherwise agents would
    learn to shun the places that lie on the way.
    """
    on_course = redirected & (progress > 0) & (terminated == 0)
    return PROGRESS_REWARD * progress + (arrived | on_course), arrived | redirected | terminated


class Subgoals:
    """What the `paper` and `legs` modes need to know of each site in a guide's atlas."""

    def __init__(self, guide: Guide, propositions: Propositions, mode: str) -> None:
        if isinstance(guide, MachineGuide):
            raise InputError(f"{mode} shaping needs subgoals, so it needs a guide from data; use potential shaping")
        self.guide = cast("PlanGuide", guide)
        sites, self.distances = self.guide.atlas.sites, self.guide.atlas.distances
        self.masks = propositions.array([propositions.bits.get(site.label or site.place or "", 0) for site in sites])
        self.is_place = np.array([site.label is None for site in sites])
        self._known, self._filled = np.isfinite(self.distances), np.nan_to_num(self.distances)

    def arrived(self, site: Any, labels: Any) -> Any:
        return (self.masks[site] & labels) != 0

    def progress(self, site: Any, cell: Any, next_cell: Any) -> Any:
        """Steps gained towards a site; 0 where the data does not say."""
        gained = self._filled[site, cell] - self._filled[site, next_cell]
        return np.minimum(np.maximum(gained, -1.0), 1.0) * (self._known[site, cell] & self._known[site, next_cell])


class Shaping:
    """`shape(state, next_state, labels, cell, next_cell, reward, terminated)` gives `(reward, leg_ended)`.

    States are numbers in `table`, and cells are numbers from `guide.positions`.
    """

    def __init__(
        self, guide: Guide, propositions: Propositions, gamma: float, mode: str, bonus: float = NAVIGATION_BONUS
    ) -> None:
        if not isinstance(guide, Guide):
            raise InputError(f"expected a guide from find_guidance, not {guide!r}")
        check_choice("shaping mode", mode, MODES)
        self.guide, self.gamma, self.mode, self.bonus = guide, check_fraction("gamma", gamma), mode, bonus
        self.table = MachineTable(guide.machine, propositions)
        self.shape = {"potential": self._potential, "paper": self._paper, "legs": self._legs}[mode]
        self.adds = mode != "legs"
        """Whether the shaping adds to the task's reward, or takes its place."""
        self.steps = Memo(self._work_out)
        if mode == "potential":
            self._potentials = guide.potentials(self.table.states, self.gamma)
            self._valued = len(self.table.states)
        else:
            self._subgoals = Subgoals(guide, propositions, mode)
            self._site = self._subgoals.guide.subgoal_numbers

    def _work_out(self, key: tuple[int, int, int, int, bool]) -> tuple[int, float, bool]:
        """The next state, the shaping's own part of the reward, and whether a leg ends within the episode."""
        state, labels, cell, next_cell, terminated = key
        target = self.table.moves[state][labels].target
        added, leg_ended = self.shape(state, target, labels, cell, next_cell, 0.0, terminated)
        return target, float(added), bool(leg_ended and not terminated)

    @property
    def potentials(self) -> Array:
        """Φ by state number and cell. A counting machine keeps meeting new states."""
        if self._valued < len(self.table.states):
            new = self.guide.potentials(self.table.states[self._valued :], self.gamma)
            self._potentials = with_room(self._potentials, len(self.table.states))
            self._potentials[self._valued : len(self.table.states)] = new
            self._valued = len(self.table.states)
        return self._potentials

    def _potential(
        self, state: Any, next_state: Any, labels: Any, cell: Any, next_cell: Any, reward: Any, terminated: Any
    ) -> tuple[Any, Any]:
        values = self.potentials
        return potential_reward(
            reward, values[state, cell], values[next_state, next_cell], terminated, self.gamma
        ), False

    def _paper(
        self, state: Any, next_state: Any, labels: Any, cell: Any, next_cell: Any, reward: Any, terminated: Any
    ) -> tuple[Any, Any]:
        """Algorithm 2 as printed: Φ = 0 and Φ′ = m on a navigation transition. That does not telescope."""
        site = self._site[state]
        navigated = self._subgoals.is_place[site] & self._subgoals.arrived(site, labels) & (state != next_state)
        return reward + self.gamma * self.bonus * navigated, False

    def _legs(
        self, state: Any, next_state: Any, labels: Any, cell: Any, next_cell: Any, reward: Any, terminated: Any
    ) -> tuple[Any, Any]:
        site, subgoals = self._site[state], self._subgoals
        redirected = site != self._site[next_state]
        return leg_reward(
            subgoals.progress(site, cell, next_cell), subgoals.arrived(site, labels), redirected, terminated
        )
