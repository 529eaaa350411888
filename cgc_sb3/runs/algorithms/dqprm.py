"""For worlds with roles: each agent learns its share of the task alone, with a table of its own."""

from typing import Any

import cgc_envs
from cgc_envs.tabular.team_world import agent_name
from cgc_sb3.agents.dqprm import DQPRM
from cgc_sb3.runs.schema import Fraction
from cgc_sb3.runs.tabular_learner import InitialValue, RoleLearner


class DqprmLearner(RoleLearner):
    class Hyperparameters(RoleLearner.Hyperparameters):
        final_learning_rate: Fraction = 0.01
        epsilon: Fraction = 0.3
        initial_value: InitialValue = 0.5
        help_chance: Fraction = 0.3

    default_steps = 50_000
    takes_shaping = False

    def new_model(self, arguments: dict[str, Any]) -> DQPRM:
        env_id, size, help_chance = self.settings.env, self.settings.agents or 0, arguments.pop("help_chance")
        env_args = {"n_agents": size, "help_chance": help_chance} | self.settings.env_args
        return DQPRM([cgc_envs.solo_env(env_id, agent_name(number), **env_args) for number in range(size)], **arguments)


LEARNER = DqprmLearner
