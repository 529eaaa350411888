"""Lays one of our worlds and its wrappers out as arrays, for the compiled Q-learning loop."""

from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Memo, Numbering, distinct_rows, with_room
from cgc_envs.envs.single import WorldEnv
from cgc_envs.envs.task import WorldTask
from cgc_envs.machines.definition import Definition
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.tables import FAILURE, SUCCESS, Tables
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import QTable
from cgc_sb3.agents.relabelling import Relabeller

MAX_PAIRS = 10_000_000
LOG_ROWS = 8192
MACHINE_WRAPPERS = (RewardMachineObservation, RewardMachineTask, WorldTask)
BY_KIND = {"targets": np.int32, "rewards": float, "dones": bool, "task_rewards": float, "task_endings": np.int8}


class CompiledLoop:
    @classmethod
    def for_env(cls, env: Any, table: QTable, counterfactual: bool) -> Self | None:
        """None unless `env` is one of our worlds under nothing but a time limit, a machine and its shaping."""
        limits, layers = [], list[Any]()
        while isinstance(env, gym.Wrapper):
            if type(env) is gym.wrappers.TimeLimit:
                limits.append(env._max_episode_steps)
            else:
                layers.append(env)
            env = env.env
        shaping = layers.pop(0).shaping if layers and type(layers[0]) is GuidedShaping else None
        shown = layers.pop(0) if layers and type(layers[0]) in MACHINE_WRAPPERS else None
        if type(env) is not WorldEnv or layers or (counterfactual and not shown):
            return None
        machine = shown.machine if shown else RewardMachine(Definition("only"))
        too_large = len(machine.states) * len(env.tables.observations) > MAX_PAIRS
        if too_large or machine.reward_functions or (shaping and shaping.guide.machine != machine):
            return None
        relabeller = Relabeller(machine, env.propositions, isinstance(shown, RewardMachineTask), shaping)
        return cls(env, relabeller, bool(shown), min(limits, default=0), table, counterfactual)

    def __init__(
        self, env: WorldEnv, relabeller: Relabeller, shown: bool, limit: int, table: QTable, counterfactual: bool
    ) -> None:
        self.relabeller, self.table, self._shown, self._observations = relabeller, table, shown, env.tables.observations
        self._world = self._lay_out(env.tables, limit)
        n_kinds, n_masks = len(self._world.labels_of_kind), len(self._masks)
        self._machine = kernels.MachineArrays(
            ready=np.zeros(0, bool),
            feature_of=np.zeros(0, np.int64),
            rows=np.zeros((0, len(self._observations)), np.int32),
            **{name: np.zeros((0, n_kinds), dtype) for name, dtype in BY_KIND.items()},
            starts=np.array([relabeller.table.start(mask) for mask in self._masks.tolist()]),
            alternatives=np.zeros(0, np.int64),
            witnesses=np.zeros((0, n_masks, n_masks), np.int32),
        )
        # Where the machine is the task of a world that hides nothing, every machine state is possible.
        self._replays_all = counterfactual and relabeller.pays and not env.world.hides_state
        self._replays_seen = counterfactual and not self._replays_all
        self._features: Numbering[tuple[int, ...]] = Numbering()
        self._rows, self._numbered = Memo(self._rows_under), 0
        self._cursor, self._return = np.array([0, 0, 0, kernels.NO_EPISODE, 0, 0]), 0.0
        self._prepare(relabeller.table.initial)

    def _lay_out(self, tables: Tables, limit: int) -> kernels.WorldArrays:
        self._masks = np.union1d(tables.labels, tables.resting_labels)
        payments, observation_of = np.unique(tables.rewards), tables.observation_of
        columns = [
            observation_of[tables.choice_of // tables.n_actions],
            observation_of[tables.next_states],
            self._masks.searchsorted(tables.labels),
            payments.searchsorted(tables.rewards),
            tables.endings,
        ]
        kinds, kind_of = distinct_rows(np.column_stack(columns))
        before, after, labels, paid, self._world_endings = kinds.T.copy()
        cells = np.broadcast_to(
            self.relabeller.cells(self._observations, len(self._observations)), len(self._observations)
        )
        self._cells, self._world_rewards = (cells[before], cells[after]), payments[paid]
        return kernels.WorldArrays(
            *(tables.first, tables.cumulative, tables.next_states, observation_of),
            *(tables.start_states, tables.start_cumulative, tables.slip, limit),
            *(kind_of, labels, self._masks.searchsorted(tables.resting_labels)),
        )

    def _rows_under(self, suffix: tuple[int, ...]) -> list[int]:
        return [self.table.row((*obs, *suffix)) for obs in self._observations.tolist()]

    def _steps_from(self, state: int) -> tuple[Array, ...]:
        """A value of each of `BY_KIND`, for each kind of step."""
        table, labels = self.relabeller.table, self._world.labels_of_kind
        moves = table.step(np.full(len(self._masks), state), self._masks)[labels]
        targets, task_rewards, endings = table.targets[moves], self._world_rewards, self._world_endings
        step = (self._masks[labels], *self._cells, task_rewards, endings > 0)
        rewards, dones = self.relabeller.outcome(np.full(len(moves), state), moves, *step)
        if self.relabeller.pays:
            failed = table.terminal[targets] | (endings > 0)
            task_rewards, endings = table.rewards[moves], np.where(table.accepting[targets], SUCCESS, FAILURE * failed)
        return targets, rewards, dones, task_rewards, endings

    def _prepare(self, met: int) -> None:
        """Fill in the arrays for a machine state that the agent has just reached."""
        table = self.relabeller.table
        states = table.alternatives(met) if self._replays_all else [met]
        steps = list(map(self._steps_from, states))  # this numbers their targets, so it comes before growing
        arrays = self._machine._asdict()
        for name in ("ready", "feature_of", "rows", *BY_KIND):
            arrays[name] = with_room(arrays[name], len(table.states))
        arrays["ready"][states] = True
        for name, values in zip(BY_KIND, zip(*steps)):
            arrays[name][states] = values
        for state in range(self._numbered, len(table.states)):
            suffix = (int(table.features[state]), *table.counters[state].tolist()) if self._shown else ()
            arrays["rows"][state], arrays["feature_of"][state] = self._rows[suffix], self._features[suffix]
        if self._replays_all:
            arrays["alternatives"] = np.append(arrays["alternatives"], states)
        if self._replays_seen:
            arrays["witnesses"] = with_room(arrays["witnesses"], len(self._features), -1)
        self._machine, self._numbered = kernels.MachineArrays(**arrays), len(table.states)

    def run(self, steps: int, episodes: int, settings: tuple[float, float, float], rng: Array) -> tuple[int, Array]:
        """Learn for up to that many steps and episodes. Gives the steps taken, and a row for each finished episode."""
        cursor, log = self._cursor, np.zeros((min(episodes, LOG_ROWS), 4))
        cursor[kernels.STEPS], cursor[kernels.EPISODES], log[0, kernels.RETURN] = 0, 0, self._return
        while cursor[kernels.STEPS] < steps and cursor[kernels.EPISODES] < len(log):
            if cursor[kernels.ELAPSED] != kernels.NO_EPISODE and not self._machine.ready[cursor[kernels.MACHINE]]:
                self._prepare(int(cursor[kernels.MACHINE]))
            kernels.run_episodes(self._world, self._machine, self.table.values, settings, rng, cursor, steps, log)
        finished = cursor[kernels.EPISODES]
        self._return = log[finished, kernels.RETURN] if finished < len(log) else 0.0
        return int(cursor[kernels.STEPS]), log[:finished]
