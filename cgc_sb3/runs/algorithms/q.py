"""Tabular Q-learning."""

from typing import Any

from cgc_envs.data.episodes import Episodes
from cgc_sb3.agents.tabular import QLearning
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import StartFromLog, check_has_machine
from cgc_sb3.runs.settings import Settings
from cgc_sb3.runs.tabular_learner import TabularLearner


class QLearner(TabularLearner):
    class Hyperparameters(TabularLearner.Hyperparameters):
        start_from_log: StartFromLog = None

    is_off_policy = True
    needs_machine = True  # the compiled loop steps a machine's table
    insists_on_machine = False

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        if settings.counterfactual:
            check_has_machine(settings, world)

    def new_model(self, arguments: dict[str, Any]) -> QLearning:
        arguments.pop("start_from_log", None)
        return QLearning(self.stack.single(), counterfactual=self.settings.counterfactual, **arguments)

    def learn_from(self, data: Episodes) -> None:
        self.model.learn_from(data)


LEARNER = QLearner
