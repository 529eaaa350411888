"""Lays one of our worlds and its wrappers out as arrays, for the compiled Q-learning loop."""

from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Memo, Numbering, distinct_rows, with_room
from cgc_envs.envs.making import CrossProduct
from cgc_envs.envs.single import WorldEnv
from cgc_envs.machines.definition import Definition
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.worlds.tables import FAILURE, SUCCESS
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import QTable
from cgc_sb3.agents.relabelling import Relabeller

MAX_ENTRIES = 100_000_000
LOG_ROWS = 8192


class CompiledLoop:
    @classmethod
    def for_env(cls, env: Any, table: QTable, counterfactual: bool) -> Self | None:
        """None unless `env` is one of our worlds under nothing but a time limit, a machine and its shaping."""
        layers = []
        while isinstance(env, gym.Wrapper):
            layers.append(env)
            env = env.env
        limits = [layer._max_episode_steps for layer in layers if type(layer) is gym.wrappers.TimeLimit]
        others: list[Any] = [layer for layer in layers if type(layer) is not gym.wrappers.TimeLimit]
        shaping = others.pop(0).shaping if others and type(others[0]) is GuidedShaping else None
        shown = (
            others.pop()
            if others and type(others[-1]) in (RewardMachineObservation, RewardMachineTask, CrossProduct)
            else None
        )
        machine = shown.machine if shown else RewardMachine(Definition("only"))
        if (
            type(env) is not WorldEnv
            or others
            or machine.reward_functions
            or (shaping and shaping.guide.machine != machine)
        ):
            return None
        if (counterfactual and not shown) or len(machine.states) * len(env.tables.observations) * 5 > MAX_ENTRIES:
            return None
        relabeller = Relabeller(machine, env.propositions, isinstance(shown, RewardMachineTask), shaping)
        return cls(env, relabeller, bool(shown), min(limits, default=0), table, counterfactual)

    def __init__(
        self, env: WorldEnv, relabeller: Relabeller, shown: bool, limit: int, table: QTable, counterfactual: bool
    ) -> None:
        self.relabeller, self.table, self._shown, self._limit = relabeller, table, shown, limit
        self._tables = tables = env.tables
        # A kind of step is all that a learner can tell about it.
        masks, labels_of = np.unique(np.append(tables.labels, tables.resting_labels), return_inverse=True)
        paid, paid_of = np.unique(tables.rewards, return_inverse=True)
        observed = (
            tables.observation_of[tables.choice_of // tables.n_actions],
            tables.observation_of[tables.next_states],
        )
        kinds, kind_of = distinct_rows(np.column_stack([*observed, labels_of[: len(paid_of)], paid_of, tables.endings]))
        cells = np.broadcast_to(
            relabeller.cells(tables.observations, len(tables.observations)), len(tables.observations)
        )
        self._masks, self._labels_of_kind, self._world_endings = masks, kinds[:, 2].copy(), kinds[:, 4]
        self._steps = (masks[kinds[:, 2]], cells[kinds[:, 0]], cells[kinds[:, 1]], paid[kinds[:, 3]], kinds[:, 4] > 0)
        self._world = (tables.first, tables.cumulative, tables.next_states, tables.observation_of)
        self._starts = (tables.start_states, tables.start_cumulative, kind_of)
        start_machine = np.array([relabeller.table.start(mask) for mask in masks.tolist()])[labels_of[len(paid_of) :]]
        self._kinds = (self._labels_of_kind, labels_of[len(paid_of) :], start_machine)

        self._ready, self._feature_of = np.zeros(0, bool), np.zeros(0, np.int64)
        self._rows = np.zeros((0, len(tables.observations)), np.int32)
        self._by_kind = [np.zeros((0, len(kinds)), dtype) for dtype in (np.int32, float, bool, float, np.int8)]
        self._features: Numbering[tuple[int, ...]] = Numbering()
        self._blocks, self._numbered = Memo(self._rows_under), 0
        # Where the machine is the task of a world that hides nothing, every machine state is possible.
        self._replays_all = counterfactual and relabeller.pays and not env.world.hides_state
        self._replays_seen = counterfactual and not self._replays_all
        self._alternatives = np.zeros(0, np.int64)
        self._witnesses = np.full((0, len(masks), len(masks)), -1, np.int32)
        self._cursor = np.array([0, 0, 0, kernels.NO_EPISODE, 0, 0])
        self._return = 0.0
        self._prepare(relabeller.table.initial)

    def _rows_under(self, suffix: tuple[int, ...]) -> list[int]:
        return [self.table.row((*obs, *suffix)) for obs in self._tables.observations.tolist()]

    def _prepare(self, met: int) -> None:
        """Fill in the arrays for a machine state that the agent has just reached."""
        table = self.relabeller.table
        states = table.alternatives(met) if self._replays_all else [met]
        if self._replays_all:
            self._alternatives = np.append(self._alternatives, states)
        self._by_kind = [with_room(column, max(states) + 1) for column in self._by_kind]
        for state in states:
            moves = table.step(np.full(len(self._masks), state), self._masks)[self._labels_of_kind]
            targets, task_rewards, endings = table.targets[moves], self._steps[3], self._world_endings
            if self.relabeller.pays:
                task_rewards = table.rewards[moves]
                endings = np.where(
                    table.accepting[targets], SUCCESS, FAILURE * (table.terminal[targets] | (endings > 0))
                )
            learned = self.relabeller.outcome(np.full(len(moves), state), moves, *self._steps)
            for column, values in zip(self._by_kind, (targets, *learned, task_rewards, endings)):
                column[state] = values
        size = len(table.states)
        self._ready, self._rows, self._feature_of = (
            with_room(column, size) for column in (self._ready, self._rows, self._feature_of)
        )
        self._ready[states] = True
        for state in range(self._numbered, size):
            suffix = (int(table.features[state]), *table.counters[state].tolist()) if self._shown else ()
            self._rows[state], self._feature_of[state] = self._blocks[suffix], self._features[suffix]
        self._numbered = size
        if self._replays_seen:
            self._witnesses = with_room(self._witnesses, len(self._features), -1)

    def run(self, steps: int, episodes: int, settings: tuple[float, float, float], rng: Array) -> tuple[int, Array]:
        """Learn for up to that many steps and episodes. Gives the steps taken, and a row for each finished episode."""
        cursor, log = self._cursor, np.zeros((min(episodes, LOG_ROWS), 4))
        cursor[kernels.STEPS], cursor[kernels.EPISODES], log[0, 2] = 0, 0, self._return
        while cursor[kernels.STEPS] < steps and cursor[kernels.EPISODES] < len(log):
            if cursor[kernels.ELAPSED] != kernels.NO_EPISODE and not self._ready[cursor[kernels.MACHINE]]:
                self._prepare(int(cursor[kernels.MACHINE]))
            world: Any = (*self._world, *self._starts)
            machine: Any = (self._ready, self._rows, self._feature_of, *self._by_kind)
            learner = (self._alternatives, self._witnesses, self.table.values, settings, rng)
            kernels.run_episodes(
                world, self._tables.slip, self._limit, self._kinds, machine, *learner, cursor, steps, log
            )
        finished = cursor[kernels.EPISODES]
        self._return = log[finished, 2] if finished < len(log) else 0.0
        return int(cursor[kernels.STEPS]), log[:finished]
