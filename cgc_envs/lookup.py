"""Finding things in a stack of wrappers of any kind: single, vector, parallel or SB3's."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions


def layers(env: Any) -> Iterator[Any]:
    """The environment and all that it wraps, outermost first. Of a list of sub-environments, the first is followed."""
    while env is not None:
        yield env
        members = _own(env, "envs")
        inner = _own(env, "env"), _own(env, "venv"), members[0] if isinstance(members, list) else None
        env = next((each for each in inner if each is not None), None)


def _own(layer: Any, name: str) -> Any:
    # Not `vars(layer)`: once an object's dict has been asked for, Python reads all its attributes more slowly.
    try:
        return object.__getattribute__(layer, name)
    except AttributeError:
        return None


def own_attribute(layer: Any, name: str) -> Any:
    """A layer's own value of that name, or None. PettingZoo's wrappers would answer for the layers beneath."""
    if (value := _own(layer, name)) is not None:
        return value
    if isinstance(layer, gym.vector.AsyncVectorEnv) and layer.call("has_wrapper_attr", name)[0]:
        return layer.call("get_wrapper_attr", name)[0]
    return None


def find_attribute(env: Any, name: str) -> Any:
    """The outermost value of that name, or None."""
    values = (own_attribute(layer, name) for layer in layers(env))
    return next((value for value in values if value is not None), None)


def has_teammates(env: Any) -> bool:
    """Whether several agents share the environment's world."""
    return bool((find_attribute(env, "team_size") or 1) > 1)


def step_limit_of(env: Any) -> int | None:
    """The step at which the environment cuts an episode off, if it says."""
    limit = find_attribute(env, "_max_episode_steps") or getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return None if limit is None else int(limit)


def propositions_of(env: Any) -> Propositions:
    """What the bits of the environment's `info["labels"]` stand for."""
    propositions = find_attribute(env, "propositions")
    if not isinstance(propositions, Propositions):
        raise InputError(f"{env} reports no labels: wrap it in Labels(env, function, propositions) first")
    return propositions


def check_machine(machine: object) -> RewardMachine:
    """Raise unless this is a machine."""
    if not isinstance(machine, RewardMachine):
        raise InputError(f"expected a RewardMachine (from RewardMachine.load, or guide.machine), not {machine!r}")
    return machine
