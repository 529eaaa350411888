"""What training and evaluation need of any algorithm, and the tabular learner."""

from abc import ABC, abstractmethod
from typing import Any

from cgc_envs.arrays import Array
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.runs.settings import Settings, seed_for


class Learner(ABC):
    """Built untrained. `resumed_at` gives a resumed run fresh episodes."""

    granule = 1
    """It trains for multiples of this many steps."""
    chunk = 2048
    """About as many steps as to train between looks at the clock."""
    has_memory = False

    def __init__(self, settings: Settings, arena: EnvStack, device: str = "cpu", resumed_at: int = 0) -> None:
        self.settings, self.arena, self.device, self.steps = settings, arena, device, resumed_at
        self.seed = seed_for("training", settings.seed, resumed_at)

    @property
    def learning_rate(self) -> float:
        values, done = self.settings.hyperparameters, min(1.0, self.steps / (self.settings.steps or 1))
        return float(values["learning_rate"] * (1 - done) + values["final_learning_rate"] * done)

    @abstractmethod
    def advance(self, steps: int) -> Array:
        """Train, and give the episodes that ended as rows of step, length, the task's return, and success."""

    @abstractmethod
    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        """Greedy actions for a batch."""

    @abstractmethod
    def policy(self) -> dict[str, Array]: ...

    @abstractmethod
    def load_policy(self, arrays: dict[str, Array]) -> None: ...

    def state(self) -> dict[str, Array]:
        return self.policy()

    def load_state(self, arrays: dict[str, Array]) -> None:
        self.load_policy(arrays)


class TabularLearner(Learner):
    chunk = 50_000

    def __init__(self, settings: Settings, arena: EnvStack, device: str = "cpu", resumed_at: int = 0) -> None:
        from cgc_sb3.agents.tabular import QLearning  # loads numba

        super().__init__(settings, arena, device, resumed_at)
        values = {name: value for name, value in settings.hyperparameters.items() if name != "final_learning_rate"}
        self.agent = QLearning(arena.single(), counterfactual=settings.counterfactual, seed=self.seed, **values)
        self.agent.num_timesteps = resumed_at

    def advance(self, steps: int) -> Array:
        self.agent.learning_rate, self.agent.episodes = self.learning_rate, self.agent.episodes[:0]
        self.steps = self.agent.learn(steps).num_timesteps
        return self.agent.episodes

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        return self.agent.predict(obs)

    def policy(self) -> dict[str, Array]:
        return self.agent.table.to_arrays()

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self.agent.table.restore(arrays)
