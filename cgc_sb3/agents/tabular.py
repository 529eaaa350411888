"""Tabular Q-learning, with counterfactual experience if wanted."""

import math
import pickle
import sys
from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, with_room
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count, check_fraction
from cgc_envs.files import PathLike, open_archive, write_archive
from cgc_envs.lookup import find_attribute
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers.relabelling import Relabeller
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.logged_experience import logged_experience
from cgc_sb3.agents.q_table import Key, QTable, key_of, limits_of, parts_of
from cgc_sb3.agents.tabular_compiled import CompiledLoop
from cgc_sb3.agents.tabular_plain import PlainLoop

VERSION = 2
"""Version 2 adds the observation space and the machine to the header."""


class QLearning:
    """Q-learning on any environment with discrete observations and actions. A timeout is not terminal.

    On our worlds the loop is compiled, which changes nothing but its speed.

    >>> import cgc_envs
    >>> agent = QLearning(gym.make("cgc/Office-v0"), counterfactual=True, seed=0).learn(100_000)
    >>> int(agent.episodes[:, 1][agent.episodes[:, 3] == 1].min())
    29

    :param env: A single Gymnasium environment.
    :param learning_rate: The share of each error that an update removes.
    :param gamma: The discount.
    :param epsilon: The chance of a random action while learning.
    :param initial_value: Where every value starts. A high one makes the agent explore.
    :param counterfactual: Whether each step also teaches every other machine state in which it is possible.
    :param seed: For the agent's choices, and for the environment's first reset.
    """

    _file_kind = "Q table"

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
        if not isinstance(initial_value, int | float | np.number) or not math.isfinite(initial_value):
            raise InputError(f"initial_value must be a finite number, not {initial_value!r}")
        if counterfactual not in (False, True):
            raise InputError(f"counterfactual must be True or False, not {counterfactual!r}")
        self.env, self.counterfactual = env, bool(counterfactual)
        self.learning_rate, self.gamma, self.epsilon = learning_rate, gamma, epsilon
        self._first_action = int(env.action_space.start)
        self.table = self._new_table(int(env.action_space.n), initial_value)
        self.num_timesteps, self.episodes = 0, np.zeros((0, kernels.LOG_COLUMNS))
        self._seed = None if seed is None else check_count("seed", seed, 0)
        self._rng = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._settings()
        self._start_loop()

    def _settings(self) -> kernels.Settings:
        return kernels.Settings(*(check_fraction(name, getattr(self, name)) for name in kernels.Settings._fields))

    def _new_table(self, n_actions: int, initial_value: float) -> QTable:
        return QTable(n_actions, initial_value)

    def _start_loop(self) -> None:
        relabeller = Relabeller.for_env(self.env) if self.counterfactual else None
        compiled = CompiledLoop.for_env(self.env, self.table, self.counterfactual)
        self._loop, self._left_at = compiled or PlainLoop(self.env, self.table, relabeller), object()

    @property
    def episodes(self) -> Array:
        """A row for each training episode: the step at which it ended, its length, the task's return, and success."""
        return self._log[: self._logged]

    @episodes.setter
    def episodes(self, rows: Array) -> None:
        self._log, self._logged = np.array(rows, float), len(rows)

    def learn(self, total_timesteps: int | None = None, total_episodes: int | None = None) -> Self:
        """Learn until either budget is spent. An episode under way goes on, unless the environment has been used since.

        :param total_timesteps: The most steps to take in this call.
        :param total_episodes: The most episodes to finish in this call.
        """
        if total_timesteps is None and total_episodes is None:
            raise InputError("give total_timesteps or total_episodes")
        steps = sys.maxsize if total_timesteps is None else check_count("total_timesteps", total_timesteps)
        episodes = sys.maxsize if total_episodes is None else check_count("total_episodes", total_episodes)
        settings = self._settings()
        if self._left_at != _trace_of_use(self.env):
            self._loop.begin(self._seed)
            self._seed = None
        while steps and episodes:
            taken, log = self._loop.run(steps, episodes, settings, self._rng)
            log[:, kernels.END] += self.num_timesteps
            self._log = with_room(self._log, self._logged + len(log))
            self._log[self._logged : self._logged + len(log)] = log
            self._logged += len(log)
            self.num_timesteps, steps, episodes = self.num_timesteps + taken, steps - taken, episodes - len(log)
        self._left_at = _trace_of_use(self.env)
        return self

    def learn_from(self, data: Episodes) -> Self:
        """Learn from a log's steps, as the environment would have shown and shaped them. They count as no timesteps.

        :param data: A log of this environment, which must be under `GuidedShaping`.
        """
        rate, gamma, _ = self._settings()
        table = self.table
        for step in logged_experience(data, self.env, in_other_states=True, seed=self._seed):
            row, next_row = table.row(key_of(step.obs)), table.row(key_of(step.next_obs))
            action = int(step.action) - self._first_action
            kernels.update_one(
                table.values, row, action, float(step.reward), next_row, bool(step.terminated), rate, gamma
            )
        return self

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, Any]:
        """The greedy action, and None for a memory, as SB3's `predict` gives them.

        :param observation: One, or a batch as a vector environment gives it.
        :param state: Unused, as are `episode_start` and `deterministic`. SB3's `evaluate_policy` passes them.
        """
        keys, shape = self._keys_of(observation)
        return np.reshape(list(map(self.table.best_action, keys)), shape)[()] + self._first_action, None

    def _keys_of(self, observation: Any) -> tuple[list[Key], tuple[int, ...]]:
        """The keys of one observation or of a batch, and the shape of an action for each."""
        parts, shape = parts_of(observation), parts_of(self.env.observation_space)[0].shape
        if np.ndim(parts[0]) <= len(shape):
            return [key_of(observation)], ()
        rows = np.hstack([np.reshape(part, (len(part), -1)) for part in parts]).tolist()
        return list(map(tuple, rows)), (len(rows),)

    def table_arrays(self) -> dict[str, Array]:
        """A copy of the values, as plain arrays."""
        return self.table.to_arrays()

    def load_table(self, arrays: dict[str, Array]) -> None:
        """Replace the values. A table that does not fit the environment is refused.

        :param arrays: From `table_arrays`.
        """
        self.table.restore(arrays, self.env.observation_space)
        self._start_loop()

    def save(self, path: PathLike) -> None:
        """Write the table, the settings and the episode log.

        :param path: An `.npz` file.
        """
        settings = self._settings()._asdict() | {"counterfactual": self.counterfactual}
        header = {"settings": settings | {"initial_value": float(self.table.initial)}, "steps": self.num_timesteps}
        header |= {"limits": limits_of(self.env.observation_space).tolist(), "machine": _machine_text(self.env)}
        write_archive(path, self._file_kind, VERSION, header, self.table_arrays() | {"episodes": self.episodes})

    @classmethod
    def load(cls, path: PathLike, env: gym.Env[Any, Any]) -> Self:
        """Read an agent that `save` wrote.

        :param path: Its file.
        :param env: An environment with the same spaces and machine as the one that it learned in.
        """
        with open_archive(path, cls._file_kind, VERSION) as (header, arrays):
            agent = cls(env, **header["settings"])
            agent.load_table(arrays)
            if "limits" in header and header["limits"] != limits_of(env.observation_space).tolist():
                raise InputError(f"the Q table is for another environment, whose space is not {env.observation_space}")
            saved, shown = header.get("machine"), _machine_text(env)
            if saved and shown and RewardMachine.from_text(saved).to_text() != RewardMachine.from_text(shown).to_text():
                raise InputError("the Q table was learned with another machine than this environment's")
            agent.num_timesteps, agent.episodes = header["steps"], arrays["episodes"]
            return agent


def _trace_of_use(env: gym.Env[Any, Any]) -> tuple[Any, ...]:
    """What changes when the environment is stepped or reset: its random numbers, and its time limit's count."""
    counter = getattr(find_attribute(env, "stream"), "counter", None)
    return pickle.dumps(env.np_random), counter, find_attribute(env, "_elapsed_steps")


def _machine_text(env: gym.Env[Any, Any]) -> str | None:
    machine = find_attribute(env, "machine")
    return machine.to_text() if isinstance(machine, RewardMachine) and not machine.reward_functions else None
