"""Labels for any Gymnasium environment."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym

from cgc_envs.wrappers.base import Step, Wrapper, kept
from cgc_envs.wrappers.info import LABELS, Info
from cgc_envs.wrappers.labelling import SIGHTINGS, LabelFunction, Labeller, Noise, PositionFunction, Rates


class Labels(Wrapper):
    """Puts each step's labels in `info["labels"]`, as a bit mask over `propositions`.

    >>> env = Labels(gym.make("FrozenLake-v1"), lambda o, a, cell, info: {"home": cell == 0}, ["home"])
    >>> env.propositions.names(env.reset()[1]["labels"])
    {'home'}

    :param env: The environment. Any labels that it had are replaced.
    :param function: `function(obs, action, next_obs, info)` returns the names that hold, or a dict of name → truth.
        At reset, `obs` and `action` are None.
    :param propositions: Every name that it may return.
    :param position: `position(obs, info)` returns where the agent is, as a few numbers, for `info["position"]`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        function: LabelFunction,
        propositions: Iterable[str],
        position: PositionFunction | None = None,
    ) -> None:
        self._labeller = Labeller(function, propositions, position)
        self.propositions = self._labeller.propositions
        super().__init__(env, function=function, propositions=list(self.propositions), position=position)
        self._obs: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, self._label(None, None, obs, info)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._label(self._obs, action, obs, info)

    def _label(self, obs: Any, action: Any, next_obs: Any, info: Info) -> Info:
        info = info | self._labeller.entries(obs, action, next_obs, info)
        self._obs = kept(next_obs)
        for board in self._boards:
            board.post_labels(self.propositions, [info[LABELS]])
        return info


class NoisyLabels(Wrapper):
    """Drops and invents labels at random, each on its own. `reset(seed=...)` seeds it apart from the environment.

    >>> import cgc_envs
    >>> env = NoisyLabels(gym.make("cgc/LockedDoors-v0"), miss={"hall": 1.0})
    >>> env.reset(seed=0)[1]["labels"]
    0

    :param env: A labelled environment. Its observations stay as they are.
    :param miss: The chance that a true label is dropped, or a dict of pattern → chance in which the last match counts.
    :param false_alarm: The chance that a false label is reported, in the same forms.
    :param labels: The pattern of the names to which a plain chance applies, with `*` and `?` as in a shell.
    """

    def __init__(self, env: gym.Env[Any, Any], miss: Rates, false_alarm: Rates = 0, labels: str = SIGHTINGS) -> None:
        super().__init__(env, miss=miss, false_alarm=false_alarm, labels=labels)
        self._noise = Noise(env, miss, false_alarm, labels)
        self.propositions = self._noise.propositions

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._noise.seed(seed)
        return obs, self._sense(info)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._sense(info)

    def _sense(self, info: Info) -> Info:
        labels = self._noise.apply(info[LABELS])
        for board in self._boards:
            board.post_labels(self.propositions, [labels])
        return info | {LABELS: labels}
