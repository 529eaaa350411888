"""A Q function for each machine state; with --guide linear --shaping paper, the paper's CGC-DQRM."""

from cgc_sb3.agents.dqrm import DQRM
from cgc_sb3.runs.algorithms.dqn import DqnLearner
from cgc_sb3.runs.facts import WorldFacts
from cgc_sb3.runs.learner import check_has_machine
from cgc_sb3.runs.settings import Settings


class DqrmLearner(DqnLearner):
    model_class = DQRM
    linear_shaping = "paper"
    needs_machine = True

    @classmethod
    def check(cls, settings: Settings, world: WorldFacts) -> None:
        super().check(settings, world)
        check_has_machine(settings, world)


LEARNER = DqrmLearner
