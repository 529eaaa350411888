"""No learner: act by the guide alone."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_envs.wrappers.advice import advised_actions
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.schema import Schema
from cgc_sb3.runs.settings import Settings


class AdvisedAgent:
    """Takes the action that the observation advises."""

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        self.observation_space = observation_space
        self.action_space = action_space

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, None]:
        """As SB3's, for one observation or a batch."""
        return advised_actions(observation, self.observation_space, self.action_space), None


class FollowLearner(Learner):
    class Hyperparameters(Schema):
        """It has none."""

        def changed(self, changes: dict[str, Any]) -> Any:
            if changes:
                raise InputError(f"follow learns nothing, so it has no hyperparameter {min(changes)!r}")
            return self

    default_steps = 0
    default_guide = "branching"
    takes_shaping = False

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        if not settings.needs_data:
            raise InputError(f"follow needs a guide from data, and --guide {settings.guide} is none")
        if settings.shaping != "none" or settings.counterfactual or settings.frames > 1 or settings.steps:
            raise InputError("follow learns nothing, so it takes no --steps, --shaping, --counterfactual or --frames")
        if settings.agents is not None:
            raise InputError("follow is for a lone agent")
        super().check(settings, world)

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        self.settings = settings
        self.steps = steps
        self.stack = replace(settings.stack, guide=guide, shows_advice=True)
        env = self.stack.single()
        self.model = AdvisedAgent(env.observation_space, env.action_space)
        env.close()

    def advance(self, steps: int) -> Array:
        raise InputError("follow learns nothing, so it takes no --steps")

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        return self.model.predict(obs)[0], None

    def policy(self) -> dict[str, Array]:
        return {"follows": np.ones(())}  # a checkpoint with no policy would count as untrained

    def load_policy(self, arrays: dict[str, Array]) -> None:
        """The guide is all of it."""


LEARNER = FollowLearner
