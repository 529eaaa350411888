"""Independent and centralised Q-learning for worlds with roles, on the rows that `make_vec_env` gives one team."""

from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers.info import IS_SUCCESS, TASK_REWARD, Info
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import QTable
from cgc_sb3.agents.tabular import QLearning

MAX_JOINT_ACTIONS = 625


class IndependentQ:
    """Each agent does plain Q-learning on its own rows of one table, while the others learn too.

    :param team: A vector environment that holds one team.
    :param initial_value: As for `QLearning`, as are `seed` and the `settings`.
    """

    def __init__(self, team: Any, initial_value: float, seed: int, **settings: float) -> None:
        self.team, self.table = team, QTable(int(team.single_action_space.n), initial_value)
        self.learning_rate, self.gamma, self.epsilon = kernels.Settings(**settings)
        self.num_timesteps, self.episodes = 0, np.zeros((0, kernels.LOG_COLUMNS))
        self._rng = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._obs, self._length, self._return = team.reset(seed=seed)[0], 0, 0.0

    def learn(self, total_timesteps: int) -> Self:
        table, rate, log = self.table, self.learning_rate, []
        for _ in range(total_timesteps):
            rows = [table.row(tuple(seen)) for seen in self._obs.tolist()]
            actions = [kernels.choose(table.values, row, self.epsilon, self._rng) for row in rows]
            self._obs, rewards, terminated, truncated, info = self.team.step(actions)
            for row, action, reward, seen in zip(rows, actions, rewards.tolist(), self._obs.tolist()):
                next_row = table.row(tuple(seen))
                kernels.update_one(table.values, row, action, reward, next_row, terminated[0], rate, self.gamma)
            self.num_timesteps, self._length = self.num_timesteps + 1, self._length + 1
            self._return += info.get(TASK_REWARD, rewards)[0]
            if terminated[0] or truncated[0]:
                log.append((self.num_timesteps, self._length, self._return, info[IS_SUCCESS][0]))
                self._obs, self._length, self._return = self.team.reset()[0], 0, 0.0
        self.episodes = np.vstack([self.episodes, *log])
        return self

    def predict(self, observation: Array, *args: Any, **kwargs: Any) -> tuple[Array, None]:
        actions = [self.table.best_action(tuple(seen)) for seen in np.atleast_2d(observation).tolist()]
        return np.reshape(actions, np.shape(observation)[:-1]), None

    def table_arrays(self) -> dict[str, Array]:
        return self.table.to_arrays()

    def load_table(self, arrays: dict[str, Array]) -> None:
        self.table.restore(arrays, self.team.single_observation_space)


class JointEnv(gym.Env[Array, Any]):
    """A team as one agent, which sees every observation, chooses every action, and is paid the agents' mean reward.

    :param team: A vector environment that holds one team.
    """

    def __init__(self, team: Any) -> None:
        self.team, self.choices = team, (int(team.single_action_space.n),) * find_attribute(team, "team_size")
        if (n_actions := int(np.prod(self.choices))) > MAX_JOINT_ACTIONS:
            raise InputError(f"the team has {n_actions:,} joint actions, and a table takes {MAX_JOINT_ACTIONS} at most")
        self.observation_space = gym.spaces.MultiDiscrete(np.tile(team.single_observation_space.nvec, team.num_envs))
        self.action_space = gym.spaces.Discrete(n_actions)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        return self.team.reset(seed=seed)[0].ravel(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        obs, rewards, terminated, truncated, info = self.team.step(np.unravel_index(action, self.choices))
        entries = {TASK_REWARD: info.get(TASK_REWARD, rewards)[0], IS_SUCCESS: info[IS_SUCCESS][0]}
        return obs.ravel(), rewards.sum() / len(rewards), terminated[0], truncated[0], entries


class CentralQ(QLearning):
    """`QLearning` on a `JointEnv`. It predicts for whole teams, with a row for each agent."""

    env: JointEnv

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[Array, None]:
        choices = self.env.choices
        if np.ndim(observation) != 2 or len(observation) % len(choices):
            raise InputError(f"a central learner needs the observations of all {len(choices)} agents, a row each")
        joint, _ = super().predict(np.reshape(observation, (len(observation) // len(choices), -1)))
        return np.ravel(np.unravel_index(joint, choices), "F"), None
