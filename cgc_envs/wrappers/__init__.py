"""Wrappers. Each takes a Gymnasium environment, a Gymnasium vector environment or a PettingZoo parallel one."""

from cgc_envs.wrappers.labels import Labels
from cgc_envs.wrappers.machine import RewardMachineObservation, RewardMachineTask
from cgc_envs.wrappers.shaping import GuidedShaping

__all__ = ["GuidedShaping", "Labels", "RewardMachineObservation", "RewardMachineTask"]
