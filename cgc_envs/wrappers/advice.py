"""Showing the action that a guide advises, so that an agent can act by the guide alone."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import Follower
from cgc_envs.guidance.guide import Guide
from cgc_envs.lookup import propositions_of
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.encoding import Encoding, Suffix
from cgc_envs.wrappers.following import check_guide
from cgc_envs.wrappers.info import LABELS, Info


class Adviser:
    """Picks an action with the least regret, at random where several tie.

    :param env: A single or vector environment.
    :param guide: A guide from data with actions.
    """

    def __init__(self, env: Any, guide: Guide) -> None:
        check_guide(env, guide)
        space = getattr(env, "single_action_space", env.action_space)
        if not isinstance(space, spaces.Discrete):
            raise InputError(f"following a guide needs Discrete actions, and these are {space}: train a learner")
        self._regret = guide.regret
        lowest, count = self._regret.lowest_action, self._regret.n_actions
        if not count:
            raise InputError(
                "this guide knows no actions, so it cannot be followed: find it again from a log with positions and "
                "actions, such as explore gives"
            )
        if lowest not in space or lowest + count - 1 not in space:
            raise InputError(f"the guide's data has the actions {lowest} to {lowest + count - 1}, unlike {space}")
        self.follower: Follower = guide.follower(propositions_of(env))
        self.n_actions = int(space.n)
        self._first_action = int(space.start)
        # A continuous position's cells are rough, so an agent that keeps coming back to one is shaken loose.
        self._patience = 2 * self._regret.longest_move if guide.positions.is_binned else 0
        self._best = Memo(self._best_actions)
        self._rng = np.random.default_rng()

    def seed(self, seed: Any) -> None:
        if seed is not None and None not in np.ravel(seed):
            self._rng = np.random.default_rng([*np.ravel(seed), 2])  # with the same seed, ties would echo slips

    def _best_actions(self, key: tuple[Any, int]) -> list[int]:
        state, cell = key
        best = self._regret.best_actions(int(self.follower.aim(state).field), cell)
        return list((best - self._first_action).tolist())

    def advise(self, state: Any, cell: int, visits: Counter[Any]) -> int:
        """The action, counted from the space's first. `visits` is the episode's own, and begins empty."""
        best: Sequence[int] = self._best[state, cell]
        if self._patience:
            visits[state, cell] += 1
            if visits[state, cell] > self._patience and self._rng.random() < 0.5:
                best = range(self.n_actions)
        return best[0] if len(best) == 1 else best[int(self._rng.random() * len(best))]


def advised_actions(obs: Any, observation_space: spaces.Space[Any], action_space: Any) -> Array:
    """The actions that one or a batch of `GuideAdvice`'s observations show."""
    suffix = Suffix.within(observation_space, int(action_space.n), 0)
    shown = np.asarray(suffix.view(obs))
    return np.asarray(action_space.start + (shown.argmax(axis=-1) if suffix.one_hot else shown[..., 0]))


class GuideAdvice(Wrapper):
    """Adds the action that the guide advises to the observation.

    :param env: A labelled environment with Discrete actions.
    :param guide: From `find_guidance`, with data.
    """

    def __init__(self, env: gym.Env[Any, Any], guide: Guide) -> None:
        super().__init__(env, guide=guide)
        self._adviser = Adviser(env, guide)
        self._encoding = Encoding(env.observation_space, self._adviser.n_actions)
        self.observation_space = self._encoding.space
        self._locate = guide.positions.locate
        self._state: Any = None
        self._visits: Counter[Any] = Counter()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._adviser.seed(seed)
        self._visits.clear()
        cell = self._locate(obs, info)
        self._state = self._adviser.follower.start(info[LABELS], cell)
        return self._observe(obs, cell), info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        cell = self._locate(obs, info)
        self._state = self._adviser.follower.move(self._state, info[LABELS], cell)
        return self._observe(obs, cell), reward, terminated, truncated, info

    def _observe(self, obs: Any, cell: int) -> Any:
        for board in self._boards:
            board.post_caption(self._adviser.follower.caption(self._state), True)
        return self._encoding.join_feature(obs, self._adviser.advise(self._state, cell, self._visits))
