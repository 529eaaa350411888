"""SB3's TD3, for continuous actions."""

from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3 import TD3
from stable_baselines3.common.noise import NormalActionNoise

from cgc_sb3.runs.off_policy import OffPolicyLearner
from cgc_sb3.runs.schema import Fraction, Size


class Td3Learner(OffPolicyLearner):
    class Hyperparameters(OffPolicyLearner.Hyperparameters):
        gamma: Fraction = 0.99
        final_learning_rate: Fraction = 1e-3
        n_envs: Size = 2
        batch_size: Size = 256
        action_noise: Fraction = 0.3
        """The standard deviation of its exploration, where actions run from -1 to 1."""

    model_class: ClassVar[Any] = TD3
    own_hyperparameters = (*OffPolicyLearner.own_hyperparameters, "action_noise")
    family = "actor-critic"
    action_spaces = (spaces.Box,)
    default_steps = 50_000
    steps_between_saves = 256

    def build(self) -> None:
        super().build()
        zeros = np.zeros(self.model.action_space.shape)
        self.model.action_noise = NormalActionNoise(zeros, zeros + self.values.action_noise)


LEARNER = Td3Learner
