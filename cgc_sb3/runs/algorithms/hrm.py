"""HRM with tables: an option for each edge of the task. On continuous observations it stands for deep-hrm."""

from typing import Any

from cgc_sb3.agents.hrm import HRM
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import check_suits_options
from cgc_sb3.runs.settings import Settings
from cgc_sb3.runs.tabular_learner import TabularLearner


class HrmLearner(TabularLearner):
    default_guide = "task"
    stand_in_for_floats = "deep-hrm"
    takes_shaping = False
    needs_machine = True
    has_memory = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        check_suits_options(settings, world)
        super().check(settings, world)

    def new_model(self, arguments: dict[str, Any]) -> HRM:
        return HRM(self.stack.single(), **arguments)


LEARNER = HrmLearner
