"""Our wrappers for PettingZoo parallel environments. The single forms say what each does, and explain the arguments."""

from cgc_envs.wrappers.parallel.guidance import GuidedShaping, SubgoalObservation
from cgc_envs.wrappers.parallel.labels import Labels, NoisyLabels
from cgc_envs.wrappers.parallel.machine import RewardMachineObservation, RewardMachineTask
from cgc_envs.wrappers.parallel.roles import AgentObservation, OwnMachineObservation

__all__ = [
    "AgentObservation",
    "GuidedShaping",
    "Labels",
    "NoisyLabels",
    "OwnMachineObservation",
    "RewardMachineObservation",
    "RewardMachineTask",
    "SubgoalObservation",
]
