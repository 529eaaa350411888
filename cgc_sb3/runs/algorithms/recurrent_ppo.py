"""sb3-contrib's PPO with an LSTM."""

from typing import Any

from sb3_contrib import RecurrentPPO

from cgc_sb3.agents.recurrent import FusedLstmPolicy
from cgc_sb3.runs.algorithms.ppo import PpoLearner
from cgc_sb3.runs.sb3_learner import Width


class RecurrentPpoLearner(PpoLearner):
    class Hyperparameters(PpoLearner.Hyperparameters):
        lstm_hidden_size: Width = 64

    model_class = RecurrentPPO
    policy_class = FusedLstmPolicy
    has_memory = True

    @classmethod
    def model_arguments(cls, values: Any, env: Any, steps: int) -> dict[str, Any]:
        arguments = super().model_arguments(values, env, steps)
        arguments["policy_kwargs"]["lstm_hidden_size"] = arguments.pop("lstm_hidden_size")
        return arguments


LEARNER = RecurrentPpoLearner
