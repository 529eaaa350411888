"""Lays one of our worlds and its wrappers out as arrays, for the compiled Q-learning loop."""

from typing import Any, Self

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array, Numbering, distinct_rows, with_room
from cgc_envs.envs.single import WorldEnv
from cgc_envs.envs.streams import INCREMENT, Stream
from cgc_envs.envs.task import WorldTask
from cgc_envs.guidance.follower import MachineFollower
from cgc_envs.lookup import find_attribute, layers
from cgc_envs.machines.definition import Definition
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.tables import SUCCESS, Tables
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation, RewardMachineTask
from cgc_envs.wrappers.relabelling import Relabeller, Replayed, WorldStep
from cgc_envs.wrappers.turns import TakeTurns
from cgc_sb3.agents import tabular_kernels as kernels
from cgc_sb3.agents.q_table import QTable

MAX_PAIRS = 10_000_000
LOG_ROWS = 8192
MACHINE_WRAPPERS = (RewardMachineObservation, RewardMachineTask, WorldTask)
# Indices are unsigned, which spares numba a test for negative ones at each look-up.
_DTYPES = {"next_states": np.uint32, "rewards": float, "terminated": bool, "task_rewards": float, "success": bool}


class CompiledLoop:
    """Gives the very table and log that `PlainLoop` does, without calling the environment.

    :param env: One of our worlds, under wrappers that `relabeller` and `step_limit` stand for.
    :param table: What is learned.
    :param relabeller: Gives the machine's part of each step, real or not.
    :param counterfactual: Whether to replay each step from the other possible states.
    :param step_limit: The time limit, or 0 for none.
    """

    @classmethod
    def for_env(cls, env: Any, table: QTable, counterfactual: bool) -> Self | None:
        """None unless `env` is one of our worlds under nothing but time limits, a machine and its shaping."""
        limits = [layer._max_episode_steps for layer in layers(env) if type(layer) is gym.wrappers.TimeLimit]
        *wrappers, world = [layer for layer in layers(env) if type(layer) is not gym.wrappers.TimeLimit]
        shaping = wrappers.pop(0).shaping if wrappers and type(wrappers[0]) is GuidedShaping else None
        shown = wrappers.pop(0) if wrappers and type(wrappers[0]) in MACHINE_WRAPPERS else None
        if shown and [type(layer) for layer in wrappers] == [TakeTurns] and not find_attribute(env, "hides_state"):
            wrappers.clear()
        if type(world) is not WorldEnv or wrappers or world.render_mode == "human":
            return None
        machine = shown.machine if shown else RewardMachine(Definition("only"))
        if machine.reward_functions or len(machine.states) * len(world.tables.observations) > MAX_PAIRS:
            return None
        if shaping and not (isinstance(shaping.follower, MachineFollower) and shaping.guide.follows(machine)):
            return None
        relabeller = Relabeller.for_env(env) if shown else Relabeller(machine, world.propositions, False, True)
        return cls(env, table, relabeller, counterfactual, min(limits, default=0))

    def __init__(self, env: Any, table: QTable, relabeller: Relabeller, counterfactual: bool, step_limit: int) -> None:
        self.env, self.table, self.relabeller, self.counterfactual = env, table, relabeller, counterfactual
        tables = env.unwrapped.tables
        self._observations = [tuple(obs) for obs in tables.observations.tolist()]
        self._shows_machine = env.observation_space.shape[0] > tables.observations.shape[1]
        self._masks = np.union1d(tables.labels, tables.resting_labels)
        self._world, self._kinds = self._lay_out(tables, step_limit)
        masks = self._masks.tolist()
        pairs = [[relabeller.pair(before, after) for after in masks] for before in masks] if counterfactual else [[0]]
        self._turns = next((layer for layer in layers(env) if type(layer) is TakeTurns), None)
        turn_bits = self._turns.rota.bits if self._turns else [0]
        self._judged = np.arange(tables.n_actions if relabeller.shaping and relabeller.shaping.reads_actions else 1)
        by_kind = {name: np.zeros((0, len(self._kinds.labels)), dtype) for name, dtype in _DTYPES.items()}
        by_kind["rewards"] = np.zeros((0, len(self._kinds.labels), len(self._judged)))
        self._machine = kernels.MachineArrays(
            starts=np.array([[relabeller.table.start(mask | bit) for mask in masks] for bit in turn_bits]),
            pair_of=np.array(pairs),
            slot_of=np.full(len(relabeller.table.states), kernels.NOT_READY),
            suffix_of=np.zeros(0, np.uint32),
            **by_kind,
            rows=np.zeros((0, len(self._observations)), np.int32),
        )
        self._suffixes: Numbering[tuple[int, ...]] = Numbering()
        self._numbered_states = 0
        self._cursor, self._return = np.zeros(kernels.ROWS + 1, np.int64), 0.0

    def _lay_out(self, tables: Tables, step_limit: int) -> tuple[kernels.WorldArrays, WorldStep]:
        """The world's arrays, and what happens in each kind of step."""
        payments, observation_of, shaping = np.unique(tables.rewards), tables.observation_of, self.relabeller.shaping
        cells = np.zeros(len(tables.observations), np.int64)
        if shaping is not None:
            cells = shaping.guide.positions.locate_batch(tables.observations, {}, len(cells))
        columns = [
            cells[observation_of[tables.choice_of // tables.n_actions]],
            cells[observation_of[tables.next_states]],
            self._masks.searchsorted(tables.labels),
            payments.searchsorted(tables.rewards),
            tables.endings,
        ]
        kinds, kind_of = distinct_rows(np.column_stack(columns))
        before, after, labels, paid, endings = kinds.T.copy()
        world = kernels.WorldArrays(
            *(tables.first, tables.cumulative, tables.next_states, observation_of.astype(np.uint32)),
            *(tables.start_states, tables.start_cumulative, tables.slip, step_limit),
            *(kind_of.astype(np.uint32), labels, (endings > 0) & self.relabeller.hides_state),
            self._masks.searchsorted(tables.resting_labels),
        )
        return world, WorldStep(
            labels=self._masks[labels],
            previous_cell=before,
            cell=after,
            world_reward=payments[paid],
            world_ended=endings > 0,
            world_success=endings == SUCCESS,
        )

    def _replay_from(self, state: int) -> Replayed:
        moves = self.relabeller.table.step(np.full(len(self._masks), state), self._masks)[self._world.labels_of_kind]
        steps = self._kinds._replace(action=self._judged[:, None])  # so the rewards are (actions, kinds)
        replayed = self.relabeller.replay(np.full(len(moves), state), steps, moves)
        return replayed._replace(rewards=np.broadcast_to(replayed.rewards, (len(self._judged), len(moves))).T)

    def _prepare(self, reached: int) -> None:
        """Fill in the arrays for a state that the agent has just reached, and for those that it makes possible."""
        relabeller, table = self.relabeller, self.relabeller.table
        states = relabeller.met_with(reached) if self.counterfactual else [reached]
        replayed = list(map(self._replay_from, states))  # this numbers their next states, so it comes before growing
        arrays = self._machine._asdict()
        for name in ("suffix_of", *_DTYPES):
            arrays[name] = with_room(arrays[name], len(table.states))
        arrays["slot_of"] = with_room(arrays["slot_of"], len(table.states), kernels.NOT_READY)
        arrays["slot_of"][states] = list(map(relabeller.slot, states)) if self.counterfactual else 0
        for name, values in zip(Replayed._fields, zip(*replayed)):
            arrays[name][states] = values
        for state in range(self._numbered_states, len(table.states)):
            suffix = (int(table.features[state]), *table.counters[state].tolist()) if self._shows_machine else ()
            if suffix not in self._suffixes:
                arrays["rows"] = with_room(arrays["rows"], len(self._suffixes) + 1, kernels.NO_ROW)
                arrays["rows"][self._suffixes[suffix]] = self._rows_under(suffix)
            arrays["suffix_of"][state] = self._suffixes[suffix]
        self._machine, self._numbered_states = kernels.MachineArrays(**arrays), len(table.states)

    def _rows_under(self, suffix: tuple[int, ...]) -> list[int]:
        return [self.table.rows.get(obs + suffix, kernels.NO_ROW) for obs in self._observations]

    def begin(self, seed: int | None) -> None:
        """Start a new episode, and drop any that is under way."""
        self.env.reset(seed=seed)
        world = self.env.unwrapped
        world.stream = Stream((world.stream.counter - int(INCREMENT)) % 2**64)  # the loop draws that start again
        self._cursor[kernels.ELAPSED], self._return = kernels.NO_EPISODE, 0.0
        self._cursor[kernels.TURN] = self._turns.turn - 1 if self._turns else 0

    def run(self, steps: int, episodes: int, settings: kernels.Settings, rng: Array) -> tuple[int, Array]:
        """Learn for up to that many steps and episodes. Gives the steps taken, and a row for each finished episode."""
        table, cursor, world = self.table, self._cursor, self.env.unwrapped
        if cursor[kernels.ROWS] != len(table.rows):  # someone else has added rows
            for suffix, number in self._suffixes.items():
                self._machine.rows[number] = self._rows_under(suffix)
        log = np.zeros((min(episodes, steps, LOG_ROWS), kernels.LOG_COLUMNS))
        cursor[kernels.STEPS], cursor[kernels.EPISODES], cursor[kernels.ROWS] = 0, 0, len(table.rows)
        log[0, kernels.RETURN], world_rng = self._return, np.array([world.stream.counter], np.uint64)
        try:
            while cursor[kernels.STEPS] < steps and cursor[kernels.EPISODES] < len(log):
                current, under_way = int(cursor[kernels.MACHINE]), cursor[kernels.ELAPSED] != kernels.NO_EPISODE
                if under_way and self._machine.slot_of[current] == kernels.NOT_READY:
                    self._prepare(current)
                table.values = with_room(table.values, len(table.rows) + self._machine.rows.size, table.initial)
                possible = self.relabeller.possible_states
                kernels.run_episodes(
                    self._world, self._machine, possible, table.values, settings, rng, world_rng, cursor, steps, log
                )
        finally:  # Ctrl-C must not lose what was learned
            world.stream = Stream(world_rng[0])
            if self._turns:
                self._turns.turn = int(cursor[kernels.TURN])
            self._name_new_rows()
        finished = cursor[kernels.EPISODES]
        self._return = log[finished, kernels.RETURN] if finished < len(log) else 0.0
        return int(cursor[kernels.STEPS]), log[:finished]

    def _name_new_rows(self) -> None:
        rows, suffixes = self._machine.rows, list(self._suffixes)
        new = np.argwhere(rows >= len(self.table.rows))
        for suffix, obs in new[rows[tuple(new.T)].argsort()].tolist():
            self.table.rows[self._observations[obs] + suffixes[suffix]] = len(self.table.rows)
