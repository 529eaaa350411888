"""Showing each agent of a team what is its own: its share of the team's machine, and its number."""

from collections.abc import Iterable, Mapping
from typing import Any

from gymnasium import spaces

from cgc_envs.arrays import Memo
from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.follower import Caption
from cgc_envs.lookup import propositions_of
from cgc_envs.machines.given_task import Task, as_machine
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.info import LABELS, OWN_STATE
from cgc_envs.wrappers.parallel.base import ByAgent, JointStep, Parallel, TeamWrapper


class _Numbered(TeamWrapper):
    """Appends a number below `size` to each agent's observation."""

    def __init__(self, env: Parallel, size: int) -> None:
        super().__init__(env)
        self._size, self._encodings = size, Memo(self._encoding)

    def _encoding(self, agent: Any) -> Encoding:
        return Encoding(self.env.observation_space(agent), self._size)

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._encodings[agent].space


class AgentObservation(_Numbered):
    """Adds each agent's place in `possible_agents` to its observation, so that one policy can tell the roles apart.

    :param env: A parallel environment.
    """

    def __init__(self, env: Parallel) -> None:
        self._numbers = {agent: number for number, agent in enumerate(env.possible_agents)}
        super().__init__(env, len(self._numbers))

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        for agent in agents:
            obs[agent] = self._encodings[agent].join_feature(obs[agent], self._numbers[agent])

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        self.begin(agents, step.obs, step.infos)


class OwnMachineObservation(_Numbered):
    """Splits a team's machine among the agents, and adds the state of its own share to each one's observation.

    A step's events are the labels of all agents together. They are read one at a time, in the order of the machine's
    propositions, and each is taken if every agent that knows of it can take it. `info["own_state"]` indexes
    `projections[agent].machine.states`. Rewards and endings stay as they are.

    :param env: A labelled parallel environment.
    :param machine: The team's machine, or its file.
    :param events: For each agent, the events that it knows of. A split that is not sound is refused.
    """

    def __init__(self, env: Parallel, machine: Task, events: Mapping[str, Iterable[str]]) -> None:
        from cgc_envs.machines.projection import sound_projections  # loads SciPy

        machine, labels = as_machine(machine), propositions_of(env)
        machine.check_labels(labels)
        for agent in events.keys() - set(env.possible_agents):
            check_choice("agent", agent, list(map(str, env.possible_agents)))
        if missing := [agent for agent in env.possible_agents if agent not in events]:
            raise InputError(f"{missing[0]} has no events: give it a list, if only an empty one")
        self.projections = shares = sound_projections(machine, events)
        super().__init__(env, max(len(share.machine.states) for share in shares.values()))
        self._events = [
            (event, labels.bits[event], [agent for agent in shares if event in shares[agent].machine.propositions])
            for event in machine.propositions
        ]
        self._states: dict[Any, str] = {}

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        self._states = {agent: share.machine.definition.initial for agent, share in self.projections.items()}
        self._read(agents, obs, infos)

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        self._read(agents, step.obs, step.infos)

    def _read(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        states, shares, labels = self._states, self.projections, 0
        for agent in agents:
            labels |= infos[agent][LABELS]
        for event, bit, knowers in self._events:
            if labels & bit and all(event in shares[agent].moves[states[agent]] for agent in knowers):
                states |= {agent: shares[agent].moves[states[agent]][event] for agent in knowers}
        for agent in agents:
            number = shares[agent].machine.states.index(states[agent])
            obs[agent] = self._encodings[agent].join_feature(obs[agent], number)
            infos[agent] = infos[agent] | {OWN_STATE: number}
        for board in self._boards:
            board.post_caption(Caption("Own machine", tuple(states.values())))
