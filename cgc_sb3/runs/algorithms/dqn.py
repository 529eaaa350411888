"""SB3's DQN, unchanged."""

from typing import Any, ClassVar

from stable_baselines3 import DQN

from cgc_sb3.runs.off_policy import OffPolicyLearner
from cgc_sb3.runs.schema import Count, Fraction


class DqnLearner(OffPolicyLearner):
    class Hyperparameters(OffPolicyLearner.Hyperparameters):
        target_update_interval: Count = 800
        exploration_initial_eps: Fraction = 0.3
        exploration_final_eps: Fraction = 0.1
        exploration_fraction: Fraction = 0.5

    model_class: ClassVar[Any] = DQN
    family = "deep-q"


LEARNER = DqnLearner
