"""Double DQN; with --guide task, the paper's DDQN-RM."""

from cgc_sb3.agents.double_dqn import DoubleDQN
from cgc_sb3.runs.algorithms.dqn import DqnLearner


class DoubleDqnLearner(DqnLearner):
    model_class = DoubleDQN


LEARNER = DoubleDqnLearner
