"""What the algorithms that fill in tables share."""

from abc import abstractmethod
from typing import Annotated, Any

from pydantic import Field

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_sb3.environments import has_roles
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.schema import Fraction
from cgc_sb3.runs.settings import Settings

InitialValue = Annotated[float, Field(ge=-1e9, le=1e9)]


class TabularLearner(Learner):
    """Trains a model that has `QLearning`'s interface."""

    class Hyperparameters(Learner.Hyperparameters):
        learning_rate: Fraction = 0.5
        final_learning_rate: Fraction = 0.5
        epsilon: Fraction = 0.1
        initial_value: InitialValue = 2.0

    default_steps = 300_000
    steps_between_saves = 50_000

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if world.has_floats:
            raise InputError(f"{settings.algo} needs observations that are whole numbers, and these are not")

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        super().__init__(settings, guide, device, steps)
        if device not in ("cpu", "auto"):
            raise InputError(f"the device {device!r} cannot be used: a table is kept on the CPU")
        self.model = self.new_model(self.values.model_dump(exclude={"final_learning_rate"}) | {"seed": self.seed})
        self.model.num_timesteps = steps

    @abstractmethod
    def new_model(self, arguments: dict[str, Any]) -> Any:
        """An untrained model, given the hyperparameters and a `seed`."""

    def advance(self, steps: int) -> Array:
        self.model.learning_rate, self.model.episodes = self.learning_rate, self.model.episodes[:0]
        self.steps = self.model.learn(steps).num_timesteps
        episodes: Array = self.model.episodes
        return episodes

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        actions, memory = self.model.predict(obs, memory, starts)
        return actions, memory

    def policy(self) -> dict[str, Array]:
        arrays: dict[str, Array] = self.model.table_arrays()
        return arrays

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self.model.load_table(arrays)


class RoleLearner(TabularLearner):
    """One that is only for worlds with roles."""

    steps_between_saves = 1000

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        if not has_roles(settings.env):
            raise InputError(f"{settings.algo} is for worlds with roles, such as Buttons-v0 and Rendezvous-v0")
        if settings.counterfactual:
            raise InputError(f"{settings.algo} takes no --counterfactual: dqprm always has it, and the others cannot")
        super().check(settings, world)
