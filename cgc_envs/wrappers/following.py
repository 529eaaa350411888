"""Choosing what follows a guide, for every form of `SubgoalObservation` and `GuidedShaping`."""

from typing import Any

from gymnasium import spaces, wrappers

from cgc_envs.errors import InputError
from cgc_envs.guidance.follower import Follower, MachineFollower
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import Shaping, choose_mode
from cgc_envs.lookup import find_attribute, layers, own_attribute, propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers.order import check_no_labels_are_skipped, misplaced


def check_guide(env: Any, guide: Guide) -> None:
    """Raise unless this guide can be followed on this stack of wrappers."""
    if not isinstance(guide, Guide):
        raise InputError(f"expected a guide, from find_guidance, not {guide!r}")
    propositions_of(env)
    check_no_labels_are_skipped(env)
    for layer in layers(env):
        if isinstance(layer, wrappers.DelayObservation) and guide.has_subgoals:
            raise misplaced(layer, "would give the guide old positions with new labels")
        is_normalising = isinstance(layer, wrappers.NormalizeObservation | wrappers.vector.NormalizeObservation)
        if is_normalising and guide.positions.columns and not guide.positions.in_info:
            raise misplaced(layer, "keeps changing the observation in which the guide finds the position")
    guide.check_fit(env)


def shown_follower(env: Any, guide: Guide) -> Follower | None:
    """What follows this guide as the observation shows it, if a wrapper of `env` shows it. It checks the guide."""
    check_guide(env, guide)
    relabeller = None
    for layer in layers(env):
        follower, machine = own_attribute(layer, "follower"), own_attribute(layer, "machine")
        if isinstance(machine, RewardMachine) and guide.follows(machine):
            follower = MachineFollower(guide, propositions_of(layer))
        if isinstance(follower, Follower) and follower.guide is guide:
            if relabeller is not None:
                raise InputError(
                    f"{type(relabeller).__name__} changes the labels after {type(layer).__name__} has read them, so "
                    "the guide would lose track of what the agent is shown: put it beneath that wrapper "
                    "(task=None gives one of our worlds without its machine)"
                )
            return follower
        if own_attribute(layer, "propositions") is not None:
            relabeller = layer
    return None


def has_discrete_actions(env: Any) -> bool:
    """For a single or vector environment."""
    return isinstance(getattr(env, "single_action_space", env.action_space), spaces.Discrete)


def shaping_for(env: Any, guide: Guide, gamma: float | None, mode: str | None, bonus: float) -> Shaping:
    """The shaping that these arguments of `GuidedShaping` ask for. It follows what the learner is shown."""
    mode = choose_mode(mode, gamma)
    follower, propositions = shown_follower(env, guide), propositions_of(env)
    if isinstance(find_attribute(env, "shaping"), Shaping):
        raise InputError("the environment is shaped already: use one GuidedShaping, or its task's reward is lost")
    if mode != "progress" and not isinstance(follower, MachineFollower):
        follower = MachineFollower(guide, propositions)
    return Shaping(follower or guide.follower(propositions), mode, gamma, bonus)
