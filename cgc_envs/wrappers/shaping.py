"""Guided shaping on a Gymnasium environment."""

from typing import Any

import gymnasium as gym

from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, Shaping
from cgc_envs.lookup import narrate, propositions_of
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.reading import Info, kept


class GuidedShaping(Wrapper):
    """Shapes the reward by a guide. The task's own reward stays in `info["task_reward"]`.

    - `potential`: adds γΦ′ − Φ, which leaves the optimal policy unchanged. Give it the learner's γ.
    - `paper`: the paper's Algorithm 2, which adds γ × `bonus` (its m) on reaching each place.
    - `legs`: for training only. Each subgoal is an episode of its own, marked by `info["leg_ended"]`,
      after which `reset()` with no seed and no options lets the world carry on.

    >>> import cgc_envs
    >>> env = gym.make("cgc/Office-v0")
    >>> env = GuidedShaping(env, cgc_envs.find_guidance(env), gamma=0.9)
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        guide: Guide,
        gamma: float,
        mode: str = "potential",
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        super().__init__(env, guide=guide, gamma=gamma, mode=mode, bonus=bonus)
        self.shaping = Shaping(guide, propositions_of(env), gamma, mode, bonus)
        guide.positions.check_space(env.observation_space)
        self._steps, self._locate, self._adds = self.shaping.steps, guide.positions.locate, self.shaping.adds
        self._state = self._cell = 0
        self._between_legs: tuple[Any, Info] | None = None
        narrate(env, guide)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        paused, self._between_legs = self._between_legs, None
        if paused and seed is None and not options:
            return paused
        obs, info = self.env.reset(seed=seed, options=options)
        self._state, self._cell = self.shaping.table.start(info["labels"]), self._locate(obs)
        return obs, info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        cell, self._cell = self._cell, self._locate(obs)
        self._state, added, leg_ended = self._steps[self._state, info["labels"], cell, self._cell, terminated]
        info["task_reward"] = reward
        self._between_legs = None
        if leg_ended:
            info["leg_ended"] = terminated = True
            if not truncated:
                self._between_legs = kept(obs), {"labels": info["labels"]}
        return obs, float(reward) + added if self._adds else added, terminated, truncated, info
