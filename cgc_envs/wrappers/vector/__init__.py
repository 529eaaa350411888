"""Our wrappers for Gymnasium vector environments. The single forms say what each does, and explain the arguments."""

from cgc_envs import wrappers as single
from cgc_envs.wrappers.vector.base import EpisodeWrapper
from cgc_envs.wrappers.vector.guidance import GuidedShaping, SubgoalObservation
from cgc_envs.wrappers.vector.labels import Labels, NoisyLabels
from cgc_envs.wrappers.vector.machine import RewardMachineObservation, RewardMachineTask

__all__ = [
    "EpisodeWrapper",
    "GuidedShaping",
    "Labels",
    "NoisyLabels",
    "RewardMachineObservation",
    "RewardMachineTask",
    "SubgoalObservation",
]

FORMS: dict[type, type] = {
    single.GuidedShaping: GuidedShaping,
    single.Labels: Labels,
    single.NoisyLabels: NoisyLabels,
    single.RewardMachineObservation: RewardMachineObservation,
    single.RewardMachineTask: RewardMachineTask,
    single.SubgoalObservation: SubgoalObservation,
}
