"""What SAC and TD3 share."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

from cgc_envs.arrays import Array
from cgc_sb3.runs.off_policy import OffPolicyLearner
from cgc_sb3.runs.sb3_learner import Layers
from cgc_sb3.runs.schema import Fraction, Size

NOISE_MEMORY = 10
"""About how many steps the noise keeps its direction."""


class DriftingNoise(OrnsteinUhlenbeckActionNoise):
    """Noise that keeps its direction for a while. Independent draws cancel out, and never reach a distant goal.

    :param shape: That of an action.
    :param deviations: Its standard deviation at first, and at last.
    :param fading_steps: How many draws it takes to fall from one to the other.
    """

    def __init__(self, shape: tuple[int, ...], deviations: tuple[float, float], fading_steps: float) -> None:
        super().__init__(np.zeros(shape), np.full(shape, math.sqrt(2 / NOISE_MEMORY)), 1 / NOISE_MEMORY, dt=1)
        self.deviations = deviations
        self.fading_steps = fading_steps
        self.draws = 0

    def __call__(self) -> Array:
        deviation = float(np.interp(self.draws, [0, self.fading_steps], self.deviations))
        self.draws += 1
        return np.asarray(super().__call__() * deviation)


class ActorCriticLearner(OffPolicyLearner):
    """Explores by noise on its actions, which run from -1 to 1. The noise fades as DQN's ε does."""

    class Hyperparameters(OffPolicyLearner.Hyperparameters):
        gamma: Fraction = 0.95
        learning_rate: Fraction = 2e-3
        final_learning_rate: Fraction = 5e-4
        n_envs: Size = 2
        net_arch: Layers = [64, 64]
        batch_size: Size = 256
        tau: Fraction = 0.05
        """Ten times SB3's, so that a distant reward reaches the start within a short run."""
        action_noise: Fraction = 1.0
        final_action_noise: Fraction = 0.1
        exploration_fraction: Fraction = 0.8

    own_hyperparameters = (
        *OffPolicyLearner.own_hyperparameters,
        *("action_noise", "final_action_noise", "exploration_fraction"),
    )
    family = "actor-critic"
    action_spaces = (spaces.Box,)
    default_steps = 50_000
    steps_between_saves = 256

    @classmethod
    def model_arguments(cls, values: Any, env: Any, steps: int) -> dict[str, Any]:
        final = min(values.final_action_noise, values.action_noise)  # so that action_noise=0 turns it off
        fading_steps = max(1.0, values.exploration_fraction * steps / getattr(env, "num_envs", 1))
        noise = DriftingNoise(env.action_space.shape, (values.action_noise, final), fading_steps)
        return super().model_arguments(values, env, steps) | {"action_noise": noise}

    def build(self) -> None:
        super().build()
        self.model.action_noise.draws = self.steps // self.n_worlds
