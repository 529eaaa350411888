"""The base of our Gymnasium wrappers, which hands other kinds of environment to their own forms."""

from importlib import import_module
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.errors import InputError
from cgc_envs.wrappers.board import boards_of
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.order import check_episodes_are_plain

Step = tuple[Any, Any, bool, bool, Info]


class Wrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Given a vector or parallel environment, the constructor returns that form of the wrapper."""

    def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
        if env is None or isinstance(env, gym.Env):  # None when unpickling
            return super().__new__(cls)
        forms = _forms_for(env)
        ours = next(parent for parent in cls.__mro__ if parent.__module__.startswith(f"{__package__}."))
        if ours is not cls:
            raise InputError(
                f"{cls.__name__} wraps single environments: for {env}, "
                f"subclass {forms.__name__}.{ours.__name__} instead"
            )
        if not hasattr(forms, cls.__name__):
            raise InputError(f"{cls.__name__} has no form for {env}")
        return getattr(forms, cls.__name__)(env, *args, **kwargs)

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        check_episodes_are_plain(env)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)
        self._boards = boards_of(env)


def _forms_for(env: object) -> ModuleType:
    """The package of the same wrappers for this kind of environment. PettingZoo loads only for its users."""
    if isinstance(env, gym.vector.VectorEnv):
        return import_module("cgc_envs.wrappers.vector")
    from cgc_envs.wrappers.parallel.base import check_parallel

    check_parallel(env)
    return import_module("cgc_envs.wrappers.parallel")


def kept(obs: Any) -> Any:
    """An observation that is safe to hold for a step: some environments write over their arrays."""
    if type(obs) is np.ndarray:
        return obs.copy()
    if type(obs) in (tuple, list):
        return type(obs)(map(kept, obs))
    return {key: kept(part) for key, part in obs.items()} if isinstance(obs, dict) else obs
