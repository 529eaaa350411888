"""An episode as an explorer sees it: positions, labels and endings, and the state of the task that it was given."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.errors import InputError
from cgc_envs.exploring.notebook import REWARD
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.model.states import MAX_ENTRIES
from cgc_envs.guidance.positions import own_entries, part_of, position_reader
from cgc_envs.lookup import find_attribute, propositions_of
from cgc_envs.machines.table import MachineTable
from cgc_envs.recording import Recording, Rows
from cgc_envs.wrappers.info import LABELS, WORLD_ENDED

MAX_STATES = 2000


class Surroundings:
    """What is known of an environment before its first step.

    :param env: The environment.
    :param actions: Those to choose among.
    """

    def __init__(self, env: gym.Env[Any, Any], actions: Sequence[Any]) -> None:
        self.env = env
        self.actions = actions
        self.propositions = propositions_of(env)
        self.read_position = position_reader(env)
        entries = own_entries(env)
        self.entries = entries if len(entries) <= MAX_ENTRIES else []
        """Those of the observation that may tell states with the same position apart."""
        problem = find_attribute(env, "problem")
        self.hides_things = isinstance(problem, Problem) and bool(problem.things)
        self.task_ends_episodes = bool(find_attribute(env, "machine_pays"))
        task: Any = find_attribute(env, "machine") if self.task_ends_episodes else getattr(problem, "task", None)
        is_readable = task is not None and all(name in self.propositions for name in task.propositions)
        self.task = MachineTable(task, self.propositions) if is_readable else None
        self.task_labels = self.propositions.mask(task.propositions) if is_readable else 0

    def could_finish(self, label_sets: Collection[int]) -> bool:
        """Whether these label sets, in some order, would complete the task."""
        if self.task is None:
            return True
        states = [self.task.initial]
        for state in itertools.islice(states, MAX_STATES):  # counters have no end
            if self.task.accepting[state]:
                return True
            states += {self.task.moves[state][labels].target for labels in label_sets}.difference(states)
        return False


class Episode:
    """It begins with a reset, and is logged as it is played.

    :param surroundings: Where it is played.
    :param budget: The most steps that it may take.
    :param seed: For the reset.
    """

    def __init__(self, surroundings: Surroundings, budget: int, seed: int | None) -> None:
        self._surroundings = surroundings
        self._budget = budget
        self._recording = Recording(surroundings.env, surroundings.propositions, seed)
        self.seen = 0
        """The environment's mask of every label that has held."""
        self.is_continuous = False
        self.label_sets: set[int] = set()
        self._task_state = surroundings.task.start(self._recording.info[LABELS]) if surroundings.task else 0
        self._read(reward=0.0)

    @property
    def steps(self) -> int:
        return self._recording.steps

    @property
    def may_go_on(self) -> bool:
        return not self._recording.is_over and self._recording.steps < self._budget

    @property
    def terminated(self) -> bool:
        return bool(self._recording.terminated)

    @property
    def world_ended(self) -> bool:
        return bool(self._recording.info.get(WORLD_ENDED, self._recording.terminated))

    @property
    def extras(self) -> tuple[Any, ...]:
        """The entries of the observation that are whole numbers."""
        obs = self._recording.obs
        rows = {key: np.ravel(part_of(obs, key)).tolist() for key in {key for key, _ in self._surroundings.entries}}
        return tuple(None if (value := rows[key][index]) % 1 else value for key, index in self._surroundings.entries)

    def would_end(self, labels: int) -> bool:
        """Whether the task would end the episode on a step with these labels, which are in the form of `labels`."""
        task = self._surroundings.task
        return bool(task and self._surroundings.task_ends_episodes and task.moves[self._task_state][labels >> 1].done)

    def step(self, action: int) -> None:
        reward = self._recording.step(self._surroundings.actions[action])
        if task := self._surroundings.task:
            self._task_state = task.moves[self._task_state][self._recording.info[LABELS]].target
        self._read(reward)

    def rows(self) -> Rows:
        return self._recording.rows()

    def _read(self, reward: float) -> None:
        recording = self._recording
        position = self._surroundings.read_position(recording.obs, recording.info)
        if position is None:
            raise InputError(
                f"explore cannot find a position in observations like {self._surroundings.env.observation_space}: "
                "pass Labels(..., position=function), where function(obs, info) gives it"
            )
        if any(value % 1 for value in position):
            if not all(map(math.isfinite, position)):
                raise InputError(f"a position must be made of finite numbers, not {position}")
            self.is_continuous = True
        self.position = position
        self.seen |= int(recording.info[LABELS])
        self.label_sets.add(int(recording.info[LABELS]))
        self.labels = int(recording.info[LABELS]) << 1 | (REWARD if reward > 0 else 0)
        """The latest labels, shifted to make room for `REWARD`."""
