"""The cross product of a world's tables with a machine that pays in its place."""

from dataclasses import dataclass, fields

import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine, State
from cgc_envs.machines.several import turn_labels
from cgc_envs.machines.table import MachineTable
from cgc_envs.machines.task import task_step
from cgc_envs.tabular.tables import FAILURE, SUCCESS, Tables

MAX_OUTCOMES = 5_000_000


class NoProductError(InputError):
    """The cross product cannot be tabulated."""


@dataclass(frozen=True, eq=False)
class Product(Tables):
    """State `m * world.n_states + s` has the world in its state s, and the machine in `machine_states[m]`."""

    world: Tables
    machine_states: list[State]


def cross_product(tables: Tables, machine: RewardMachine, counter_bound: int) -> Product:
    """The tables of a world whose task is a machine.

    :param tables: The world's.
    :param machine: The task.
    :param counter_bound: Counters stop at this value, and at minus it.
    """
    if machine.reward_functions:
        raise NoProductError("a machine that pays by a function cannot be tabulated")
    if turn_labels(machine):
        raise NoProductError("several tasks have no one solution: solve each on its own")
    table = MachineTable(machine, tables.propositions)
    starts = {
        shared: table.start(int(tables.resting_labels[tables.observation_of[state]])) * tables.n_states + state
        for shared, state in tables.starts.items()
    }
    masks, mask_of = np.unique(tables.labels, return_inverse=True)
    kept, moves, targets = _reach(table, masks.tolist(), counter_bound, len(tables.labels))
    step = task_step(table, moves[:, mask_of], tables.endings > 0, tables.endings == SUCCESS)  # (kept, outcomes)
    copies = np.arange(len(kept))[:, None]
    suffixes = np.column_stack([table.features[kept], table.counters[kept]])
    n_observations, n_outcomes = len(tables.observations), len(tables.labels)
    changed = {
        "starts": starts,
        "observation_of": (copies * n_observations + tables.observation_of).ravel().astype(np.int32),
        "observations": np.hstack([np.tile(tables.observations, (len(kept), 1)), suffixes.repeat(n_observations, 0)]),
        "resting_labels": np.tile(tables.resting_labels, len(kept)),
        "first": np.append(copies * n_outcomes + tables.first[:-1], len(kept) * n_outcomes).astype(np.int32),
        "cumulative": np.tile(tables.cumulative, len(kept)),
        "next_states": (targets[:, mask_of] * tables.n_states + tables.next_states).ravel().astype(np.int32),
        "labels": np.tile(tables.labels, len(kept)),
        "rewards": step.reward.ravel(),
        "endings": np.where(step.terminated, np.where(step.success, SUCCESS, FAILURE), 0).ravel().astype(np.int8),
    }
    unchanged = {field.name: getattr(tables, field.name) for field in fields(Tables)}
    return Product(**unchanged | changed, world=tables, machine_states=[table.states[number] for number in kept])


def _reach(
    table: MachineTable, masks: list[int], counter_bound: int, n_outcomes: int
) -> tuple[list[int], Array, Array]:
    """The numbers of the states within the bound; and by state and mask, the move and the index of its target."""
    kept, moves, targets = list(range(len(table.states))), [], []
    places = Numbering(zip(kept, kept))
    for number in kept:
        if len(kept) * n_outcomes > MAX_OUTCOMES:
            raise NoProductError(f"the world and its machine have over {MAX_OUTCOMES:,} outcomes together")
        for mask in masks:
            move = table.moves[number][mask]
            target = table.number(table.machine.clip(table.states[move.target], counter_bound))
            if places[target] == len(kept):
                kept.append(target)
            moves.append(move.number)
            targets.append(places[target])
    return kept, np.reshape(moves, (len(kept), -1)), np.reshape(targets, (len(kept), -1))
