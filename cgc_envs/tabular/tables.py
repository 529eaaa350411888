"""Rules compiled into flat arrays, which every environment, the solver and the tabular learner read."""

from array import array
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgc_envs.arrays import Array, Memo, Numbering, distinct_rows
from cgc_envs.errors import InputError, check_fraction
from cgc_envs.machines.propositions import Propositions
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.world import World

MAX_STATES = 8_000_000
MAX_PROPOSITIONS = 63
_KEPT_WORLDS = 4


@dataclass(frozen=True, eq=False)
class Tables:
    """State number `shared * len(cells) + cell` has the agent on that cell.

    The outcomes of (state, action) are rows `first[i]` to `first[i + 1]`, for `i = state * n_actions + action`.
    """

    cells: list[Cell]
    shared: list[Hashable]
    propositions: Propositions
    n_actions: int
    slip: float
    starts: dict[Hashable, int]
    """The initial state for each initial shared state."""
    start_chances: Array
    # By state:
    observation_of: Array
    # By distinct observation:
    observations: Array
    resting_labels: Array
    # By outcome:
    first: Array
    cumulative: Array
    next_states: Array
    labels: Array
    rewards: Array
    endings: Array
    """0 if the episode goes on, 1 for a failure, 2 for a success."""

    @property
    def n_states(self) -> int:
        return len(self.observation_of)

    @property
    def start_states(self) -> Array:
        return np.array(list(self.starts.values()))

    @property
    def start_cumulative(self) -> Array:
        total = np.cumsum(self.start_chances)
        return np.asarray(total / total[-1])

    @property
    def choice_of(self) -> Array:
        """Each outcome's `state * n_actions + action`."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @property
    def chances(self) -> Array:
        earlier = np.concatenate([[0.0], self.cumulative[:-1]])
        earlier[self.first[self.first < len(earlier)]] = 0
        return np.asarray(self.cumulative - earlier)

    @property
    def slip_matrix(self) -> Array:
        """The probability of each action happening (column) when one is chosen (row)."""
        chosen = np.eye(self.n_actions)
        return chosen * (1 - self.slip) + (1 - chosen) * self.slip / max(self.n_actions - 1, 1)

    def locate(self, state: int) -> tuple[Cell, Hashable]:
        shared, cell = divmod(state, len(self.cells))
        return self.cells[cell], self.shared[shared % len(self.shared)]

    def __deepcopy__(self, memo: object) -> "Tables":
        return self


FAILURE, SUCCESS = 1, 2


def draw_outcome(
    first: Any, cumulative: Any, n_actions: int, slip: float, state: int, action: int, uniform: float
) -> int:
    """Sample a step. Python runs this on `array`s, and numba compiles it for NumPy's."""
    if uniform < slip:
        uniform = uniform / slip * (n_actions - 1)
        turn = int(uniform)
        action = (action + 1 + turn) % n_actions
        uniform -= turn
    elif slip:
        uniform = (uniform - slip) / (1.0 - slip)
    outcome: int = first[state * n_actions + action]
    while cumulative[outcome] < uniform:
        outcome += 1
    return outcome


_compiled: dict[Hashable, Tables] = {}


def compile_world(world: World[Any]) -> Tables:
    slip = check_fraction("slip", world.slip)
    if (signature := world.signature()) is None:
        return replace(_compile(world), slip=slip)
    key = (type(world), signature)
    tables = _compiled.pop(key, None) or _compile(world)
    _compiled[key] = tables
    if len(_compiled) > _KEPT_WORLDS:
        del _compiled[next(iter(_compiled))]
    return replace(tables, slip=slip)


def _compile(world: World[Any]) -> Tables:
    propositions = Propositions(world.propositions)
    if len(propositions) > MAX_PROPOSITIONS:
        raise InputError(f"a world may have at most {MAX_PROPOSITIONS} propositions")
    cells = list(world.grid.rooms)
    initial = world.initial()
    if min(initial.values(), default=-1) < 0 or abs(sum(initial.values()) - 1) > 1e-9:
        raise InputError("the probabilities in `initial` must be non-negative and sum to 1")
    if world.start not in world.grid.rooms:
        raise InputError(f"the start {world.start} is not a cell of the grid")
    shared, first, cumulative, next_states, rewards, ends = _run_rules(world, cells, list(initial))

    seen: Numbering[tuple[int, ...]] = Numbering()
    observe = world.observe
    observation_of = np.array([seen[observe(cell, value)] for value in shared for cell in cells], np.int32)
    distinct = list(seen)
    for observation in distinct:
        sizes = world.observation_sizes
        if len(observation) != len(sizes) or min(observation) < 0 or any(map(int.__le__, sizes, observation)):
            raise InputError(f"the observation {observation} does not fit the sizes {list(sizes)}")

    masks = Memo[tuple[str, ...], int](propositions.mask)
    sources = np.repeat(np.arange(len(first) - 1, dtype=np.int32) // world.n_actions, np.diff(first))
    pairs, pair_of = distinct_rows(np.column_stack([observation_of[sources], observation_of[next_states]]))
    labels = [masks[tuple(world.label(distinct[before], distinct[after]))] for before, after in pairs.tolist()]
    start = cells.index(world.start)
    return Tables(
        cells=cells,
        shared=shared,
        propositions=propositions,
        n_actions=world.n_actions,
        slip=0.0,
        starts={value: number * len(cells) + start for number, value in enumerate(initial)},
        start_chances=np.array(list(initial.values()), float),
        observation_of=observation_of,
        observations=np.array(distinct, np.int64),
        resting_labels=np.array([masks[tuple(world.label(None, after))] for after in distinct], np.int64),
        first=first,
        cumulative=cumulative,
        next_states=next_states,
        labels=np.array(labels, np.int64)[pair_of],
        rewards=rewards,
        endings=(ends * np.where(rewards > 0, SUCCESS, FAILURE)).astype(np.int8),
    )


def _run_rules(
    world: World[Any], cells: list[Cell], initial: list[Hashable]
) -> tuple[list[Hashable], Array, Array, Array, Array, Array]:
    """Try every cell with every shared state, since a teammate can stand where a lone agent cannot."""
    # A shared state in which the episode is over is numbered apart, and has no moves.
    queue = [(value, False) for value in initial]
    offsets = {key: number * len(cells) for number, key in enumerate(queue)}
    cell_numbers = {cell: number for number, cell in enumerate(cells)}
    first, next_states, ends = array("i", [0]), array("i"), array("b")
    cumulative, rewards = array("d"), array("d")
    move, actions = world.move, range(world.n_actions)
    for number, (shared, over) in enumerate(queue):
        if len(queue) * len(cells) > MAX_STATES:
            raise InputError(f"the world has more than {MAX_STATES:,} states, the limit for compiling")
        if over:
            first.extend([len(ends)] * (len(cells) * world.n_actions))
            continue
        own_offset = number * len(cells)
        for cell in cells:
            for action in actions:
                total = 0.0
                for chance, next_cell, next_shared, reward, done in move(cell, shared, action):
                    if chance <= 0:
                        continue
                    offset = own_offset
                    if done or next_shared is not shared:
                        offset = offsets.setdefault((next_shared, done), len(queue) * len(cells))
                        if len(offsets) > len(queue):
                            queue.append((next_shared, done))
                    total += chance
                    cumulative.append(total)
                    next_states.append(offset + cell_numbers[next_cell])
                    rewards.append(reward)
                    ends.append(done)
                if total != 1.0:
                    if abs(total - 1) > 1e-9:
                        raise InputError(f"the outcomes of move({cell}, {shared}, {action}) sum to {total}, not 1")
                    cumulative[-1] = 1.0
                first.append(len(ends))
    values = [shared for shared, _ in queue]
    return values, np.array(first), np.array(cumulative), np.array(next_states), np.array(rewards), np.array(ends)
