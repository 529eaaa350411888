"""SB3's DQN, unchanged."""

from typing import Annotated, Any, ClassVar

import numpy as np
from stable_baselines3 import DQN

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import MAX_ARCHIVE_BYTES, MEGABYTE
from cgc_sb3.agents.replay import AnnotatedBuffer, CounterfactualReplayBuffer
from cgc_sb3.runs.checkpoint import with_prefix
from cgc_sb3.runs.sb3_learner import Layers, Sb3Learner
from cgc_sb3.runs.schema import Count, Fraction, Size, whole_number
from cgc_sb3.runs.settings import Settings, WorldFacts

MAX_BUFFER_BYTES = MAX_ARCHIVE_BYTES // 2
"""A checkpoint holds the buffer, and must open again."""


class DqnLearner(Sb3Learner):
    class Hyperparameters(Sb3Learner.Hyperparameters):
        net_arch: Layers = [128, 128]
        batch_size: Size = 128
        buffer_size: Count = 200_000
        learning_starts: Annotated[int, whole_number(0, 10**12)] = 800
        train_freq: Size = 1
        gradient_steps: Size = 1
        target_update_interval: Count = 800
        exploration_initial_eps: Fraction = 0.3
        exploration_final_eps: Fraction = 0.1
        exploration_fraction: Fraction = 0.5

    model_class: ClassVar[Any] = DQN
    family = "deep-q"
    is_off_policy = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.counterfactual and not cls.needs_machine and (world.hides_state or not world.machine_pays):
            raise InputError(
                f"--counterfactual replay is wrong on {settings.env}, where the machine's state says something about "
                "what is hidden: use dqrm or q, which skip the impossible steps"
            )

    def steps_between_updates(self) -> int:
        return int(self.values.train_freq)

    def model_arguments(self) -> dict[str, Any]:
        arguments = super().model_arguments()
        arguments["policy_kwargs"]["optimizer_kwargs"] = {"fused": True}
        # A buffer that the run cannot fill would only take memory.
        whole_run = (self.settings.steps + 2 * self.step_multiple) * self.team_size
        arguments["buffer_size"] = min(self.values.buffer_size, whole_run)
        if self.settings.counterfactual and not self.needs_machine:
            arguments["replay_buffer_class"] = CounterfactualReplayBuffer
            arguments["replay_buffer_kwargs"] = {"machine": self.stack.task}
        return arguments

    def build(self) -> None:
        super().build()
        if (size := sum(column.nbytes for column in self._buffer_columns().values())) > MAX_BUFFER_BYTES:
            raise InputError(
                f"buffer_size={self.values.buffer_size} needs {size // MEGABYTE:,} MB of memory, "
                f"past the limit of {MAX_BUFFER_BYTES // MEGABYTE:,} MB"
            )

    def _buffer_columns(self) -> dict[str, Array]:
        columns = vars(self.model.replay_buffer)
        return {name: value for name, value in columns.items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def state(self) -> dict[str, Array]:
        buffer = self.model.replay_buffer
        filled = {name: column[: buffer.size()] for name, column in self._buffer_columns().items()}
        position = {"buffer_position": np.array([buffer.pos, buffer.full])}
        return super().state() | with_prefix("buffer", filled) | position

    def load_state(self, arrays: dict[str, Array]) -> None:
        super().load_state(arrays)
        buffer = self.model.replay_buffer
        buffer.pos, buffer.full = map(int, arrays["buffer_position"])
        for name, column in self._buffer_columns().items():
            column[: buffer.size()] = arrays[f"buffer/{name}"]
        for row in range(buffer.size()) if isinstance(buffer, AnnotatedBuffer) else ():
            buffer.index_row(row)


LEARNER = DqnLearner
