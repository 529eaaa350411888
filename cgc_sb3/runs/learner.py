"""What training and evaluation need of any algorithm."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

from gymnasium import spaces
from pydantic import Field

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.schema import Fraction, Schema
from cgc_sb3.runs.settings import Settings, seed_for

StartFromLog = Annotated[bool | None, Field(exclude_if=lambda value: value is None)]
"""A hyperparameter of off-policy learners: whether the guide's data is their first experience."""


class Learner(ABC):
    """An algorithm. The class says what it takes, and an instance is one agent, built untrained.

    :param settings: The run's.
    :param guide: What the agent is shown.
    :param device: A torch device.
    :param steps: How far the run has got. A resumed run gets fresh episodes by it.
    """

    class Hyperparameters(Schema):
        """What `--set` may change, with the defaults. The learning rate falls evenly to its final value."""

        gamma: Fraction = 0.9
        learning_rate: Fraction = 1e-3
        final_learning_rate: Fraction = 1e-4

        def changed(self, changes: dict[str, Any]) -> Self:
            """These with some changed. A new learning rate keeps the shape of the decay."""
            changed = self.parse(self.model_dump() | changes, "hyperparameters")
            if "final_learning_rate" not in changes:
                final = self.final_learning_rate * (changed.learning_rate / self.learning_rate)
                return changed.model_copy(update={"final_learning_rate": final})
            return changed

    family: ClassVar[str] = ""
    """A name that it shares with its kin in the files of tuned settings."""
    action_spaces: ClassVar[tuple[type, ...]] = (spaces.Discrete,)
    """The kinds of action that it can take."""
    default_steps: ClassVar[int] = 100_000
    default_guide: ClassVar[str | None] = None
    """None leaves the choice to the world."""
    linear_shaping: ClassVar[str] = "potential"
    """Its default shaping under a linear plan."""
    stand_in_for_floats: ClassVar[str | None] = None
    """The algorithm that runs under this one's name where observations are not whole numbers."""
    takes_shaping: ClassVar[bool] = True
    """False if it makes its own rewards from the machine."""
    is_off_policy: ClassVar[bool] = False
    """Whether it can learn from steps that it did not take, as `--counterfactual` asks."""
    needs_machine: ClassVar[bool] = False
    """Whether it works on the states of a machine, even without `--counterfactual`. It then cannot train a team."""
    insists_on_machine: ClassVar[bool] = True
    """False if it is only quicker with one, and can also be shown the subgoal of any plan."""
    has_memory: ClassVar[bool] = False
    steps_between_saves: ClassVar[int] = 2048
    """About how many steps it takes before a checkpoint may be written."""
    step_multiple = 1
    """It trains for multiples of this many steps."""
    model: Any
    """The agent itself, which has SB3's `predict`."""

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        """Refuse settings under which this algorithm would go wrong."""
        if not issubclass(world.actions, cls.action_spaces):
            kinds = " or ".join(space.__name__ for space in cls.action_spaces)
            raise InputError(f"{settings.algo} needs {kinds} actions, but these are {world.actions.__name__}")
        if settings.counterfactual and not cls.is_off_policy:
            raise InputError(f"{settings.algo} is on-policy, so it cannot learn from --counterfactual experience")
        if settings.shaping != "none" and not cls.takes_shaping:
            raise InputError(f"{settings.algo} makes its own rewards from the machine, so it takes no --shaping")
        if settings.frames > 1 and cls.needs_machine:
            raise InputError(f"{settings.algo} takes no --frames: its memory is the machine")
        if settings.agents is not None and (cls.needs_machine or settings.counterfactual):
            raise InputError(
                f"a team cannot train with {'--counterfactual' if settings.counterfactual else settings.algo}: "
                "what a step would do under another machine state depends on the teammates"
            )

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        self.settings, self.device, self.steps = settings, device, steps
        self.values: Any = self.Hyperparameters.parse(settings.hyperparameters)
        self.seed = seed_for("training", settings.seed, steps)
        replays = settings.counterfactual or (self.needs_machine and self.insists_on_machine)
        if replays and guide is not None and not guide.has_machine:
            raise InputError(
                f"{'--counterfactual' if settings.counterfactual else settings.algo} replays steps under the states "
                "of a finite machine, and this plan has too many, or inexact sensors: use another --algo"
            )
        self.stack = replace(
            settings.stack,
            guide=guide,
            shaping=settings.shaping,
            gamma=self.values.gamma,
            n_agents=settings.agents,
            replays_states=replays or (self.needs_machine and guide is not None and guide.has_machine),
            frames=settings.frames,
        )

    @property
    def learning_rate(self) -> float:
        """The rate at this point of the run."""
        done = min(1.0, self.steps / self.settings.steps)
        return float(self.values.learning_rate * (1 - done) + self.values.final_learning_rate * done)

    def learn_from(self, data: Episodes) -> None:
        """Take a log as the first experience. One with the hyperparameter `start_from_log` must be able to."""
        raise NotImplementedError

    @abstractmethod
    def advance(self, steps: int) -> Array:
        """Train, and give the episodes that ended as rows of step, length, the task's return, and success."""

    @abstractmethod
    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        """Greedy actions for a batch, and the next memory. `starts` marks the rows whose memory is to be cleared."""

    @abstractmethod
    def policy(self) -> dict[str, Array]:
        """All that it needs in order to act."""

    @abstractmethod
    def load_policy(self, arrays: dict[str, Array]) -> None:
        """Take over what `policy` gave."""

    def state(self) -> dict[str, Array]:
        """All that it needs in order to carry on training."""
        return self.policy()

    def load_state(self, arrays: dict[str, Array]) -> None:
        """Take over what `state` gave."""
        self.load_policy(arrays)


def check_has_machine(settings: Settings, world: WorldFacts) -> None:
    """For the learners that replay steps under a machine's other states."""
    if settings.guide == "none" and not world.machine_pays:
        raise InputError(f"{settings.algo} needs a machine to replay steps under, so it needs a --guide or a --task")


class OptionLearner(Learner):
    """What HRM's two forms share. It comes first among their bases."""

    default_guide = "task"
    takes_shaping = False
    needs_machine = True
    has_memory = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        algo = settings.algo
        if not world.machine_pays or settings.guide not in ("task", "none"):
            raise InputError(f"{algo} needs a machine that pays, such as a --task, and takes no guide from data")
        if settings.counterfactual:
            raise InputError(f"{algo} always trains every option from every step, so it takes no --counterfactual")
        super().check(settings, world)
