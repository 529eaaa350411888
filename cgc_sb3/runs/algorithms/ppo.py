"""SB3's PPO."""

import math
from typing import Any, ClassVar, Self

from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from cgc_envs.errors import InputError
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.sb3_learner import Sb3Learner
from cgc_sb3.runs.schema import Count, Fraction, Positive, Size
from cgc_sb3.runs.settings import Settings


class ScaledRewards(VecEnvWrapper):
    """Multiplies each reward. The returns in `info` stay the task's own."""

    def __init__(self, venv: VecEnv, scale: float) -> None:
        super().__init__(venv)
        self.scale = scale

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        return obs, rewards * self.scale, dones, infos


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

        def for_copies(self, n_envs: int) -> Self:
            n_steps = max(2, round(self.n_steps * self.n_envs / n_envs))
            return super().for_copies(n_envs).model_copy(update={"n_steps": n_steps})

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

    @classmethod
    def model_arguments(cls, values: Any, env: Any, steps: int) -> dict[str, Any]:
        arguments = super().model_arguments(values, env, steps)
        arguments["policy_kwargs"]["optimizer_kwargs"] = {"fused": True, "eps": 1e-5}
        # Equal minibatches, whatever the size of the team.
        rollout = values.n_steps * getattr(env, "num_envs", 1)
        minibatches = max(1, round(rollout / values.batch_size))
        return arguments | {"batch_size": max(2, math.ceil(rollout / minibatches))}

    @classmethod
    def new_model(cls, values: Any, env: Any, arguments: dict[str, Any]) -> Any:
        if values.reward_scale != 1:
            env = ScaledRewards(env if isinstance(env, VecEnv) else DummyVecEnv([lambda: env]), values.reward_scale)
        return super().new_model(values, env, arguments)


LEARNER = PpoLearner
