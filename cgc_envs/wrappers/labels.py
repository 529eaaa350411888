"""Labels for any Gymnasium environment."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym

from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.reading import Info, LabelFunction, Labeller, kept


class Labels(Wrapper):
    """Puts each step's labels in `info["labels"]`, as a bit mask over `propositions`.

    `function(obs, action, next_obs, info)` returns the names that hold. At reset, `obs` and `action` are None.

    >>> env = Labels(gym.make("FrozenLake-v1"), lambda o, a, cell, info: ["home"] * (cell == 0), ["home"])
    >>> env.propositions.names(env.reset()[1]["labels"])
    {'home'}
    """

    def __init__(self, env: gym.Env[Any, Any], function: LabelFunction, propositions: Iterable[str]) -> None:
        self._labeller = Labeller(function, propositions)
        self.propositions = self._labeller.propositions
        super().__init__(env, function=function, propositions=list(self.propositions))
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = kept(obs)
        return obs, {**info, "labels": self._labeller.mask(None, None, obs, info)}

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = {**info, "labels": self._labeller.mask(self._obs, action, obs, info)}
        self._obs = kept(obs)
        return obs, reward, terminated, truncated, info
