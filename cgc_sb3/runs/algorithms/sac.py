"""SB3's SAC, for continuous actions."""

from typing import Any, ClassVar

from gymnasium import spaces
from stable_baselines3 import SAC

from cgc_sb3.runs.off_policy import OffPolicyLearner
from cgc_sb3.runs.schema import Fraction, Size


class SacLearner(OffPolicyLearner):
    class Hyperparameters(OffPolicyLearner.Hyperparameters):
        gamma: Fraction = 0.99
        final_learning_rate: Fraction = 1e-3
        n_envs: Size = 2
        batch_size: Size = 256

    model_class: ClassVar[Any] = SAC
    family = "actor-critic"
    action_spaces = (spaces.Box,)
    default_steps = 50_000
    steps_between_saves = 256


LEARNER = SacLearner
