"""Tabular Q-learning, with counterfactual experience if wanted."""

import sys
from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, check_count, check_fraction
from cgc_envs.files import PathLike, open_archive, write_archive
from cgc_envs.lookup import find_attribute
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import QTable, key_of
from cgc_sb3.agents.tabular_compiled import CompiledLoop

VERSION = 1


class QLearning:
    """Q-learning on any environment with discrete observations and actions. On our worlds the loop is compiled.

    With `counterfactual`, each step also teaches every other machine state. A timeout is not terminal.
    `episodes` has a row for each training episode: the step at which it ended, its length, the task's own
    return, and whether it succeeded.

    >>> import cgc_envs
    >>> agent = QLearning(gym.make("cgc/Office-v0"), counterfactual=True, seed=0).learn(100_000)
    >>> int(agent.episodes[:, 1][agent.episodes[:, 3] == 1].min())
    29
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        learning_rate: float = 0.5,
        gamma: float = 0.9,
        epsilon: float = 0.1,
        initial_value: float = 2.0,
        counterfactual: bool = False,
        seed: int | None = None,
    ) -> None:
        if not isinstance(env, gym.Env) or not isinstance(env.action_space, gym.spaces.Discrete):
            raise InputError(f"tabular Q-learning needs a single environment with discrete actions, not {env}")
        self.env, self.counterfactual = env, counterfactual
        self.learning_rate, self.gamma, self.epsilon = learning_rate, gamma, epsilon
        self.table, self._first_action = QTable(int(env.action_space.n), initial_value), int(env.action_space.start)
        self.num_timesteps, self.episodes = 0, np.zeros((0, 4))
        self._seed, self._rng = seed, np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._compiled = CompiledLoop.for_env(env, self.table, counterfactual)
        self._replay, self._ground = (
            find_attribute(env, name) for name in ("generate_counterfactual_experience", "to_ground_obs")
        )
        if counterfactual and self._compiled is None and (self._replay is None or find_attribute(env, "shaping")):
            raise InputError("counterfactual Q-learning needs RewardMachineTask here, with no shaping around it")
        self._obs: Any = None
        self._length, self._return = 0, 0.0

    def learn(self, total_timesteps: int | None = None, total_episodes: int | None = None) -> Self:
        """Learn until either budget is spent."""
        if total_timesteps is None and total_episodes is None:
            raise InputError("give total_timesteps or total_episodes")
        steps = sys.maxsize if total_timesteps is None else check_count("total_timesteps", total_timesteps)
        episodes = sys.maxsize if total_episodes is None else check_count("total_episodes", total_episodes)
        rate, gamma, epsilon = (
            check_fraction(name, getattr(self, name)) for name in ("learning_rate", "gamma", "epsilon")
        )
        run, logs = self._run if self._compiled is None else self._compiled.run, [self.episodes]
        while steps and episodes:
            taken, log = run(steps, episodes, (rate, gamma, epsilon), self._rng)
            log[:, 0] += self.num_timesteps
            logs.append(log)
            self.num_timesteps, steps, episodes = self.num_timesteps + taken, steps - taken, episodes - len(log)
        self.episodes = np.vstack(logs)
        return self

    def _run(self, steps: int, episodes: int, settings: tuple[float, float, float], rng: Array) -> tuple[int, Array]:
        rate, gamma, epsilon = settings
        table, taken, log = self.table, 0, list[Any]()
        while taken < steps and len(log) < episodes:
            if self._obs is None:
                self._obs, self._seed = self.env.reset(seed=self._seed)[0], None
            row, ground = table.row(key_of(self._obs)), self._ground(self._obs) if self.counterfactual else None
            action = kernels.choose(table.values, row, epsilon, rng)
            obs, reward, terminated, truncated, info = self.env.step(action + self._first_action)
            rows, next_rows, rewards, dones = (
                [row],
                [table.row(key_of(obs))],
                np.array([reward], float),
                np.array([terminated], bool),
            )
            if self.counterfactual:
                befores, _, afters, rewards, dones, _ = self._replay(
                    ground, action + self._first_action, self._ground(obs)
                )
                rows, next_rows = ([table.row(key_of(each)) for each in batch] for batch in (befores, afters))
                if row not in rows or abs(rewards[rows.index(row)] - reward) > 1e-6:
                    raise InputError("a wrapper changes the observation or the reward: put RewardMachineTask outermost")
            kernels.update_all(table.values, np.array(rows), action, rewards, np.array(next_rows), dones, rate, gamma)
            taken, self._length, self._return = (
                taken + 1,
                self._length + 1,
                self._return + float(info.get("task_reward", reward)),
            )
            self._obs = None if terminated or truncated else obs
            if truncated or terminated:
                log.append((taken, self._length, self._return, info.get("is_success", False)))
                self._length, self._return = 0, 0.0
        return taken, np.array(log, float).reshape(-1, 4)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, None]:
        """The greedy action for an observation, or for each in a batch of arrays."""
        shape = self.env.observation_space.shape
        if shape is not None and np.ndim(observation) > len(shape):
            return np.array([self.table.best_action(key_of(obs)) for obs in observation]) + self._first_action, None
        return np.array(self.table.best_action(key_of(observation)))[()] + self._first_action, None

    def save(self, path: PathLike) -> None:
        settings = {name: getattr(self, name) for name in ("learning_rate", "gamma", "epsilon", "counterfactual")}
        header = {"settings": settings | {"initial_value": self.table.initial}, "steps": self.num_timesteps}
        write_archive(path, "Q table", VERSION, header, self.table.to_arrays() | {"episodes": self.episodes})

    @classmethod
    def load(cls, path: PathLike, env: gym.Env[Any, Any]) -> Self:
        with open_archive(path, "Q table", VERSION) as (header, arrays):
            agent = cls(env, **header["settings"])
            agent.table.restore(arrays)
            agent.num_timesteps, agent.episodes = header["steps"], arrays["episodes"]
            return agent
