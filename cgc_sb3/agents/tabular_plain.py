"""Tabular Q-learning's loop for any Gymnasium environment."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.relabelling import Relabeller, WorldStep
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import Key, QTable, key_of, parts_of

MAX_REMEMBERED_STEPS = 100_000
MAX_REMEMBERED_ROWS = 1_000_000


class RealStep(NamedTuple):
    """What the environment did. Observations are keys of the table."""

    key: Key
    action: int
    reward: float
    next_key: Key
    terminated: bool
    truncated: bool
    info: Info


class Updates(NamedTuple):
    """What one step teaches. Each entry has a value for each machine state that it is replayed from."""

    rows: Array
    rewards: Array
    next_rows: Array
    terminated: Array


class PlainLoop:
    """Steps the environment from Python.

    :param env: Its actions must be Discrete.
    :param table: What is learned.
    :param relabeller: Gives the counterfactual steps, if any are wanted.
    """

    def __init__(self, env: gym.Env[Any, Any], table: QTable, relabeller: Relabeller | None) -> None:
        self.env, self.table = env, table
        self._replayer = None if relabeller is None else Replayer(relabeller, env.observation_space, table)
        self._key: Key | None = None
        self._length, self._return = 0, 0.0

    def begin(self, seed: int | None) -> None:
        """Start a new episode, and drop any that is under way."""
        self._key, self._length, self._return = key_of(self.env.reset(seed=seed)[0]), 0, 0.0

    def run(self, steps: int, episodes: int, settings: kernels.Settings, rng: Array) -> tuple[int, Array]:
        """Learn for up to that many steps and episodes. Gives the steps taken, and a row for each finished episode."""
        first_action = int(self.env.action_space.start)  # type: ignore[attr-defined]
        taken, log = 0, list[tuple[float, ...]]()
        while taken < steps and len(log) < episodes:
            if self._key is None:
                self.begin(None)
            assert self._key is not None
            action = self.choose(self._key, settings, rng)
            obs, reward, terminated, truncated, info = self.env.step(action + first_action)
            step = RealStep(self._key, action, float(reward), key_of(obs), bool(terminated), truncated, info)
            self.learn_from(step, settings)
            taken, self._length, self._key = taken + 1, self._length + 1, step.next_key
            self._return += float(info.get(keys.TASK_REWARD, reward))
            if terminated or truncated:
                log.append((taken, self._length, self._return, info.get(keys.IS_SUCCESS, False)))
                self._key = None
        return taken, np.array(log, float).reshape(-1, kernels.LOG_COLUMNS)

    def choose(self, key: Key, settings: kernels.Settings, rng: Array) -> int:
        """The next action, counted from 0."""
        row = self.table.row(key)  # this may replace `values`
        return kernels.choose(self.table.values, row, settings.epsilon, rng)  # type: ignore[no-any-return]

    def learn_from(self, step: RealStep, settings: kernels.Settings) -> None:
        table, (rate, gamma, _) = self.table, settings
        if self._replayer is None:
            row, next_row = table.row(step.key), table.row(step.next_key)
            kernels.update_one(table.values, row, step.action, step.reward, next_row, step.terminated, rate, gamma)
        else:
            rows, rewards, next_rows, ended = self._replayer.updates(step)
            kernels.update_all(table.values, rows, step.action, rewards, next_rows, ended, rate, gamma)


class Replayer:
    """Turns a real step into table updates. The same step is checked and worked out only once."""

    def __init__(self, relabeller: Relabeller, space: gym.Space[Any], table: QTable) -> None:
        self.relabeller, self.table, self._suffix = relabeller, table, relabeller.suffix_within(space)
        self._states: dict[tuple[Any, ...], int] = {}
        self._updates: dict[tuple[Any, ...], Updates] = {}
        self._after = 0
        """How many of a key's numbers come after the machine's."""
        if isinstance(space, gym.spaces.Dict) and self._suffix.key:
            later = {name: part for name, part in space.items() if name > self._suffix.key}
            self._after = sum(int(np.prod(part.shape)) for part in parts_of(later))

    def read(self, real: RealStep) -> tuple[int, WorldStep]:
        """The machine's state before a step, and what happened in the world."""
        key, _, reward, next_key, terminated, _, info = real
        step = self.relabeller.read(info, reward, terminated)
        facts = key, next_key, step, reward, terminated, info[keys.PREVIOUS_MACHINE_STATE], info[keys.MACHINE_STATE]
        if (state := self._states.get(facts)) is None:
            if len(self._states) >= MAX_REMEMBERED_STEPS:
                self._states.clear()
            state = self._states[facts] = self._checked_state(key, step, reward, terminated, info)
        return state, step

    def updates(self, real: RealStep) -> Updates:
        (state, step), key, next_key = self.read(real), real.key, real.next_key
        sources = self.relabeller.sources(state, step)
        replay = key, next_key, step, sources.tobytes()
        if (updates := self._updates.get(replay)) is None:
            if len(self._updates) >= min(MAX_REMEMBERED_STEPS, MAX_REMEMBERED_ROWS / len(sources)):
                self._updates.clear()
            updates = self._updates[replay] = self._replay(key, next_key, step, sources)
        return updates

    def _checked_state(self, key: Key, step: WorldStep, reward: float, terminated: bool, info: Info) -> int:
        relabeller, suffix = self.relabeller, self._suffix
        row = np.array([key[: len(key) - self._after]])
        states = relabeller.shown_states(suffix, {suffix.key: row[:, -suffix.width :]} if suffix.key else row, [info])
        relabeller.check(states, [step], [info], [reward], [terminated])
        return int(states[0])

    def _replay(self, key: Key, next_key: Key, step: WorldStep, states: Array) -> Updates:
        replayed = self.relabeller.replay(states, step)
        pairs = zip(self.showing(key, states), self.showing(next_key, replayed.next_states))
        rows, next_rows = np.array([(self.table.row(before), self.table.row(after)) for before, after in pairs]).T
        rewards, terminated = np.full(len(states), replayed.rewards), np.full(len(states), replayed.terminated)
        return Updates(rows.copy(), rewards, next_rows.copy(), terminated)

    def state_in(self, key: Key) -> int:
        """The feature that a key shows, for a machine without counters."""
        end = len(key) - self._after
        return key[end - self._suffix.width : end].index(1) if self._suffix.one_hot else int(key[end - 1])

    def showing(self, key: Key, states: Array) -> list[Key]:
        """The key as it would be in each of these states."""
        end = len(key) - self._after
        suffixes = self._suffix.of_states(self.relabeller.table, states).tolist()
        return [(*key[: end - self._suffix.width], *suffix, *key[end:]) for suffix in suffixes]
