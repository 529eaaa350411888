"""Giving several tasks an episode each. `RewardMachineTask` puts this beneath itself when its machine needs it."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.errors import check_choice, check_count
from cgc_envs.lookup import propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.propositions import Propositions
from cgc_envs.machines.several import TURN_PREFIX, task_names, turn_labels
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.info import LABELS, TASK, Info, info_mask
from cgc_envs.wrappers.order import check_no_labels_are_skipped


class Rota:
    """The order of the tasks, and the label that announces each. It keeps no episode of its own."""

    def __init__(self, env: Any, names: list[str]) -> None:
        check_no_labels_are_skipped(env)
        self.names, labels = list(names), [TURN_PREFIX + name for name in names]
        self.propositions = Propositions([*propositions_of(env), *labels])
        self.bits = [self.propositions.bits[label] for label in labels]

    def next_turn(self, last: int, seed: int | None, options: Info | None) -> int:
        """A seed starts the order afresh, at another task for each seed. So the rows of a batch share them out."""
        if options and TASK in options:
            if isinstance(options[TASK], int | np.integer):  # as `info` gives it
                return check_count("task", options[TASK], low=0, high=len(self.names) - 1)
            check_choice("task", options[TASK], self.names)
            return self.names.index(options[TASK])
        return int(last + 1 if seed is None else seed) % len(self.names)

    def announce(self, labels: int, turn: int) -> int:
        return info_mask(labels | self.bits[turn], len(self.propositions))


class TakeTurns(Wrapper):
    """Adds the label `task/NAME` to each reset. `reset(options={"task": NAME})` chooses the task.

    :param env: A labelled environment.
    :param names: The tasks, in the order of their turns.
    """

    def __init__(self, env: gym.Env[Any, Any], names: list[str]) -> None:
        super().__init__(env, names=names)
        self.rota, self.turn = Rota(env, names), -1
        self.task_names, self.propositions = self.rota.names, self.rota.propositions

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        turn = self.rota.next_turn(self.turn, seed, options)
        obs, info = self.env.reset(seed=seed, options=without_task(options))
        self.turn = turn
        return obs, info | {LABELS: self.rota.announce(info[LABELS], turn), TASK: turn}

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {TASK: self.turn}


def without_task(options: Info | None) -> Info | None:
    """The options that are for the environment beneath."""
    return {name: value for name, value in (options or {}).items() if name != TASK} or None


def taking_turns(env: Any, machine: RewardMachine) -> Any:
    """The environment, under `TakeTurns` if the machine has several tasks whose labels it lacks."""
    labels = turn_labels(machine)
    return TakeTurns(env, task_names(machine)) if labels and labels[0] not in propositions_of(env) else env
