"""SB3's PPO."""

import math
from typing import Any, ClassVar

from gymnasium import spaces
from stable_baselines3 import PPO

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.sb3_learner import Sb3Learner
from cgc_sb3.runs.schema import Count, Fraction, Positive, Size
from cgc_sb3.runs.settings import Settings


class PpoLearner(Sb3Learner):
    class Hyperparameters(Sb3Learner.Hyperparameters):
        learning_rate: Fraction = 2e-3
        final_learning_rate: Fraction = 2e-4
        n_steps: Size = 32
        batch_size: Count = 256
        n_epochs: Size = 4
        gae_lambda: Fraction = 0.5
        ent_coef: Fraction = 0.02
        clip_range: Fraction = 0.2
        reward_scale: Positive = 1.0

    model_class: ClassVar[Any] = PPO
    own_hyperparameters = (*Sb3Learner.own_hyperparameters, "reward_scale")
    family = "ppo"
    action_spaces = (spaces.Discrete, spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)
    default_steps = 200_000

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.hyperparameters["n_steps"] * max(settings.hyperparameters["n_envs"], settings.agents or 1) < 2:
            raise InputError(f"{settings.algo} compares the steps of a rollout, so n_steps × n_envs must be at least 2")

    def steps_between_updates(self) -> int:
        return int(self.values.n_steps)

    def model_arguments(self) -> dict[str, Any]:
        arguments = super().model_arguments()
        arguments["policy_kwargs"]["optimizer_kwargs"] = {"fused": True, "eps": 1e-5}
        # Equal minibatches, whatever the size of the team.
        rollout = self.step_multiple * self.team_size
        minibatches = max(1, round(rollout / self.values.batch_size))
        return arguments | {"batch_size": max(2, math.ceil(rollout / minibatches))}

    def on_step(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        super().on_step(rewards, dones, infos)
        rewards *= self.values.reward_scale


LEARNER = PpoLearner
