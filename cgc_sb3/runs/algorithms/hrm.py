"""HRM with tables: an option for each edge of the task. On continuous observations it stands for deep-hrm."""

from typing import Any

from cgc_sb3.agents.hrm import HRM
from cgc_sb3.runs.learner import OptionLearner
from cgc_sb3.runs.tabular_learner import TabularLearner


class HrmLearner(OptionLearner, TabularLearner):
    stand_in_for_floats = "deep-hrm"

    def new_model(self, arguments: dict[str, Any]) -> HRM:
        return HRM(self.stack.single(), **arguments)


LEARNER = HrmLearner
