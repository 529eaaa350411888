"""A machine and a guide on a native batch of teams. Each gives what its parallel form does on every team."""

from functools import partial
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import check_choice
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.seating import Measure, Seating
from cgc_envs.guidance.shaping import NAVIGATION_BONUS, TEAM_MODES
from cgc_envs.guidance.team import TeamFollower, TeamState, team_follower
from cgc_envs.lookup import find_attribute, propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.encoding import Encoding
from cgc_envs.wrappers.following import shaping_for, shown_follower
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.vector.base import EpisodeWrapper, Rows, VectorEnv
from cgc_envs.wrappers.vector.machine import RewardMachineObservation


class TeamMachine(RewardMachineObservation):
    """One machine for each team, which reads its agents' labels in turn. It takes no reward functions."""

    def __init__(self, env: VectorEnv, machine: RewardMachine) -> None:
        super().__init__(env, machine)
        self._size = find_attribute(env, "team_size")

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        labels = info[keys.LABELS][rows]
        starts = [self.table.start(*team) for team in labels.reshape(-1, self._size).tolist()]
        self._enter(rows, np.repeat(starts, self._size), labels)
        self.add_info(info, rows, {keys.MACHINE_STATE: self.table.names[self._states[rows]]})

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        size, labels, table = self._size, info[keys.LABELS], self.table
        before, states, paid = table.names[self._states], self._states[::size], 0.0
        for agent in range(size):
            step, joint = self._reader.outcome(states, table.step(states, labels[agent::size]), terminated[::size])
            states, paid = step.state, paid + step.reward
        entries = {key: column.repeat(size) for key, column in joint.items()}
        entries |= {key: column.copy() for key, column in self._constants.items()}
        entries |= {keys.PREVIOUS_MACHINE_STATE: before, keys.PREVIOUS_LABELS: self._labels.copy()}
        self._enter(rows, states.repeat(size), labels)
        if self.machine_pays:
            own_labels = [self._reader.own_labels[mask] for mask in labels.tolist()]
            entries[keys.MACHINE_LABELS] = self.machine.propositions.array(own_labels)
            rewards, terminated = np.repeat(paid, size), step.terminated.repeat(size)
        self.add_info(info, rows, entries)
        return rewards, terminated


class TeamTask(TeamMachine):
    """The same, where the machine pays."""

    machine_pays = True


class _Following(EpisodeWrapper):
    """Keeps a team follower's state for each team."""

    def __init__(self, env: VectorEnv, team: TeamFollower, measure: Measure, is_joint: bool = False) -> None:
        super().__init__(env)
        self.guide, self.team, self._size = team.follower.guide, team, find_attribute(env, "team_size")
        self._teams = Seating(team, env.num_envs, self._size, measure, is_joint)

    def _locate(self, obs: Any, info: Info) -> Array:
        return self.guide.positions.locate_batch(obs, info, self.num_envs)

    def _start(self, rows: Rows, labels: Array, cells: Array) -> list[TeamState]:
        by_team = (column[rows].reshape(-1, self._size).tolist() for column in (labels, cells))
        return list(map(self._teams.start, self._row_numbers[rows][:: self._size].tolist(), *by_team))


class TeamSubgoals(_Following):
    """Shows each agent its own subgoal."""

    def __init__(self, env: VectorEnv, guide: Guide) -> None:
        self.follower = shown_follower(env, guide) or guide.follower(propositions_of(env))
        super().__init__(env, team_follower(self.follower), lambda before, after, labels: after.features)
        self.encoding = Encoding(env.single_observation_space, len(self.team.features))
        self._set_observation_space(self.encoding.space)
        self._features = np.zeros(env.num_envs, np.int64)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        states = self._start(rows, info[keys.LABELS], self._locate(obs, info))
        self._features[rows] = [feature for state in states for feature in state.features]

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        self._features = self._teams.move(info[keys.LABELS], self._locate(obs, info)).astype(np.int64)
        return rewards, terminated

    def observe(self, obs: Any) -> Any:
        return self.encoding.join_batch(obs, self.encoding.suffix.encode(self._features))


class TeamShaping(_Following):
    """Shapes each agent towards its own subgoal."""

    def __init__(self, env: VectorEnv, guide: Guide, gamma: float, mode: str) -> None:
        self.shaping = shaping_for(env, guide, gamma, mode, NAVIGATION_BONUS)
        check_choice("shaping mode for a team", self.shaping.mode, TEAM_MODES)
        is_shared = isinstance(env, TeamSubgoals) and env.follower is self.shaping.follower
        team = find_attribute(env, "team") if is_shared else team_follower(self.shaping.follower)
        super().__init__(env, team, partial(self.shaping.added_for_team, team), self.shaping.mode == "potential")
        self._cells = np.zeros(env.num_envs, np.int64)

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        cells = self._locate(obs, info)
        self._start(rows, info[keys.LABELS], cells)
        self._cells[rows] = cells[rows]
        self.add_info(info, rows, {keys.CELL: cells[rows]})

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        previous_cells, self._cells = self._cells, self._locate(obs, info)
        added = self._teams.move(info[keys.LABELS], self._cells, terminated, rewards)
        entries = {keys.TASK_REWARD: rewards, keys.CELL: self._cells.copy(), keys.PREVIOUS_CELL: previous_cells}
        self.add_info(info, rows, entries)
        return rewards + added, terminated


class OwnProgress(EpisodeWrapper):
    """Pays each agent of a world with roles for each event that its own machine has less to go, and 1 over them all.

    A step back costs as much, so no loop pays, and a failed episode totals −1. The team's reward stays in
    `info["task_reward"]`.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        shares = list(find_attribute(env, "projections").values())
        self._values = np.zeros((len(shares), max(len(share.moves) for share in shares)))
        for values, share in zip(self._values, shares):
            left = np.array([share.steps_left[state] for state in share.machine.states])
            share_to_go = left / max(share.steps_left[share.machine.definition.initial], 1)
            values[: len(left)] = -np.where(left < len(left), share_to_go, 2)
        self._latest = np.zeros(env.num_envs)

    def _value(self, obs: Array) -> Array:
        return self._values[obs[:, -1], obs[:, -2]]

    def begin(self, rows: Rows, obs: Any, info: Info) -> None:
        self._latest[rows] = self._value(obs)[rows]

    def advance(
        self, rows: Rows, actions: Any, obs: Any, rewards: Array, terminated: Array, info: Info
    ) -> tuple[Array, Array]:
        before, self._latest = self._latest, self._value(obs)
        self.add_info(info, rows, {keys.TASK_REWARD: rewards})
        return rewards + self._latest - before, terminated
