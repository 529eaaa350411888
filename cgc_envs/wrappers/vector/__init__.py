"""Our wrappers for Gymnasium vector environments. The single forms say what each does, and explain the arguments."""

from cgc_envs.wrappers.vector.guidance import GuideAdvice, GuidedShaping, SubgoalObservation
from cgc_envs.wrappers.vector.labels import Labels, NoisyLabels
from cgc_envs.wrappers.vector.machine import RewardMachineObservation, RewardMachineTask
from cgc_envs.wrappers.vector.turns import TakeTurns

__all__ = [
    "GuideAdvice",
    "GuidedShaping",
    "Labels",
    "NoisyLabels",
    "RewardMachineObservation",
    "RewardMachineTask",
    "SubgoalObservation",
    "TakeTurns",
]
