"""One reward machine for a whole team. It reads each agent's labels in turn, since a union would lose who saw what."""

from typing import Any

from gymnasium import spaces

from cgc_envs.arrays import Array, Memo
from cgc_envs.machines.given_task import Tasks, as_machine
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import check_suits_a_team
from cgc_envs.wrappers.base import kept
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.info import (
    IS_SUCCESS,
    LABELS,
    MACHINE_LABELS,
    MACHINE_STATE,
    OBSERVATION_SIZE,
    PREVIOUS_LABELS,
    PREVIOUS_MACHINE_STATE,
    Info,
)
from cgc_envs.wrappers.machine_reader import MachineReader, MachineStep
from cgc_envs.wrappers.parallel.base import ByAgent, JointStep, Parallel, TeamWrapper


class RewardMachineObservation(TeamWrapper):
    """`cgc_envs.wrappers.RewardMachineObservation` for a parallel environment."""

    machine_pays = False

    def __init__(self, env: Parallel, machine: RewardMachine) -> None:
        super().__init__(env)
        self._reader = MachineReader(env, machine, self.machine_pays)
        self.machine, self.table = machine, self._reader.table
        self._encodings, self._templates = Memo(self._encoding), Memo(self._template)
        self._state = self.table.initial
        self._labels: ByAgent = {}
        self._ground: ByAgent = {}

    def _encoding(self, agent: Any) -> Encoding:
        return Encoding.for_machine(self.env.observation_space(agent), self.machine)

    def _template(self, key: tuple[Any, int]) -> Array:
        agent, state = key
        return self._reader.template(self._encodings[agent], state)

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self._encodings[agent].space

    def begin(self, agents: list[Any], obs: ByAgent, infos: ByAgent) -> None:
        self._state = self.table.start(*(infos[agent][LABELS] for agent in agents))
        self._labels, self._ground = {}, {}
        self._show(agents, obs, infos, {MACHINE_STATE: int(self.table.names[self._state])})

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        self._read(agents, actions, step)

    def _read(self, agents: list[Any], actions: ByAgent, step: JointStep) -> list[MachineStep]:
        moves, joint = [], {PREVIOUS_MACHINE_STATE: int(self.table.names[self._state])}
        for agent in agents:
            info, ended = step.infos[agent], step.terminated.get(agent, False)
            move = self._reader.step(
                self._state, self._ground.get(agent), actions.get(agent), step.obs[agent], ended, info
            )
            info |= move.entries
            info[PREVIOUS_LABELS] = self._labels.get(agent, 0)
            self._state = move.state
            moves.append(move)
        for key in (MACHINE_STATE, IS_SUCCESS):  # all are told how the joint step ended
            if moves and key in moves[-1].entries:
                joint[key] = moves[-1].entries[key]
        self._show(agents, step.obs, step.infos, joint)
        return moves

    def _show(self, agents: list[Any], obs: ByAgent, infos: ByAgent, entries: Info) -> None:
        if self._reader.calls_functions:
            self._ground = kept(obs)
        for agent in agents:
            self._labels[agent] = infos[agent][LABELS]
            obs[agent] = self._encodings[agent].join(obs[agent], self._templates[agent, self._state])
            infos[agent] |= entries
        for board in self._boards:
            board.post_caption(self._reader.caption(self._state))


class RewardMachineTask(RewardMachineObservation):
    """`cgc_envs.wrappers.RewardMachineTask` for a parallel environment.

    Every agent gets all that the machine pays in a joint step, and its ending ends them all.
    """

    machine_pays = True

    def __init__(self, env: Parallel, machine: Tasks) -> None:
        check_suits_a_team(machine := as_machine(machine))
        super().__init__(env, machine)

    @property
    def agents(self) -> list[Any]:  # type: ignore[override]
        return [] if self.table.terminal[self._state] else self.env.agents

    def advance(self, agents: list[Any], actions: ByAgent, step: JointStep) -> None:
        moves = self._read(agents, actions, step)
        reward, machine_ended = sum(move.reward for move in moves), bool(self.table.terminal[self._state])
        for agent, move in zip(agents, moves):
            step.rewards[agent], step.terminated[agent] = reward, move.terminated or machine_ended
            info = step.infos[agent]
            info[MACHINE_LABELS] = self._reader.own_labels[info[LABELS]]
            info[OBSERVATION_SIZE] = self._encodings[agent].size
