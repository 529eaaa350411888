"""For worlds with roles: one tabular Q-learner over joint observations and actions."""

from typing import Any

from cgc_sb3.agents.team_baselines import CentralQ, JointEnv
from cgc_sb3.runs.tabular_learner import RoleLearner


class CentralLearner(RoleLearner):
    def new_model(self, arguments: dict[str, Any]) -> CentralQ:
        return CentralQ(JointEnv(self.stack.batch(1)), **arguments)


LEARNER = CentralLearner
