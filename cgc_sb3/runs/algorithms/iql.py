"""For worlds with roles: independent tabular Q-learners, which train together."""

from typing import Any

from cgc_sb3.agents.team_baselines import IndependentQ
from cgc_sb3.runs.tabular_learner import RoleLearner


class IndependentLearner(RoleLearner):
    def new_model(self, arguments: dict[str, Any]) -> IndependentQ:
        return IndependentQ(self.stack.batch(1), **arguments)


LEARNER = IndependentLearner
