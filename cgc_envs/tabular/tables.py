"""Rules compiled into flat arrays, which every environment, the solver and the tabular learner read."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError, check_fraction
from cgc_envs.guidance.footprint import Footprint
from cgc_envs.guidance.positions import Positions
from cgc_envs.machines.propositions import Propositions
from cgc_envs.tabular.belonging import check_map
from cgc_envs.tabular.grid import Cell
from cgc_envs.tabular.rules import tabulate_moves, tabulate_observations
from cgc_envs.tabular.world import World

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

    def check_map(self, footprint: Footprint, positions: Positions) -> None:
        """Raise if a guide's data cannot have come from this world."""
        # Every copy of a world shares these arrays, and a batch of teams asks once for each copy.
        if not any(labels is self.labels for labels in footprint.fits):
            check_map(self, footprint, positions)
            footprint.fits[:] = [self.labels]

    def __deepcopy__(self, memo: object) -> "Tables":
        return self


FAILURE, SUCCESS = 1, 2


def draw_outcome(
    first: Any, cumulative: Any, n_actions: int, slip: float, state: int, action: int, uniform: float
) -> int:
    """Sample a step. Python runs this on memoryviews, and numba compiles it for NumPy's."""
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
    """The world's tables. The last few are kept for worlds that have a signature."""
    slip = check_fraction("slip", world.slip)
    signature = world.signature() if _defines(world, "signature") else None
    if signature is None:
        return replace(_compile(world), slip=slip)
    key = (type(world), signature)
    tables = _compiled.pop(key, None) or _compile(world)
    _compiled[key] = tables
    if len(_compiled) > _KEPT_WORLDS:
        del _compiled[next(iter(_compiled))]
    return replace(tables, slip=slip)


def _defines(world: World[Any], promise: str) -> bool:
    """A promise about the rules is not inherited, since a subclass may change them."""
    return promise in vars(type(world))


def _compile(world: World[Any]) -> Tables:
    propositions = Propositions(world.propositions)
    if len(propositions) > MAX_PROPOSITIONS:
        raise InputError(f"a world may have at most {MAX_PROPOSITIONS} propositions")
    initial = world.initial()
    if min(initial.values(), default=-1) < 0 or abs(sum(initial.values()) - 1) > 1e-9:
        raise InputError("the probabilities in `initial` must be non-negative and sum to 1")
    if world.start not in world.grid.rooms:
        raise InputError(f"the start {world.start} is not a cell of the grid")
    cells = list(world.grid.rooms)
    landmarks = set(world.landmarks() if _defines(world, "landmarks") else cells)
    moves = tabulate_moves(world, list(initial), landmarks)
    observations, observation_of = tabulate_observations(world, moves.shared, landmarks)

    mask = cache(propositions.mask)
    seen = list(map(tuple, observations.tolist()))
    # Labels depend on two observations alone, so each such pair is labelled once.
    before = np.repeat(observation_of.astype(np.int64), np.diff(moves.first[:: world.n_actions]))
    pair_of = before * len(seen) + observation_of[moves.next_states]
    pairs = np.unique(pair_of)
    labels = [mask(tuple(world.label(seen[pair // len(seen)], seen[pair % len(seen)]))) for pair in pairs.tolist()]
    start = cells.index(world.start)
    return Tables(
        cells=cells,
        shared=moves.shared,
        propositions=propositions,
        n_actions=world.n_actions,
        slip=0.0,
        starts={value: number * len(cells) + start for number, value in enumerate(initial)},
        start_chances=np.array(list(initial.values()), float),
        observation_of=observation_of,
        observations=observations,
        resting_labels=np.array([mask(tuple(world.label(None, after))) for after in seen], np.int64),
        first=moves.first,
        cumulative=moves.cumulative,
        next_states=moves.next_states,
        labels=np.array(labels, np.int64)[pairs.searchsorted(pair_of)],
        rewards=moves.rewards,
        endings=moves.ends * np.where(moves.rewards > 0, np.int8(SUCCESS), np.int8(FAILURE)),
    )
