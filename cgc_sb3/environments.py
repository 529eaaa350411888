"""Finding and making any environment: one of our worlds, or any other that Gymnasium or PettingZoo has registered."""

import inspect
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium as gym

import cgc_envs
from cgc_envs.envs.registry import TEAM_WORLDS, registered_arguments, suite_ids, world_ids, world_of
from cgc_envs.envs.registry import make as make_world
from cgc_envs.errors import InputError, check_choice, check_count, unknown
from cgc_envs.lookup import find_attribute, layers
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.scoring import STEP_LIMIT
from cgc_sb3.user_modules import registrar_of

MakeEnv = Callable[..., gym.Env[Any, Any]]
_FUNCTION_NAMESPACE = re.compile(r"^function-[0-9a-f]{12}/")


def _team_specs() -> dict[str, Any]:
    import pettingzoo

    return dict(pettingzoo.parallel_registry)


def full_id(env: str | MakeEnv) -> str:
    """The registered ID, given with or without its namespace. A function that makes an environment gets a new one.

    An ID is only looked up, so the form "module:ID" imports nothing.
    """
    if callable(env):
        name = re.sub(r"\W", "", getattr(env, "__name__", "")) or "function"
        return register_function(f"function-{uuid.uuid4().hex[:12]}/{name}", env)
    if not isinstance(env, str):
        raise InputError(f"expected an environment's ID, or a function that makes one, not {env!r:.80}")
    name = env.removeprefix("cgc_envs:")
    for known in (f"cgc/{name}", name):
        if known in gym.registry or known in TEAM_WORLDS:
            return known
    ids = [*_team_specs(), *TEAM_WORLDS, *gym.registry]
    spellings = {known.rpartition("/")[2]: known for known in ids} | {known: known for known in ids}
    if name not in spellings:
        alike = [spelling for spelling in spellings if ("/" in spelling) == ("/" in name)]
        cause = unknown("environment ID", name, alike).partition("; known")[0]
        raise InputError(f"{cause} (`cgc list` names the worlds; for your own, pass --import MODULE_OR_FILE)")
    return spellings[name]


def register_function(env_id: str, function: MakeEnv) -> str:
    """Let an ID stand for a function, in this process."""
    gym.registry[env_id] = gym.envs.registration.EnvSpec(env_id, function)
    return env_id


def is_function(env_id: str) -> bool:
    """Whether `full_id` made this ID up for a function."""
    return bool(_FUNCTION_NAMESPACE.match(env_id))


def display_name(env_id: str) -> str:
    """The ID, or a function's name."""
    return _FUNCTION_NAMESPACE.sub("", env_id)


def is_registered(env_id: str) -> bool:
    """Whether this process knows the full ID."""
    return env_id in gym.registry or env_id in TEAM_WORLDS or env_id in _team_specs()


def is_world(env_id: str) -> bool:
    """Whether the full ID is a `World`'s, ours or a user's, which has tables and every interface."""
    return env_id in world_ids()


def is_ours(env_id: str) -> bool:
    """Whether it is any kind of world that this library runs natively: a `World`, a `TeamWorld` or Water."""
    return env_id in suite_ids()


def has_roles(env_id: str) -> bool:
    """Whether it is a `TeamWorld`'s."""
    return env_id in TEAM_WORLDS


def our_id(env: str, purpose: str) -> str:
    """The full ID of a world. `purpose` is what no other environment can be, such as "solved"."""
    if not is_ours(env_id := full_id(env)):
        raise InputError(f"only a World can be {purpose}, and {env_id} is not one")
    return env_id


def is_team(env_id: str) -> bool:
    """Whether the full ID is only PettingZoo's."""
    return env_id not in gym.registry


def _spec(env_id: str) -> Any:
    return _team_specs()[env_id] if is_team(env_id) else gym.registry[env_id]


def _creator(env_id: str) -> Any:
    """The class or function that takes the environment's arguments, or its "module:name"."""
    return registered_arguments(env_id)["world"] if is_ours(env_id) else _spec(env_id).entry_point


def modules_of(env_id: str) -> list[str]:
    """What another process must import in order to know this ID, as far as can be told."""
    if registrar := registrar_of(env_id):
        return [registrar]
    creator = _creator(env_id)
    module = creator.partition(":")[0] if isinstance(creator, str) else getattr(creator, "__module__", "functools")
    if is_function(env_id) or module.partition(".")[0] in ("cgc_envs", "gymnasium", "pettingzoo", "functools"):
        return []
    return [getattr(sys.modules[module], "__file__", module) if module == "__main__" else module]


def parameters_of(env_id: str) -> dict[str, inspect.Parameter]:
    """The environment's arguments, with the defaults that it was registered with."""
    creator, registered = _creator(env_id), registered_arguments(env_id) if is_ours(env_id) else _spec(env_id).kwargs
    creator = gym.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator
    return {
        name: parameter.replace(default=registered[name]) if name in registered else parameter
        for name, parameter in inspect.signature(creator).parameters.items()
    }


def make(env: str, env_args: dict[str, Any], render_mode: str | None = None) -> Any:
    """A Gymnasium environment, or a PettingZoo parallel one, with our messages for a user's mistakes."""
    env_id = full_id(env)
    if "render_mode" in env_args:
        raise InputError("unknown argument 'render_mode': `cgc watch` chooses it")
    if has_roles(env_id):
        return cgc_envs.parallel_env(env_id, render_mode=render_mode, **env_args)
    if is_ours(env_id):
        return make_world(env_id, **env_args, render_mode=render_mode)
    try:
        _check_arguments(env_id, env_args, render_mode)
        return _make_other(env_id, env_args | ({"render_mode": render_mode} if render_mode else {}))
    except InputError:
        raise
    except (gym.error.Error, ImportError, TypeError, ValueError, LookupError, AssertionError) as error:
        raise InputError(f"{display_name(env_id)} cannot be made: {error!r:.400}") from error


def _check_arguments(env_id: str, env_args: dict[str, Any], render_mode: str | None) -> None:
    limit, parameters = "max_cycles" if is_team(env_id) else "max_episode_steps", parameters_of(env_id)
    if limit in env_args:
        check_count(limit, env_args[limit])
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in env_args:
        check_choice("argument", name, [*parameters, limit])
    if render_mode and "render_mode" not in parameters:
        raise InputError(f"{display_name(env_id)} takes no render_mode, so it cannot be watched")


def _make_other(env_id: str, arguments: dict[str, Any]) -> Any:
    if is_team(env_id):
        import pettingzoo

        return pettingzoo.make("parallel", env_id, **arguments)
    env = gym.make(env_id, disable_env_checker=True, **arguments)
    has_limit = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env))
    return env if has_limit else gym.wrappers.TimeLimit(env, STEP_LIMIT)


def task_of(env: str, env_args: dict[str, Any]) -> RewardMachine | None:
    """A world's own task, or the machine of another environment's outermost machine wrapper."""
    if is_ours(env_id := full_id(env)) and not has_roles(env_id):
        world, task = world_of(env_id, **env_args)
        return task or next(iter(world.tasks().values()), None)
    with closing(make(env_id, env_args)) as made:
        return machine if isinstance(machine := find_attribute(made, "machine"), RewardMachine) else None
