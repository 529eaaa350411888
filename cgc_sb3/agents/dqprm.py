"""The decentralised learner for worlds with roles. A step is one step of every agent."""

from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.agents.q_table import limits_of
from cgc_sb3.agents.tabular import QLearning


class DQPRM:
    """Decentralised Q-learning with projected reward machines (Neary et al.): each role learns alone, counterfactually.

    :param envs: Each role's environment, from `cgc_envs.solo_env`, in the order of the agents.
    :param seed: The agents' seeds count up from it.
    :param settings: The other arguments of `QLearning`.
    """

    def __init__(self, envs: Sequence[gym.Env[Any, Any]], seed: int | None = None, **settings: Any) -> None:
        seeds = [None if seed is None else seed + number for number in range(len(envs))]
        self.agents = [QLearning(env, counterfactual=True, seed=own, **settings) for env, own in zip(envs, seeds)]
        self.learning_rate, self.num_timesteps = self.agents[0].learning_rate, 0
        self._observation_size = limits_of(envs[0].observation_space).shape[1] + 1  # the agent's number comes last
        self.episodes = self.agents[0].episodes
        """Those that the first role has played alone."""

    def learn(self, total_timesteps: int) -> Self:
        """Train every role.

        :param total_timesteps: The steps that each takes.
        """
        self.agents[0].episodes = self.episodes
        for agent in self.agents:
            agent.learning_rate, agent.num_timesteps = self.learning_rate, self.num_timesteps
            agent.learn(total_timesteps)
        self.episodes, self.num_timesteps = self.agents[0].episodes, self.agents[0].num_timesteps
        return self

    def predict(self, observation: Array, *args: Any, **kwargs: Any) -> tuple[Array, None]:
        """The greedy action, and None for a memory, as SB3's `predict` gives them.

        :param observation: One agent's, with its number at the end; or a batch of those.
        :param args: Unused, as are `kwargs`.
        """
        if np.shape(observation)[-1] != self._observation_size:
            raise InputError("an observation must end with the agent's number: wrap the team in AgentObservation")
        rows = np.atleast_2d(observation).tolist()
        actions = [self.agents[number].table.best_action(tuple(seen)) for *seen, number in rows]
        return np.reshape(actions, np.shape(observation)[:-1]), None

    def table_arrays(self) -> dict[str, Array]:
        """A copy of every role's values, as plain arrays."""
        tables = enumerate(agent.table_arrays() for agent in self.agents)
        return {f"{number}/{name}": array for number, table in tables for name, array in table.items()}

    def load_table(self, arrays: dict[str, Array]) -> None:
        """Replace the values.

        :param arrays: From `table_arrays`.
        """
        for number, agent in enumerate(self.agents):
            agent.load_table({name: arrays[f"{number}/{name}"] for name in ("observations", "values")})
