"""The base of our Gymnasium wrappers, which hands other kinds of environment to their own forms."""

import importlib
from typing import Any

import gymnasium as gym

from cgc_envs.errors import InputError

Step = tuple[Any, Any, bool, bool, dict[str, Any]]


class Wrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if env is None or isinstance(env, gym.Env):  # None when unpickling
            return super().__new__(cls)
        if not isinstance(env, gym.vector.VectorEnv) and not hasattr(env, "possible_agents"):
            raise InputError(f"expected a Gymnasium or PettingZoo environment, not {env!r}")
        kind = "vector" if isinstance(env, gym.vector.VectorEnv) else "parallel"
        # Imported here so that PettingZoo loads only for those who use it.
        return getattr(importlib.import_module(f"cgc_envs.wrappers.{kind}"), cls.__name__)(env, *args, **kwargs)

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)
