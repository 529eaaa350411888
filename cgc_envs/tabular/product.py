"""The cross product of a world's tables with a machine that pays in its place."""

from dataclasses import replace

import numpy as np

from cgc_envs.errors import InputError
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.table import MachineTable
from cgc_envs.tabular.tables import FAILURE, SUCCESS, Tables

MAX_OUTCOMES = 5_000_000


class NoProductError(InputError):
    """The cross product cannot be tabulated."""


def cross_product(tables: Tables, machine: RewardMachine, counter_bound: int) -> Tables:
    """State `m * tables.n_states + s` has the machine in its state number m. Counters stop at the bound."""
    if machine.reward_functions:
        raise NoProductError("a machine that pays by a function cannot be tabulated")
    table = MachineTable(machine, tables.propositions)
    masks, mask_of = np.unique(tables.labels, return_inverse=True)
    starts = {
        shared: table.start(int(tables.resting_labels[tables.observation_of[state]])) * tables.n_states + state
        for shared, state in tables.starts.items()
    }
    kept, targets, rewards = list(range(len(table.states))), [], []
    places = {number: number for number in kept}
    for number in kept:
        if len(kept) * len(tables.labels) > MAX_OUTCOMES:
            raise NoProductError(f"the world and its machine have over {MAX_OUTCOMES:,} outcomes together")
        for mask in masks.tolist():
            move = table.moves[number][mask]
            target = table.number(machine.clip(table.states[move.target], counter_bound))
            if places.setdefault(target, len(kept)) == len(kept):
                kept.append(target)
            targets.append(places[target])
            rewards.append(move.reward)
    by_outcome = np.reshape(targets, (len(kept), -1))[:, mask_of]  # (machine states, outcomes)
    ending = np.where(table.accepting[kept], SUCCESS, FAILURE * table.terminal[kept])[by_outcome]
    copies = np.arange(len(kept))[:, None]
    suffixes = np.column_stack([table.features[kept], table.counters[kept]])
    n_observations, n_outcomes = len(tables.observations), len(tables.labels)
    return replace(
        tables,
        starts=starts,
        observation_of=(copies * n_observations + tables.observation_of).ravel().astype(np.int32),
        observations=np.hstack([np.tile(tables.observations, (len(kept), 1)), suffixes.repeat(n_observations, 0)]),
        resting_labels=np.tile(tables.resting_labels, len(kept)),
        first=np.append(copies * n_outcomes + tables.first[:-1], len(kept) * n_outcomes).astype(np.int32),
        cumulative=np.tile(tables.cumulative, len(kept)),
        next_states=(by_outcome * tables.n_states + tables.next_states).ravel().astype(np.int32),
        labels=np.tile(tables.labels, len(kept)),
        rewards=np.reshape(rewards, (len(kept), -1))[:, mask_of].ravel(),
        endings=np.maximum(ending, FAILURE * (tables.endings > 0)).ravel().astype(np.int8),
    )
