"""HRM with networks."""

from cgc_envs.arrays import Array
from cgc_sb3.agents.buffer_arrays import buffer_from_arrays, buffer_to_arrays
from cgc_sb3.agents.deep_hrm import DeepHRM
from cgc_sb3.runs.algorithms.dqn import DqnLearner
from cgc_sb3.runs.checkpoint import under_prefix, with_prefix
from cgc_sb3.runs.learner import OptionLearner


class DeepHrmLearner(OptionLearner, DqnLearner):
    model_class = DeepHRM

    def state(self) -> dict[str, Array]:
        return super().state() | with_prefix("controller", buffer_to_arrays(self.model.controller_buffer))

    def load_state(self, arrays: dict[str, Array]) -> None:
        super().load_state(arrays)
        buffer_from_arrays(self.model.controller_buffer, under_prefix("controller", arrays))


LEARNER = DeepHrmLearner
