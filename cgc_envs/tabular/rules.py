"""Running a world's rules on every state. They are asked only about landmarks; bare floor is filled in."""

import itertools
from array import array
from collections.abc import Container, Hashable
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array, Numbering
from cgc_envs.errors import InputError
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import Observation, World

MAX_STATES = 8_000_000


class Moves(NamedTuple):
    """The shared states, and the outcomes of every action in every state, as in `Tables`."""

    shared: list[Hashable]
    first: Array
    cumulative: Array
    next_states: Array
    rewards: Array
    ends: Array


def tabulate_moves(world: World[Any], initial: list[Hashable], landmarks: Container[Cell]) -> Moves:
    """Try every cell with every shared state, since a teammate can stand where a lone agent cannot."""
    cell_numbers = {cell: number for number, cell in enumerate(world.grid.rooms)}
    choices = [(cell, action) for cell in cell_numbers for action in range(world.n_actions)]
    # An action beyond the four moves has no neighbour to go by, so the rules are always asked about it.
    targets = [world.grid.neighbours[cell][action] if action in range(4) else None for cell, action in choices]
    is_ruled = np.array([target is None or target in landmarks for target in targets])
    ruled, is_over = _run_moves(world, initial, list(itertools.compress(choices, is_ruled)), cell_numbers)

    counts = np.ones((len(ruled.shared), len(choices)), np.int32)  # of outcomes
    counts[is_over] = 0
    counts[np.ix_(~is_over, is_ruled)] = np.diff(ruled.first).reshape((~is_over).sum(), -1)
    from_rules = np.repeat(np.tile(is_ruled, len(counts)), counts.ravel())

    def merged(floor_values: Any, ruled_values: Array) -> Array:
        values = np.repeat(np.broadcast_to(floor_values, counts.shape).astype(ruled_values.dtype), counts.ravel())
        values[from_rules] = ruled_values
        return values

    offsets = np.arange(len(counts))[:, None] * len(cell_numbers)
    neighbours = np.array([cell_numbers[target] if target else 0 for target in targets])
    return Moves(
        ruled.shared,
        np.insert(counts.cumsum(dtype=np.int32), 0, 0),
        merged(1.0, ruled.cumulative),
        merged(offsets + neighbours, ruled.next_states),
        merged(0.0, ruled.rewards),
        merged(False, ruled.ends),
    )


def _run_moves(
    world: World[Any], initial: list[Hashable], choices: list[tuple[Cell, int]], cell_numbers: dict[Cell, int]
) -> tuple[Moves, Array]:
    """The outcomes of these choices alone, and whether the episode is over in each shared state."""
    # A shared state in which the episode is over is numbered apart, and has no moves.
    queue = [(value, False) for value in initial]
    numbers = {key: number for number, key in enumerate(queue)}
    first, next_states, ends = array("i", [0]), array("i"), array("b")
    cumulative, rewards = array("d"), array("d")
    for number, (shared, over) in enumerate(queue):
        if len(queue) * len(cell_numbers) > MAX_STATES:
            raise InputError(f"the world has more than {MAX_STATES:,} states, the limit for compiling")
        for cell, action in () if over else choices:
            total = 0.0
            for chance, next_cell, next_shared, reward, done in world.move(cell, shared, action):
                if chance <= 0:
                    continue
                next_number = number
                if done or next_shared is not shared:
                    next_number = numbers.setdefault((next_shared, done), len(queue))
                    if next_number == len(queue):
                        queue.append((next_shared, done))
                total += chance
                cumulative.append(total)
                next_states.append(next_number * len(cell_numbers) + cell_numbers[next_cell])
                rewards.append(reward)
                ends.append(done)
            if abs(total - 1) > 1e-9:
                raise InputError(f"the outcomes of move({cell}, {shared}, {action}) sum to {total}, not 1")
            cumulative[-1] = 1.0
            first.append(len(ends))
    columns = map(np.array, (first, cumulative, next_states, rewards, ends))
    return Moves([shared for shared, _ in queue], *columns), np.array([over for _, over in queue], bool)


def tabulate_observations(world: World[Any], shared: list[Hashable], landmarks: Container[Cell]) -> tuple[Array, Array]:
    """The distinct observations, and each state's number among them."""
    # The first bare cell of a room stands in for the others, whose observations differ only in the position.
    first_bare: dict[str, Cell] = {}
    rooms = world.grid.rooms
    stand_ins = [cell if cell in landmarks else first_bare.setdefault(room, cell) for cell, room in rooms.items()]
    asked: Numbering[Cell] = Numbering()
    stand_in_of = [asked[cell] for cell in stand_ins]
    seen: Numbering[Observation] = Numbering()
    answers = np.array([[seen[world.observe(cell, value)] for cell in asked] for value in shared])
    sizes = world.observation_sizes
    for observation in seen:
        if len(observation) != len(sizes) or not all(entry in range(size) for entry, size in zip(observation, sizes)):
            raise InputError(f"the observation {observation} does not fit the sizes {list(sizes)}")

    cells = np.array(list(rooms))
    is_stood_for = (cells != stand_ins).any(axis=1)
    codes = answers[:, stand_in_of] * len(cells) + np.where(is_stood_for, np.arange(len(cells)), 0)
    distinct, observation_of = np.unique(codes, return_inverse=True)
    answer, cell = np.divmod(distinct, len(cells))
    observations = np.array(list(seen), np.int64)[answer]
    moved = is_stood_for[cell]
    observations[moved, :2] = cells[cell[moved], : len(sizes)]
    return observations, observation_of.ravel().astype(np.int32)
