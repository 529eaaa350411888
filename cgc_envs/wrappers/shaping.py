"""Guided shaping on a Gymnasium environment."""

from typing import Any

import gymnasium as gym

from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, Shaping, choose_mode
from cgc_envs.lookup import narrate, propositions_of
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.reading import Info


class GuidedShaping(Wrapper):
    """Shapes the reward by a guide. The task's own reward stays in `info["task_reward"]`.

    - `progress`: a step that gains all it could towards the subgoal is free, and any other costs.
    - `potential`: adds γΦ′ − Φ, which leaves the optimal policy unchanged. Give it the learner's γ.
    - `paper`: the paper's Algorithm 2, which adds γ × `bonus` (its m) on reaching each place.

    >>> import cgc_envs
    >>> env = gym.make("cgc/Office-v0")
    >>> env = GuidedShaping(env, cgc_envs.find_guidance(env), gamma=0.9)
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        guide: Guide,
        gamma: float | None = None,
        mode: str | None = None,
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        super().__init__(env, guide=guide, gamma=gamma, mode=mode, bonus=bonus)
        self.shaping = Shaping(guide.follower(propositions_of(env)), choose_mode(mode, gamma), gamma, bonus)
        guide.check_fit(env)
        self._steps, self._locate = self.shaping.steps, guide.positions.locate
        self._state = self._cell = 0
        narrate(env, guide)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._cell = self._locate(obs, info)
        self._state = self.shaping.follower.start(info["labels"], self._cell)
        return obs, info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        cell, self._cell = self._cell, self._locate(obs, info)
        info["task_reward"] = reward = float(reward)
        self._state, added = self._steps[self._state, info["labels"], cell, self._cell, terminated, reward > 0]
        return obs, reward + added, terminated, truncated, info
