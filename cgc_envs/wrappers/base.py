"""The base of our Gymnasium wrappers, which hands other kinds of environment to their own forms."""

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
        ours = next(parent for parent in cls.__mro__ if parent in forms)
        if ours is not cls:
            package = forms[ours].__module__.rpartition(".")[0]
            raise InputError(
                f"{cls.__name__} wraps single environments: for {env}, subclass {package}.{ours.__name__} instead"
            )
        return forms[cls](env, *args, **kwargs)

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        check_episodes_are_plain(env)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)
        self._boards = boards_of(env)


def _forms_for(env: object) -> dict[type, type]:
    """Each single form's counterpart. They import the single forms, and PettingZoo loads only for its users."""
    if isinstance(env, gym.vector.VectorEnv):
        from cgc_envs.wrappers import vector

        return vector.FORMS
    from cgc_envs.wrappers import parallel

    parallel.check_parallel(env)
    return parallel.FORMS


def kept(obs: Any) -> Any:
    """An observation that is safe to hold for a step: some environments write over their arrays."""
    if type(obs) is np.ndarray:
        return obs.copy()
    if type(obs) in (tuple, list):
        return type(obs)(map(kept, obs))
    return {key: kept(part) for key, part in obs.items()} if isinstance(obs, dict) else obs
