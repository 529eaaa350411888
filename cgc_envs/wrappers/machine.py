"""A reward machine on any labelled Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.wrappers.base import Step, Wrapper
from cgc_envs.wrappers.reading import Info, MachineReader, kept

_Key = tuple[int, int]
"""The machine's state, and those of a step's labels that it heeds."""
_Step = tuple[int, float, bool, int, Array, Info]
"""The next state, the reward, done, the reward function, the observation's template, and additions to `info`."""


class RewardMachineObservation(Wrapper):
    """Adds the machine's state to the observation, and leaves the reward and the ending alone.

    `info` gains `machine_state` and `previous_machine_state` (indices into `machine.states`), and `previous_labels`.

    >>> import cgc_envs
    >>> env = RewardMachineObservation(gym.make("cgc/TaxiAirports-v0"), cgc_envs.task_machine("TaxiAirports-v0"))
    >>> env.observation_space
    MultiDiscrete([3 3 2 2 3])
    """

    machine_pays = False

    def __init__(self, env: gym.Env[Any, Any], machine: RewardMachine) -> None:
        super().__init__(env, machine=machine)
        self.machine = machine
        self._reader = MachineReader(env, machine, env.observation_space)
        self._table, self._encoding = self._reader.table, self._reader.encoding
        self.observation_space = self._encoding.space
        self._steps, self._heeded = Memo(self._work_out), self._table.heeded
        self._state, self._labels = self._table.initial, 0

    @property
    def machine_state(self) -> State:
        return self._table.states[self._state]

    def to_ground_obs(self, obs: Any) -> Any:
        """The inner environment's part of an observation."""
        return self._encoding.strip(obs)

    def _work_out(self, key: _Key) -> _Step:
        state, labels = key
        table = self._table
        move = table.moves[state][labels]
        notes = {"previous_machine_state": int(table.names[state]), "machine_state": int(table.names[move.target])}
        function = int(table.functions[move.number])
        return move.target, move.reward, move.done, function, self._reader.templates[move.target], notes

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._labels = info["labels"]
        self._state = self._table.start(self._labels)
        info["machine_state"] = int(self._table.names[self._state])
        return self._encoding.join(obs, self._reader.templates[self._state]), info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        info["previous_labels"] = self._labels
        self._labels = labels = info["labels"]
        self._state, _, _, _, template, notes = self._steps[self._state, labels & self._heeded[self._state]]
        return self._encoding.join(obs, template), reward, terminated, truncated, info | notes


class RewardMachineTask(RewardMachineObservation):
    """The machine's state joins the observation, the machine pays, and it may also end the episode.

    `info` further gains `machine_labels` (a mask over the machine's own propositions), `world_ended`, and
    `is_success` if the machine has an accepting state. With reward functions it gains `machine_rewards`, which
    holds what each of them would pay for this step.

    >>> import cgc_envs
    >>> env = RewardMachineTask(gym.make("cgc/LetterWorld-v0", task=None), cgc_envs.task_machine("LetterWorld-v0"))
    >>> env.reset(seed=0)[0]
    array([0, 1, 3, 0, 0])
    """

    def __init__(self, env: gym.Env[Any, Any], machine: RewardMachine) -> None:
        super().__init__(env, machine)
        self.machine_pays = True
        self._has_functions = bool(machine.reward_functions)
        self._ground: Any = None
        self._last_info: Info | None = None
        self._alternatives: dict[int, None] = {}
        self._replays = Memo(self._replay, limit=256)

    def _work_out(self, key: _Key) -> _Step:
        target, *_, notes = step = super()._work_out(key)
        notes["world_ended"] = False
        if self.machine.accepting:
            notes["is_success"] = bool(self._table.accepting[target])
        for state in (key[0], target):
            if state not in self._alternatives and not self._table.terminal[state]:
                self._alternatives.update(dict.fromkeys(self._table.alternatives(state)))
                self._replays.clear()
        return step

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = super().reset(seed=seed, options=options)
        if self._has_functions:
            self._ground = kept(self._encoding.strip(obs))
        return obs, info

    def step(self, action: Any) -> Step:
        obs, _, world_ended, truncated, info = self.env.step(action)
        return self._pay(action, obs, world_ended, truncated, info)

    def _pay(self, action: Any, obs: Any, world_ended: bool, truncated: bool, info: Info) -> Step:
        info["previous_labels"] = self._labels
        self._labels = labels = info["labels"]
        self._state, reward, done, function, template, notes = self._steps[
            self._state, labels & self._heeded[self._state]
        ]
        info["machine_labels"] = self._reader.own_labels[labels]
        self._last_info = info = info | notes
        if world_ended:
            info["world_ended"] = done = True
        if self._has_functions:
            paid = info["machine_rewards"] = self._reader.function_rewards(self._ground, action, obs, info)
            reward, self._ground = float(paid[function]) if function >= 0 else reward, kept(obs)
        return self._encoding.join(obs, template), reward, done, truncated, info

    def generate_counterfactual_experience(self, ground_obs: Any, action: Any, next_ground_obs: Any) -> tuple[Any, ...]:
        """The last real step, replayed from every machine state, with every counter value met so far.

        Returns observations, actions, next observations, rewards, dones and infos, a row each. A timeout is
        not done. The rows are exact when the world is Markov in its observation.
        """
        if (info := self._last_info) is None:
            raise InputError("counterfactual experience replays the last real step, so call step() first")
        suffixes, next_suffixes, moves, dones = self._replays[info["labels"]]
        rewards = self._table.rewards[moves]
        if self._has_functions:
            rewards = self._table.rewards_with(moves, np.tile(info["machine_rewards"], (len(moves), 1)))
        return (
            self._encoding.repeat(ground_obs, suffixes),
            np.array([action]).repeat(len(rewards), axis=0),
            self._encoding.repeat(next_ground_obs, next_suffixes),
            rewards,
            dones | bool(info["world_ended"]),
            [{} for _ in rewards],
        )

    def _replay(self, labels: int) -> tuple[Array, ...]:
        table, states = self._table, np.array(list(self._alternatives))
        moves = table.step(states, table.propositions.array([labels] * len(states)))
        targets = table.targets[moves]
        suffixes = self._reader.suffixes(states), self._reader.suffixes(targets)
        return (*suffixes, moves, table.terminal[targets])
