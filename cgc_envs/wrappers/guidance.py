"""A guide on a Gymnasium environment: its subgoal in the observation, and its shaping in the reward."""

from typing import Any

import gymnasium as gym

from cgc_envs.guidance.follower import UNKNOWN_ACTION
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS
from cgc_envs.lookup import propositions_of
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.following import has_discrete_actions, shaping_for, shown_follower
from cgc_envs.wrappers.info import CELL, JUDGED_ACTION, LABELS, PREVIOUS_CELL, TASK_REWARD, Info


class SubgoalObservation(Wrapper):
    """Adds the guide's current subgoal to the observation. `follower.features` names the subgoals.

    If a wrapper beneath already shows this guide or its machine, the observation stays as it is.

    >>> import cgc_envs
    >>> world = gym.make("cgc/Office-v0")
    >>> SubgoalObservation(world, cgc_envs.find_guidance(world)).observation_space == world.observation_space
    True

    :param env: A labelled environment.
    :param guide: From `find_guidance`.
    """

    def __init__(self, env: gym.Env[Any, Any], guide: Guide) -> None:
        super().__init__(env, guide=guide)
        shown = shown_follower(env, guide)
        self.guide, self.follower = guide, shown or guide.follower(propositions_of(env))
        self.encoding = None if shown else Encoding(env.observation_space, len(self.follower.features))
        if self.encoding:
            self.observation_space = self.encoding.space
        self._locate = guide.positions.locate
        self._state: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._state = self.follower.start(info[LABELS], self._locate(obs, info))
        return self._observe(obs), info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._state = self.follower.move(self._state, info[LABELS], self._locate(obs, info))
        return self._observe(obs), reward, terminated, truncated, info

    def _observe(self, obs: Any) -> Any:
        for board in self._boards:
            board.post_caption(self.follower.caption(self._state), self.guide.has_subgoals)
        return self.encoding.join_feature(obs, self.follower.feature(self._state)) if self.encoding else obs


class GuidedShaping(Wrapper):
    """Shapes the reward by a guide. The task's own reward stays in `info["task_reward"]`.

    >>> import cgc_envs
    >>> env = gym.make("cgc/Office-v0")
    >>> env = GuidedShaping(env, cgc_envs.find_guidance(env), gamma=0.9)

    :param env: A labelled environment, which usually shows the guide's subgoal or its machine.
    :param guide: From `find_guidance`.
    :param gamma: The learner's discount. Without one, `progress` makes failing bad enough for 0.99.
    :param mode: With a `gamma` the default is `potential`, and without one it is `progress`.

        - `progress`: pays minus the step's regret in place of the task's reward, and 1 for finishing. With a guide
          that is only a machine, each edge nearer to acceptance pays, and failing costs.
        - `potential`: adds γΦ′ − Φ, which leaves the optimal policy unchanged.
        - `paper`: the paper's Algorithm 2, which adds γ × `bonus` on reaching each place.
    :param bonus: What `paper` pays for reaching a place, the paper's m.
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
        self.guide, self.shaping = guide, shaping_for(env, guide, gamma, mode, bonus)
        self._locate = guide.positions.locate
        self._state: Any = None
        self._cell = 0
        self._is_discrete = has_discrete_actions(env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._cell = self._locate(obs, info)
        self._state = self.shaping.follower.start(info[LABELS], self._cell)
        self._post()
        return obs, info | {CELL: self._cell}

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        reward, previous_cell, cell = float(reward), self._cell, self._locate(obs, info)
        judged = UNKNOWN_ACTION
        if self.shaping.reads_actions:
            info[JUDGED_ACTION] = judged = int(action) if self._is_discrete else UNKNOWN_ACTION
        step = self._state, info[LABELS], previous_cell, judged, cell, terminated, reward
        self._state, added = self.shaping.steps[step]
        self._cell = cell
        if self._boards:
            self._post()
        info[TASK_REWARD], info[CELL], info[PREVIOUS_CELL] = reward, cell, previous_cell
        return obs, reward + added, terminated, truncated, info

    @property
    def follower_state(self) -> Any:
        """The state of `shaping.follower` after the latest step."""
        return self._state

    def _post(self) -> None:
        for board in self._boards:
            board.post_caption(self.shaping.follower.caption(self._state), self.guide.has_subgoals)
