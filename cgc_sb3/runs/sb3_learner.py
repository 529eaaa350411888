"""Any SB3 algorithm as a learner, with checkpoints that hold only plain arrays."""

import sys
from functools import cache
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule
from threadpoolctl import ThreadpoolController

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.guidance.guide import Guide
from cgc_sb3.runs.checkpoint import under_prefix, with_prefix
from cgc_sb3.runs.features import extractor_for, radar_for
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.plain_arguments import with_plain_arguments
from cgc_sb3.runs.schema import ONE_OR_MORE, Size, whole_number
from cgc_sb3.runs.settings import Settings
from cgc_sb3.vec_env import BatchVecEnv

Width = Annotated[int, whole_number(1, 16_384)]
Layers = Annotated[list[Width], ONE_OR_MORE, Field(max_length=32)]


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (compiled code multiplies matrices with SciPy's BLAS, so it must be loaded)

    return ThreadpoolController().select(user_api="blas")


def use_one_thread() -> None:
    """Small networks train several times faster so."""
    th.set_num_threads(1)
    _blas().limit(limits=1)


class _Hook(BaseCallback):
    def __init__(self, learner: "Sb3Learner", total_timesteps: int) -> None:
        super().__init__()
        self.learner, self.total_timesteps = learner, total_timesteps

    def _on_training_start(self) -> None:
        self.model._total_timesteps = self.total_timesteps  # exploration decays over the run, not over one call

    def _on_step(self) -> bool:
        self.learner.on_step(self.locals["rewards"], self.locals["dones"], self.locals["infos"])
        return True


class Sb3Learner(Learner):
    """Trains `model_class`, and hands it every hyperparameter but those in `own_hyperparameters`."""

    class Hyperparameters(Learner.Hyperparameters):
        n_envs: Size = 16
        net_arch: Layers = [64, 64]
        radar: bool = Field(False, exclude_if=lambda radar: not radar)
        """Whether the network sees Water through `RadarExtractor`."""

        def for_copies(self, n_envs: int) -> Self:
            """These for another number of environments, with as many updates for each step taken."""
            return self.model_copy(update={"n_envs": n_envs})

    model_class: ClassVar[Any]
    policy_class: ClassVar[Any] = "MlpPolicy"
    stands_alone: ClassVar[bool] = True
    """Whether the model does all the learning, so that `make_agent` can give it."""
    own_hyperparameters: ClassVar[tuple[str, ...]] = (
        "n_envs",
        "net_arch",
        "radar",
        "learning_rate",
        "final_learning_rate",
    )

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "model_class"):
            cls.Hyperparameters = with_plain_arguments(cls.Hyperparameters, cls.model_class)  # type: ignore[misc]

    def __init__(self, settings: Settings, guide: Guide | None, device: str = "cpu", steps: int = 0) -> None:
        super().__init__(settings, guide, device, steps)
        try:
            th.zeros(1, device=None if device == "auto" else device).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"the device {device!r} cannot be used: {str(error).splitlines()[0]:.200}") from None
        if device == "cpu":
            use_one_thread()
        self.team_size = settings.agents or 1
        self.n_worlds = max(1, self.values.n_envs // self.team_size)
        self.step_multiple = self.n_worlds * self.steps_between_updates()
        self._episodes: list[tuple[float, ...]] = []
        self.build()

    def steps_between_updates(self) -> int:
        """The steps that each world takes before the model learns from them."""
        return 1

    @classmethod
    def model_arguments(cls, values: Any, env: Any, steps: int) -> dict[str, Any]:
        """The keyword arguments of `model_class`.

        :param values: The hyperparameters.
        :param env: What it trains on.
        :param steps: For how many steps it is meant to train.
        """
        policy_arguments = {"net_arch": values.net_arch}
        if values.radar:
            policy_arguments |= radar_for(env, sees_state=not cls.needs_machine)
        else:
            policy_arguments["features_extractor_class"] = extractor_for(env.observation_space)
        arguments: dict[str, Any] = values.model_dump(exclude=set(cls.own_hyperparameters))
        schedule = LinearSchedule(values.learning_rate, values.final_learning_rate, 1.0)
        return arguments | {"learning_rate": schedule, "policy_kwargs": policy_arguments}

    @classmethod
    def new_model(cls, values: Any, env: Any, arguments: dict[str, Any]) -> Any:
        """An untrained model, from the hyperparameters, its environment and its keyword arguments."""
        policy = cls.policy_class
        if policy == "MlpPolicy" and isinstance(env.observation_space, spaces.Dict):
            policy = "MultiInputPolicy"
        try:
            return cls.model_class(arguments.pop("policy", policy), env, **arguments)
        except (AssertionError, ValueError) as error:  # how SB3 refuses an argument or a space
            raise InputError(f"{cls.model_class.__name__} cannot be built: {error}") from error

    def run_arguments(self) -> dict[str, Any]:
        """The keyword arguments that follow from the run."""
        return {"device": self.device, "seed": self.seed, "learning_rate": lambda _: self.learning_rate}

    def build(self) -> None:
        """Make a fresh model on fresh environments."""
        env = BatchVecEnv(self.stack.batch(self.n_worlds))
        arguments = self.model_arguments(self.values, env, self.settings.steps) | self.run_arguments()
        self.model = self.new_model(self.values, env, arguments)
        self.model.set_logger(Logger(None, []))

    def on_step(self, rewards: Array, dones: Array, infos: list[dict[str, Any]]) -> None:
        """Called after each step of the environments, before the model sees it."""
        self.steps += self.n_worlds
        for row in dones.nonzero()[0].tolist():
            if row % self.team_size == 0 and (episode := infos[row].get("episode")):
                self._episodes.append((self.steps, episode["l"], episode["r"], infos[row].get("is_success", np.nan)))

    def advance(self, steps: int) -> Array:
        self._episodes, remaining = [], max(self.settings.steps - self.steps, steps)
        hook = _Hook(self, self.model.num_timesteps + remaining * self.team_size)
        self.model.learn(steps * self.team_size, hook, log_interval=sys.maxsize, reset_num_timesteps=False)
        return np.array(self._episodes, float).reshape(-1, 4)

    def predict(self, obs: Array, memory: Any, starts: Array) -> tuple[Array, Any]:
        actions, memory = self.model.predict(obs, memory, starts, deterministic=True)
        return actions, memory

    def policy(self) -> dict[str, Array]:
        return _to_arrays(self.model.policy.state_dict())

    def load_policy(self, arrays: dict[str, Array]) -> None:
        self.model.policy.load_state_dict({name: th.from_numpy(array) for name, array in arrays.items()})

    def _optimizers(self) -> dict[str, th.optim.Optimizer]:
        paths = [path for path in self.model._get_torch_save_params()[0] if path.endswith("optimizer")]
        return {path.removeprefix("policy."): attrgetter(path)(self.model) for path in paths}

    def _variables(self) -> dict[str, th.Tensor]:
        """What is learned outside the policy, such as SAC's weight on entropy."""
        return {path: attrgetter(path)(self.model).detach() for path in self.model._get_torch_save_params()[1]}

    def state(self) -> dict[str, Array]:
        arrays = with_prefix("policy", self.policy()) | with_prefix("variables", _to_arrays(self._variables()))
        for name, optimizer in self._optimizers().items():
            for number, moments in optimizer.state_dict()["state"].items():
                arrays |= with_prefix(f"{name}/{number}", _to_arrays(moments))
        return arrays | {"timesteps": np.array(self.model.num_timesteps)}

    def load_state(self, arrays: dict[str, Array]) -> None:
        self.load_policy(under_prefix("policy", arrays))
        self.model.num_timesteps = int(arrays["timesteps"])
        for name, variable in self._variables().items():
            variable.copy_(th.tensor(arrays[f"variables/{name}"]))
        for prefix, optimizer in self._optimizers().items():
            moments: dict[int, dict[str, th.Tensor]] = {}
            for path, array in under_prefix(prefix, arrays).items():
                number, name = path.split("/")
                moments.setdefault(int(number), {})[name] = th.tensor(array)
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})


def _to_arrays(tensors: dict[str, th.Tensor]) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
