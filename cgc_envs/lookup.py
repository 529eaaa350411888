"""Finding things in a stack of wrappers of any kind."""

from typing import Any

import gymnasium as gym

from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions


def find_attribute(env: Any, name: str) -> Any:
    """The outermost value of that name, or None."""
    while env is not None:
        if (value := getattr(env, name, None)) is not None:
            return value
        if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
            return env.get_attr(name)[0] if env.call("has_wrapper_attr", name)[0] else None
        env = getattr(env, "env", None)
    return None


def propositions_of(env: Any) -> Propositions:
    propositions = find_attribute(env, "propositions")
    if not isinstance(propositions, Propositions):
        raise InputError(f"{env} reports no labels: wrap it in Labels(env, function, propositions) first")
    return propositions


def check_machine(machine: object) -> RewardMachine:
    if not isinstance(machine, RewardMachine):
        raise InputError(f"expected a RewardMachine (from RewardMachine.load, or guide.machine), not {machine!r}")
    return machine


def narrate(env: Any, subject: object) -> None:
    """Have one of our worlds show this machine or guide in its side panel."""
    for display in getattr(env.unwrapped, "displays", ()):
        display.follow(subject)
