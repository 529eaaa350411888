"""What SB3's algorithms with a replay buffer share."""

from typing import Annotated, Any, Self

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_envs.files import MAX_ARCHIVE_BYTES, MEGABYTE
from cgc_sb3.agents.buffer_arrays import buffer_columns, buffer_from_arrays, buffer_to_arrays
from cgc_sb3.agents.log_replay import fill_buffer
from cgc_sb3.agents.logged_experience import MAX_STEPS
from cgc_sb3.agents.replay import N_STEPS, CounterfactualReplayBuffer, relabeller_of
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import StartFromLog, check_has_machine
from cgc_sb3.runs.sb3_learner import Layers, Sb3Learner
from cgc_sb3.runs.schema import Count, Size, whole_number
from cgc_sb3.runs.settings import Settings

MAX_BUFFER_BYTES = MAX_ARCHIVE_BYTES // 2
"""A checkpoint holds the buffer, and must open again."""


class OffPolicyLearner(Sb3Learner):
    """Keeps the buffer in its checkpoints, and replays it under other machine states if the run asks."""

    class Hyperparameters(Sb3Learner.Hyperparameters):
        net_arch: Layers = [128, 128]
        batch_size: Size = 128
        buffer_size: Count = 200_000
        learning_starts: Annotated[int, whole_number(0, 10**12)] = 800
        train_freq: Size = 1
        gradient_steps: Size = 1
        start_from_log: StartFromLog = None

        def for_copies(self, n_envs: int) -> Self:
            updates_per_step = self.gradient_steps / self.train_freq * n_envs / self.n_envs
            rhythm = {
                "train_freq": max(1, round(1 / updates_per_step)),
                "gradient_steps": max(1, round(updates_per_step)),
            }
            return super().for_copies(n_envs).model_copy(update=rhythm)

    own_hyperparameters = (*Sb3Learner.own_hyperparameters, "start_from_log")
    is_off_policy = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.counterfactual and cls.needs_machine:
            raise InputError(f"{settings.algo} always learns under every machine state: leave out --counterfactual")
        if settings.counterfactual:
            check_has_machine(settings, world)
        if (settings.counterfactual or cls.needs_machine) and settings.hyperparameters.get("n_steps", 1) > 1:
            raise InputError(N_STEPS)

    def steps_between_updates(self) -> int:
        return int(self.values.train_freq)

    @classmethod
    def model_arguments(cls, values: Any, env: Any, steps: int) -> dict[str, Any]:
        arguments = super().model_arguments(values, env, steps)
        arguments["policy_kwargs"]["optimizer_kwargs"] = {"fused": True}
        return arguments

    def run_arguments(self) -> dict[str, Any]:
        # A buffer that the run cannot fill would only take memory.
        whole_run = (self.settings.steps + 2 * self.step_multiple) * self.team_size
        logged = 2 * min(getattr(self.stack.guide, "data_steps", 0), MAX_STEPS) if self.values.start_from_log else 0
        arguments = super().run_arguments() | {"buffer_size": min(self.values.buffer_size, whole_run + logged)}
        if self.settings.counterfactual and not self.needs_machine:
            arguments["replay_buffer_class"] = CounterfactualReplayBuffer
            arguments["replay_buffer_kwargs"] = {"relabeller": relabeller_of(self.stack.single())}
        return arguments

    def learn_from(self, data: Episodes) -> None:
        fill_buffer(self.model, data, self.seed)

    def build(self) -> None:
        super().build()
        size = sum(column.nbytes for column in buffer_columns(self.model.replay_buffer).values())
        if size > MAX_BUFFER_BYTES:
            raise InputError(
                f"buffer_size={self.values.buffer_size} needs {size // MEGABYTE:,} MB of memory, "
                f"past the limit of {MAX_BUFFER_BYTES // MEGABYTE:,} MB"
            )

    def state(self) -> dict[str, Array]:
        return super().state() | buffer_to_arrays(self.model.replay_buffer)

    def load_state(self, arrays: dict[str, Array]) -> None:
        super().load_state(arrays)
        buffer_from_arrays(self.model.replay_buffer, arrays)
