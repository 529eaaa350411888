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
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.guidance.planning.team import Dispatcher, Team
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, Shaping, Subgoals, leg_reward, potential_reward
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


class SubgoalObservation(_TeamWrapper):
    """Adds each agent's own subgoal to its observation. The guide's shared belief decides who goes where."""

    def __init__(self, env: TeamEnv, guide: Guide) -> None:
        super().__init__(env)
        self.team = Team(Dispatcher(guide), propositions_of(env))
        for agent in env.possible_agents:
            guide.positions.check_space(env.observation_space(agent))
        names = self.team.dispatcher.names
        self._encodings = {agent: Encoding(env.observation_space(agent), len(names)) for agent in env.possible_agents}
        self._templates = {
            agent: [encoding.template(row) for row in encoding.suffix.encode(np.array(self.team.dispatcher.feature_of))]
            for agent, encoding in self._encodings.items()
        }
        narrate(env, guide)

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._encodings[agent].space

    def _observe(self, obs: ByAgent, infos: ByAgent, fresh: bool) -> ByAgent:
        subgoals = self.team.read([infos[agent]["labels"] for agent in obs], list(obs.values()), fresh)
        return {
            agent: self._encodings[agent].join(seen, self._templates[agent][subgoal])
            for (agent, seen), subgoal in zip(obs.items(), subgoals)
        }

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        return self._observe(obs, infos, fresh=True), infos

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        return self._observe(obs, infos, fresh=False), rewards, terminated, truncated, infos


class GuidedShaping(_TeamWrapper):
    """With a guide from data, each agent is shown its own subgoal and is shaped towards it.

    That subgoal takes the place of the plan's in a `RewardMachineObservation` directly inside. Under `legs`
    this only marks `info["leg_ended"]`; the SB3 adapter makes that the end of the agent's episode.
    """

    def __init__(
        self, env: TeamEnv, guide: Guide, gamma: float, mode: str = "potential", bonus: float = NAVIGATION_BONUS
    ) -> None:
        check_choice("shaping mode for a team", mode, ("potential", "legs"))
        self.shaping = Shaping(guide, propositions_of(env), gamma, mode, bonus)
        self._team: Team | None = None
        if not isinstance(guide, MachineGuide):
            if type(env) is RewardMachineObservation and env.machine == guide.machine:
                env = env.env
            if not isinstance(env, SubgoalObservation) or env.team.dispatcher.guide is not guide:
                env = SubgoalObservation(env, guide)
            self._team, self._subgoals = env.team, Subgoals(guide, propositions_of(env), mode)
        super().__init__(env)
        self._state = 0
        self._before: ByAgent = {}

    def _standing(self, obs: ByAgent) -> ByAgent:
        """Each agent's potential; or under `legs`, its subgoal and its cell."""
        team = self._team
        if team is None:
            return dict.fromkeys(obs, self.shaping.potentials[self._state, 0])
        if self.shaping.mode == "legs":
            return dict(zip(obs, zip(team.subgoals, team.cells)))
        return dict(zip(obs, team.potentials(self.shaping.potentials, self.shaping.gamma)))

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        self._state = self.shaping.table.start(*(infos[agent]["labels"] for agent in obs))
        self._before = self._standing(obs)
        return obs, infos

    def step(self, actions: ByAgent) -> TeamStep:
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        if self._team is None:
            self._state = self.shaping.table.read(self._state, (infos[agent]["labels"] for agent in obs))
        after, shaped = self._standing(obs), {}
        for agent in obs:
            info = infos[agent]
            before, info["task_reward"] = self._before.get(agent, after[agent]), rewards[agent]
            if self.shaping.mode == "legs":
                (site, cell), (next_site, next_cell) = self._before[agent], after[agent]
                progress, arrived = (
                    self._subgoals.progress(site, cell, next_cell),
                    self._subgoals.arrived(site, info["labels"]),
                )
                reward, leg_ended = leg_reward(progress, arrived, site != next_site, terminated[agent])
                info["leg_ended"] = bool(leg_ended) and not terminated[agent]
            else:
                reward = potential_reward(rewards[agent], before, after[agent], terminated[agent], self.shaping.gamma)
            shaped[agent] = float(reward)
        self._before = after
        return obs, shaped, terminated, truncated, infos
