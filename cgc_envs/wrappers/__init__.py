"""Wrappers. Each takes a Gymnasium environment, a Gymnasium vector environment or a PettingZoo parallel one.

The classes here are the single forms. To subclass another form, take it from `vector` or `parallel`.
"""

from cgc_envs.wrappers.guidance import GuidedShaping, SubgoalObservation
from cgc_envs.wrappers.labels import Labels, NoisyLabels
from cgc_envs.wrappers.machine import RewardMachineObservation, RewardMachineTask

__all__ = [
    "GuidedShaping",
    "Labels",
    "NoisyLabels",
    "RewardMachineObservation",
    "RewardMachineTask",
    "SubgoalObservation",
]
