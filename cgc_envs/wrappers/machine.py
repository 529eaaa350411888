"""A reward machine on any labelled Gymnasium environment."""

from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError
from cgc_envs.machines.given_task import Tasks, as_machine
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.wrappers.base import Step, Wrapper, kept
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.info import (
    LABELS,
    MACHINE_LABELS,
    MACHINE_STATE,
    PREVIOUS_LABELS,
    Info,
)
from cgc_envs.wrappers.machine_reader import MachineReader
from cgc_envs.wrappers.relabelling import Relabeller
from cgc_envs.wrappers.turns import taking_turns


class RewardMachineObservation(Wrapper):
    """Adds the machine's state to the observation, and leaves the reward and the ending alone.

    >>> import cgc_envs
    >>> env = RewardMachineObservation(gym.make("cgc/TaxiAirports-v0"), cgc_envs.task_machine("TaxiAirports-v0"))
    >>> env.observation_space
    MultiDiscrete([3 3 2 2 3])

    :param env: A labelled environment. Its `info` gains the keys that `cgc_envs.wrappers.info` lists.
    :param machine: It reads the labels of each step, and those of the reset.
    """

    machine_pays = False

    def __init__(self, env: gym.Env[Any, Any], machine: RewardMachine) -> None:
        super().__init__(env, machine=machine)
        self.encoding = Encoding.for_machine(env.observation_space, machine)
        self._reader = MachineReader(env, machine, self.machine_pays, self.encoding.size)
        self.machine, self.table = machine, self._reader.table
        self.observation_space, self.observation_size = self.encoding.space, self.encoding.size
        self._templates = Memo(partial(self._reader.template, self.encoding))
        self._state, self._labels = self.table.initial, 0

    @property
    def machine_state(self) -> State:
        """The machine's current state."""
        return self.table.states[self._state]

    def to_ground_obs(self, obs: Any) -> Any:
        """The inner environment's part of an observation."""
        return self.encoding.strip(obs)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        state = self.table.start(info[LABELS])
        return self._enter(state, obs, info), info | {MACHINE_STATE: int(self.table.names[state])}

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        step = self._reader.step(self._state, None, action, obs, False, info)
        info |= step.entries
        info[PREVIOUS_LABELS] = self._labels
        return self._enter(step.state, obs, info), reward, terminated, truncated, info

    def _enter(self, state: int, obs: Any, info: Info) -> Any:
        """Move to a state, and give the observation that shows it."""
        self._state, self._labels = state, info[LABELS]
        for board in self._boards:
            board.post_caption(self._reader.caption(state))
        return self.encoding.join(obs, self._templates[state])


class RewardMachineTask(RewardMachineObservation):
    """The machine's state joins the observation, the machine pays, and it may also end the episode.

    >>> import cgc_envs
    >>> env = RewardMachineTask(gym.make("cgc/LetterWorld-v0", task=None), cgc_envs.task_machine("LetterWorld-v0"))
    >>> env.reset(seed=0)[0]
    array([0, 1, 3, 0, 0])

    :param env: A labelled environment. Its reward is dropped, and its endings are kept.
    :param machine: The task: a machine, its file or a formula. If it has an accepting state, it decides
        `info["is_success"]`. Several, in a list or in a dict by name, take turns, an episode each.
    """

    machine_pays = True

    def __init__(self, env: gym.Env[Any, Any], machine: Tasks) -> None:
        machine = as_machine(machine)
        super().__init__(taking_turns(env, machine), machine)
        self._ground: Any = None
        self._last_info: Info | None = None
        self._previous_state = self._state
        self._states_met = {self._state: None}  # a set that keeps its order

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = super().reset(seed=seed, options=options)
        self._states_met[self._state] = None
        if self._reader.calls_functions:
            self._ground = kept(self.to_ground_obs(obs))
        return obs, info

    def step(self, action: Any) -> Step:
        obs, _, world_ended, truncated, info = self.env.step(action)
        step = self._reader.step(self._state, self._ground, action, obs, world_ended, info)
        self._last_info = info = self._step_info(info, step.entries, self._labels)
        self._previous_state, self._states_met[step.state] = self._state, None
        if self._reader.calls_functions:
            self._ground = kept(obs)
        return self._enter(step.state, obs, info), step.reward, step.terminated, truncated, info

    def _step_info(self, info: Info, entries: Info, previous_labels: int) -> Info:
        info = info | entries
        info[PREVIOUS_LABELS], info[MACHINE_LABELS] = previous_labels, self._reader.own_labels[info[LABELS]]
        return info

    def generate_counterfactual_experience(self, ground_obs: Any, action: Any, next_ground_obs: Any) -> tuple[Any, ...]:
        """The last real step, replayed from every possible machine state, with every counter value met so far.

        Returns observations, actions, next observations, rewards, dones and infos, a row each. A timeout is not done.
        Every state is possible, unless the environment has `hides_state`. Then they are those in which this method
        has seen the step's two label sets in a row.

        :param ground_obs: The step's first observation, from `to_ground_obs`.
        :param action: Its action.
        :param next_ground_obs: Its second observation, likewise.
        """
        if (info := self._last_info) is None:
            raise InputError("counterfactual experience replays the last real step, so call step() first")
        relabeller, suffix = self._relabeller, self.encoding.suffix
        table, step = relabeller.table, relabeller.read(info, 0.0, False)
        if self.machine.counters and not relabeller.hides_state:
            for state in self._states_met:
                if not self.table.terminal[state]:
                    relabeller.slot(table.number(self.table.states[state]))
            self._states_met.clear()
        real = table.number(self.table.states[self._previous_state])
        states = relabeller.sources(real, step)
        replayed = relabeller.replay(states, step)
        return (
            self.encoding.repeat(ground_obs, suffix.of_states(table, states)),
            np.array([action]).repeat(len(states), axis=0),
            self.encoding.repeat(next_ground_obs, suffix.of_states(table, replayed.next_states)),
            replayed.rewards,
            replayed.terminated,
            [{} for _ in states],
        )

    @cached_property
    def _relabeller(self) -> Relabeller:
        return Relabeller.for_env(self)
