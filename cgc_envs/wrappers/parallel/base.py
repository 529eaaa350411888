"""The base of our PettingZoo wrappers."""

from typing import Any, NamedTuple

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from cgc_envs.errors import InputError
from cgc_envs.wrappers.board import boards_of
from cgc_envs.wrappers.info import Info

ByAgent = dict[Any, Any]
Parallel = ParallelEnv[Any, Any, Any]


class JointStep(NamedTuple):
    """What a parallel environment's `step` returns."""

    obs: ByAgent
    rewards: ByAgent
    terminated: ByAgent
    truncated: ByAgent
    infos: ByAgent


def check_parallel(env: object) -> None:
    """Raise unless this is a PettingZoo parallel environment."""
    if isinstance(env, AECEnv):
        raise InputError(f"expected a parallel environment, not {env}: convert it with aec_to_parallel")
    if not isinstance(env, ParallelEnv):
        raise InputError(f"expected a Gymnasium or PettingZoo environment, not {env!r}")


class TeamWrapper(BaseParallelWrapper[Any, Any, Any]):
    """Subclasses change each reset and step in place.

    Keys that are not agents, such as PettingZoo's `common`, pass through.

    :param env: A parallel environment.
    """

    def __init__(self, env: Parallel) -> None:
        check_parallel(env)
        super().__init__(env)
        self._boards, self._possible = boards_of(env), set(getattr(env, "possible_agents", ()))

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        """An episode of these agents has begun."""
        raise NotImplementedError

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        """These agents have taken a step, or have joined."""
        raise NotImplementedError

    @property
    def observation_spaces(self) -> dict[Any, spaces.Space[Any]]:  # type: ignore[override]
        return {agent: self.observation_space(agent) for agent in self.possible_agents}

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = map(dict, self.env.reset(seed=seed, options=options))
        self.begin(self._agents_in(obs, {}), obs, infos)
        return obs, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        step = JointStep({**obs}, {**rewards}, {**terminated}, truncated, {**infos})  # the environment may keep its own
        self.advance(self._agents_in(step.obs, actions), actions, step)
        return step

    def _agents_in(self, obs: ByAgent, actions: ByAgent) -> list[Any]:
        if obs.keys() <= self._possible:
            return list(obs)
        return [key for key in obs if key in self._possible or key in actions or key in self.env.agents]
