"""A fast form of the vector `RewardMachineTask` for our own worlds."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.vector import WorldVectorEnv
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.product import Product, cross_product
from cgc_envs.tabular.tables import Tables, compile_world
from cgc_envs.tabular.world import World
from cgc_envs.wrappers import info as keys
from cgc_envs.wrappers.encoding import Encoding, categorical_space
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.machine_reader import MachineReader


class WorldVectorTask(WorldVectorEnv):
    """Steps the tables of a world's cross product with its task. Raises `NoProductError` if there are none.

    :param world: The rules.
    :param machine: The task.
    :param settings: As for `WorldVectorEnv`.
    """

    machine_pays = True
    tables: Product

    def __init__(self, world: World[Any], machine: RewardMachine, *settings: Any) -> None:
        self.machine = machine
        super().__init__(world, *settings)
        tables = self.tables
        reader = MachineReader(self, machine, pays=True, observation_size=tables.observations.shape[1])
        self._reader, self._labels = reader, np.zeros(self.num_envs, np.int64)
        names = [machine.states.index(machine.split(state)[0]) for state in tables.machine_states]
        self._machine_states = np.repeat(names, tables.world.n_states)
        masks, mask_of = np.unique(tables.world.labels, return_inverse=True)
        own_labels = machine.propositions.array([reader.own_labels[mask] for mask in masks.tolist()])[mask_of]
        by_outcome = {
            keys.PREVIOUS_MACHINE_STATE: self._machine_states[tables.choice_of // tables.n_actions],
            keys.MACHINE_LABELS: np.tile(own_labels, len(tables.machine_states)),
            keys.WORLD_ENDED: np.tile(tables.world.endings > 0, len(tables.machine_states)),
        }
        for key, value in reader.constants.items():
            by_outcome[key] = np.full(len(tables.labels), value)
        # The outcome -1, of a row that was reset, reads the blank at the end.
        self._by_outcome = [(key, "_" + key, np.pad(column, (0, 1))) for key, column in by_outcome.items()]

    def _compile(self, world: World[Any], step_limit: int) -> tuple[Tables, gym.Space[Any]]:
        definition = self.machine.definition
        # No counter can pass this bound within an episode, so it changes nothing.
        largest_change = max((abs(by) for edge in definition.edges for by in edge.changes.values()), default=0)
        largest_start = max(map(abs, definition.counters.values()), default=0)
        bound = largest_start + largest_change * (step_limit + 1 if step_limit else 2**40)
        encoding = Encoding.for_machine(categorical_space(world.observation_sizes), self.machine)
        return cross_product(compile_world(world), self.machine, bound), encoding.space

    def _reset_info(self, mask: Array, labels: Array) -> Info:
        self._labels[mask] = labels[mask]
        entries = {keys.MACHINE_STATE: self._machine_states[self._states], "_machine_state": mask}
        return super()._reset_info(mask, labels) | entries

    def _step_info(self, stepped: Array, labels: Array, success: Array, outcomes: Array) -> Info:
        info = super()._step_info(stepped, labels, success, outcomes)
        info[keys.MACHINE_STATE], info["_machine_state"] = self._machine_states[self._states], self._everywhere
        info[keys.PREVIOUS_LABELS], info["_previous_labels"] = np.where(stepped, self._labels, 0), stepped
        for key, mask_key, column in self._by_outcome:
            info[key], info[mask_key] = column[outcomes], stepped
        self._labels = labels.copy()
        return info

    def _show(self, mask: Array, labels: Array) -> None:
        super()._show(mask, labels)
        for row in np.flatnonzero(mask[: len(self.boards)]):
            state = self.tables.machine_states[self._states[row] // self.tables.world.n_states]
            self.boards[row].post_caption(self._reader.caption(self._reader.table.number(state)))
