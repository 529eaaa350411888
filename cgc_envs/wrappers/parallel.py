"""The forms of our wrappers for PettingZoo parallel environments. The single forms say what each does.

One machine serves the whole team. It reads each agent's labels in turn, since their union would lose which
agent saw what.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper

from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, Shaping, choose_mode
from cgc_envs.guidance.team import TeamFollower, TeamState
from cgc_envs.lookup import narrate, propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.reading import Info, LabelFunction, Labeller, MachineReader, kept

ByAgent = dict[Any, Any]
TeamStep = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]
TeamEnv = ParallelEnv[Any, Any, Any]


class _TeamWrapper(BaseParallelWrapper[Any, Any, Any]):
    def __init__(self, env: TeamEnv) -> None:
        if not isinstance(env, ParallelEnv):
            raise InputError(f"expected a parallel environment, not {env}: convert it with aec_to_parallel")
        super().__init__(env)


class Labels(_TeamWrapper):
    def __init__(self, env: TeamEnv, function: LabelFunction, propositions: Iterable[str]) -> None:
        super().__init__(env)
        self._labeller = Labeller(function, propositions)
        self.propositions = self._labeller.propositions
        self._obs: ByAgent = {}

    def _label(self, actions: ByAgent, obs: ByAgent, infos: ByAgent) -> ByAgent:
        for agent in obs:
            info = infos.get(agent, {})
            labels = self._labeller.mask(self._obs.get(agent), actions.get(agent), obs[agent], info)
            infos = infos | {agent: info | {"labels": labels}}
        self._obs = kept(obs)
        return infos

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self._obs = {}
        return obs, self._label({}, obs, infos)

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        return obs, rewards, terminated, truncated, self._label(actions, obs, infos)


class RewardMachineObservation(_TeamWrapper):
    def __init__(self, env: TeamEnv, machine: RewardMachine) -> None:
        super().__init__(env)
        self.machine = machine
        self._readers = {
            agent: MachineReader(env, machine, env.observation_space(agent)) for agent in env.possible_agents
        }
        self._table = next(iter(self._readers.values())).table
        for reader in self._readers.values():
            reader.table = self._table
        self._state = self._table.initial

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._readers[agent].encoding.space

    def _observe(self, obs: ByAgent) -> ByAgent:
        readers, state = self._readers, self._state
        return {
            agent: readers[agent].encoding.join(seen, readers[agent].templates[state]) for agent, seen in obs.items()
        }

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self._state = self._table.start(*(infos[agent]["labels"] for agent in obs))
        return self._observe(obs), infos

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._state = self._table.read(self._state, (infos[agent]["labels"] for agent in obs))
        return self._observe(obs), rewards, terminated, truncated, infos


class RewardMachineTask(RewardMachineObservation):
    """Every agent gets all that the machine pays in a joint step, and they finish together."""

    def __init__(self, env: TeamEnv, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        self._ground: ByAgent = {}

    @property
    def agents(self) -> list[Any]:  # type: ignore[override]
        return [] if self._table.terminal[self._state] else self.env.agents

    def _observe(self, obs: ByAgent) -> ByAgent:
        if self.machine.reward_functions:
            self._ground = kept(obs)
        return super()._observe(obs)

    def step(self, actions: ByAgent) -> TeamStep:
        obs, _, terminated, truncated, infos = self.env.step(actions)
        reward = 0.0
        for agent, seen in obs.items():
            self._state, paid, _, function, _ = self._table.moves[self._state][infos[agent]["labels"]]
            reward += (
                float(function(self._ground.get(agent), actions.get(agent), seen, infos[agent])) if function else paid
            )
        for agent in obs:
            infos[agent]["world_ended"] = terminated[agent]
            if self.machine.accepting:
                infos[agent]["is_success"] = bool(self._table.accepting[self._state])
        if self._table.terminal[self._state]:
            terminated = dict.fromkeys(terminated, True)
        return self._observe(obs), dict.fromkeys(obs, reward), terminated, truncated, infos


class _Guided(_TeamWrapper):
    _state: TeamState

    def __init__(self, env: TeamEnv, guide: Guide) -> None:
        super().__init__(env)
        guide.check_fit(env)
        self.guide, self.team = guide, TeamFollower(guide.follower(propositions_of(env)))
        narrate(env, guide)

    def _read(self, obs: ByAgent, infos: ByAgent, fresh: bool) -> list[int]:
        labels = [infos[agent]["labels"] for agent in obs]
        cells = [self.guide.positions.locate(seen, infos[agent]) for agent, seen in obs.items()]
        self._state = self.team.start(labels, cells) if fresh else self.team.move(self._state, labels, cells)
        return labels


class SubgoalObservation(_Guided):
    """Adds each agent's own subgoal to its observation. The guide's shared belief decides who goes where."""

    def __init__(self, env: TeamEnv, guide: Guide) -> None:
        super().__init__(env, guide)
        size = len(self.team.features)
        self._encodings = {agent: Encoding(env.observation_space(agent), size) for agent in env.possible_agents}
        self._templates = {
            agent: [encoding.template(row) for row in encoding.suffix.encode(np.arange(size))]
            for agent, encoding in self._encodings.items()
        }

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._encodings[agent].space

    def _observe(self, obs: ByAgent, infos: ByAgent, fresh: bool) -> ByAgent:
        self._read(obs, infos, fresh)
        return {
            agent: self._encodings[agent].join(seen, self._templates[agent][feature])
            for (agent, seen), feature in zip(obs.items(), self._state.features)
        }

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        return self._observe(obs, infos, fresh=True), infos

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        return self._observe(obs, infos, fresh=False), rewards, terminated, truncated, infos


class GuidedShaping(_Guided):
    """With a guide from data, each agent is shown its own subgoal and is shaped towards it."""

    def __init__(
        self,
        env: TeamEnv,
        guide: Guide,
        gamma: float | None = None,
        mode: str | None = None,
        bonus: float = NAVIGATION_BONUS,
    ) -> None:
        mode = choose_mode(mode, gamma)
        check_choice("shaping mode for a team", mode, ("progress", "potential"))
        if guide.has_subgoals and not isinstance(env, SubgoalObservation):
            env = SubgoalObservation(env, guide)
        super().__init__(env, guide)
        self.shaping = Shaping(self.team.follower, mode, gamma, bonus)

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self._read(obs, infos, fresh=True)
        return obs, infos

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        before, labels = self._state, self._read(obs, infos, fresh=False)
        ended, paid = [terminated[agent] for agent in obs], [rewards[agent] > 0 for agent in obs]
        added = self.shaping.added_for_team(self.team, before, self._state, labels, ended, paid)
        for agent in obs:
            infos[agent]["task_reward"] = float(rewards[agent])
        return obs, {agent: rewards[agent] + more for agent, more in zip(obs, added)}, terminated, truncated, infos
