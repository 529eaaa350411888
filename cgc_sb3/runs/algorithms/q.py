"""Tabular Q-learning."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_sb3.agents.tabular import QLearning
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import Learner, check_has_machine
from cgc_sb3.runs.schema import Fraction
from cgc_sb3.runs.settings import Settings


class TabularLearner(Learner):
    class Hyperparameters(Learner.Hyperparameters):
        learning_rate: Fraction = 0.5
        final_learning_rate: Fraction = 0.5
        epsilon: Fraction = 0.1
        initial_value: Annotated[float, Field(ge=-1e9, le=1e9)] = 2.0

    default_steps = 300_000
    is_off_policy = True
    needs_machine = True  # the compiled loop steps a machine's table
    insists_on_machine = False
    steps_between_saves = 50_000
    model: QLearning

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.counterfactual:
            check_has_machine(settings, world)

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        super().__init__(settings, guide, device, steps)
        if device not in ("cpu", "auto"):
            raise InputError(f"the device {device!r} cannot be used: a table is kept on the CPU")
        env = self.stack.single()
        if not np.issubdtype(env.observation_space.dtype, np.integer):
            raise InputError(f"q needs observations that are whole numbers, not {env.observation_space}")
        arguments = self.values.model_dump(exclude={"final_learning_rate"})
        self.model = QLearning(env, counterfactual=settings.counterfactual, seed=self.seed, **arguments)
        self.model.num_timesteps = steps

    def advance(self, steps: int) -> Array:
        self.model.learning_rate, self.model.episodes = self.learning_rate, self.model.episodes[:0]
        self.steps = self.model.learn(steps).num_timesteps
        return self.model.episodes

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        return self.model.predict(obs)

    def policy(self) -> dict[str, Array]:
        return self.model.table.to_arrays()

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self.model.load_table(arrays)


LEARNER = TabularLearner
