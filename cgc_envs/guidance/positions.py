"""Where the agent is: from `info["position"]` if there is one, and otherwise from the observation."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.lookup import find_attribute, layers, own_attribute

MAX_CELLS = 200_000
MAX_CONTINUOUS_ENTRIES = 3
"""A longer vector of floats is a state and not a position: it has too many bins to map."""
BINS_WANTED = 300
POSITION = "position"
"""The key of `info`."""
INNER_KEY = "observation"
"""Where a machine wrapper puts an observation that it cannot append to."""
CHANGED = (
    "put wrappers that change the observation outside GuidedShaping and SubgoalObservation, or give Labels a `position`"
)
Info = dict[str, Any]


class Positions:
    """Numbers the cells that the data showed. Any other position gets the number after the last.

    :param cells: (cells, entries): each cell's position, divided by `cell_size` and rounded down.
    :param key: The key of a Dict observation that holds the position.
    :param columns: The position's entries in the observation. Our wrappers only append, so they stay put.
    :param cell_size: The width of a cell, or a width for each entry.
    :param is_whole: Whether positions are whole numbers.
    :param in_info: Whether `info["position"]` comes before the observation.
    """

    def __init__(
        self,
        cells: Array,
        key: str = "",
        columns: Sequence[int] = (),
        cell_size: float | Sequence[float] = 1.0,
        is_whole: bool = False,
        in_info: bool = False,
    ) -> None:
        self.cells, self.key, self.columns, self.is_whole, self.in_info = cells, key, list(columns), is_whole, in_info
        self.cell_size: list[float] = np.broadcast_to(cell_size, cells.shape[1]).tolist()
        self._numbers = {tuple(cell): number for number, cell in enumerate(cells.tolist())}
        self._pick = itemgetter(*columns or [0])
        self._located = Memo(self._number)

    @property
    def is_binned(self) -> bool:
        """Whether a cell holds many positions."""
        return len(self.cells) > 0 and (not self.is_whole or max(self.cell_size) > 1)

    def check_env(self, env: Any) -> None:
        """Raise if the environment's observations have clearly changed form since the data was logged."""
        if self.in_info or not self.columns:
            return
        space = observation_space_of(env)
        part = space.spaces.get(self.key or INNER_KEY) if isinstance(space, spaces.Dict) else space
        if isinstance(part, spaces.Box):
            tops = self.cells.max(axis=0) * self.cell_size
            fits = max(self.columns) < part.high.size and (part.high.ravel()[self.columns] >= tops).all()
            part = part if fits and not (self.is_whole and len(part.shape) > 1) else None
        if part is None or (part.shape is not None and max(self.columns) >= math.prod(part.shape)):
            raise InputError(f"the guide cannot find its positions in {space}: {CHANGED}")

    def reads_world_of(self, env: Any) -> bool:
        """Whether positions are entries of the observations of one of our worlds, just as it gives them."""
        world, space = find_attribute(env, "world"), observation_space_of(env)
        if self.key or self.is_binned or not self.columns or not hasattr(world, "observation_sizes"):
            return False
        sizes = space.high + 1 if isinstance(space, spaces.Box) else getattr(space, "nvec", ())
        own = list(world.observation_sizes)
        return np.ravel(sizes)[: len(own)].tolist() == own and max(self.columns) < len(own)

    def _number(self, values: Any) -> int:
        values = values if isinstance(values, tuple) else (values,)
        if len(values) != len(self.cell_size):
            raise InputError(f"the guide's positions have {len(self.cell_size)} entries, unlike {values}")
        if self.is_whole and any(value % 1 for value in values):
            raise InputError(f"the guide's positions are whole numbers, not {values}: {CHANGED}")
        cell = tuple(math.floor(value / size) for value, size in zip(values, self.cell_size))
        return self._numbers.get(cell, len(self.cells))

    def locate(self, obs: Any, info: Info) -> int:
        """The cell of one step or reset."""
        if self.in_info and POSITION in info:
            position = info[POSITION]
            return self._located[position if type(position) is tuple else tuple(np.ravel(position).tolist())]
        if not self.columns:
            return self._without_position()
        if type(obs) is not np.ndarray or obs.ndim != 1:
            obs = np.ravel(obs[self.key or INNER_KEY] if isinstance(obs, dict) else obs)
        return self._located[self._pick(obs.tolist())]

    def locate_batch(self, obs: Any, info: Info, size: int) -> Array:
        """The cells of a batch of observations, with its vector info."""
        if self.in_info and POSITION in info:
            return np.array([self.locate(None, {POSITION: position}) for position in info[POSITION]], np.int64)
        if not self.columns:
            return np.full(size, self._without_position())
        rows = as_rows(obs[self.key or INNER_KEY] if isinstance(obs, dict) else obs, size).tolist()
        return np.fromiter(map(self._located.__getitem__, map(self._pick, rows)), np.int64, size)

    def _without_position(self) -> int:
        if self.in_info:
            raise InputError("the guide's data had info['position'], but this step has none: give Labels a `position`")
        return 0


NO_POSITIONS = Positions(np.zeros((0, 0), np.int64))
"""For data without positions: every step is on cell 0."""


def as_rows(batch: Any, size: int) -> Array:
    """A batch of numbers, arrays or tuples of numbers, as a matrix."""
    return np.column_stack(batch) if isinstance(batch, tuple) else np.asarray(batch).reshape(size, -1)


def observation_space_of(env: Any) -> spaces.Space[Any]:
    """One agent's space, in a single, vector or parallel environment."""
    if callable(env.observation_space):
        return env.observation_space(env.possible_agents[0])  # type: ignore[no-any-return]
    return getattr(env, "single_observation_space", env.observation_space)  # type: ignore[no-any-return]


def default_position(env: Any) -> tuple[int, ...] | None:
    """The entries of an observation that stand for the position where nobody names one.

    They are all but those that our wrappers appended, if they are whole numbers or a few floats.
    """
    space = observation_space_of(env)
    for layer in layers(env):
        if own_attribute(layer, "machine") is None and own_attribute(layer, "follower") is None:
            continue
        if not hasattr(layer, "env"):  # one of our worlds, with its task built in
            return tuple(range(len(layer.world.observation_sizes)))
        space = observation_space_of(layer.env)
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        return tuple(range(len(space)))
    if space.shape is None or space.dtype is None or len(space.shape) > 1:
        return None
    size = math.prod(space.shape)
    return tuple(range(size)) if space.dtype.kind != "f" or size <= MAX_CONTINUOUS_ENTRIES else None


def position_reader(
    env: Any, columns: Sequence[int] | str | None = None
) -> Callable[[Any, Info], tuple[float, ...] | None]:
    """`read(obs, info)` for a single environment, which gives the position, or None if there is none.

    :param env: Without `info["position"]`, its problem names the position, or else `default_position` does.
    :param columns: The entries of the observation, or its key, in place of those.
    """
    if columns is None:
        columns = getattr(find_attribute(env, "problem"), "position", None) or default_position(env)

    def read(obs: Any, info: Info) -> tuple[float, ...] | None:
        if POSITION in info:
            position = info[POSITION]
            return position if type(position) is tuple else tuple(np.ravel(position).tolist())
        if columns is None:
            return None
        if isinstance(columns, str):
            return tuple(np.ravel(obs[columns]).tolist())
        values = np.ravel(obs[INNER_KEY] if isinstance(obs, dict) else obs).tolist()
        return tuple([values[column] for column in columns])

    return read


def cell_size_for(positions: Array, starts: Array) -> Array:
    """The width of a cell along each entry of some logged positions: 1 for whole numbers, else about a long step.

    :param positions: (rows, entries).
    :param starts: Each episode's first row, and then the number of rows.
    """
    is_whole = (positions % 1 == 0).all(axis=0)
    strides = np.delete(np.abs(np.diff(positions, axis=0)), starts[1:-1] - 1, axis=0)
    stride = np.quantile(strides, 0.9, axis=0) if len(strides) else 0.0
    finest = np.ptp(positions, axis=0) / BINS_WANTED ** (1 / max(1, (~is_whole).sum()))
    return np.where(is_whole, 1.0, np.maximum(np.maximum(stride, finest), 1e-9))


def find_positions(problem: Problem, data: Episodes, default: Sequence[int] | None) -> tuple[Positions, Array | None]:
    """The positions in the data, and each row's cell; `NO_POSITIONS` and None if it has none.

    :param default: The entries of an observation to use if the problem names none. None takes a discrete one whole.
    """
    named = problem.position
    key, columns = named if isinstance(named, str) else "", _entries(named) or list(default or ())
    if (values := data.positions) is not None:
        # A log's position column may have come from observations, so those stand in for a missing info.
        columns = (columns or list(range(values.shape[1]))) if data.lines is not None else []
    elif (values := _observed(data, named, key, columns)) is None:
        return NO_POSITIONS, None
    else:
        columns = columns if columns and not key else list(range(values.shape[1]))
    if not np.isfinite(values).all():
        raise InputError(f"{data.where(int(np.isfinite(values).all(axis=1).argmin()))}a position must be a number")
    sizes = cell_size_for(values, data.starts) if values.dtype.kind == "f" else np.ones(values.shape[1])
    is_whole = values.dtype.kind != "f" or not (values % 1).any()
    if problem.cell_size is not None:
        sizes[:] = problem.cell_size
    cells, cell_of = distinct_rows(values if (sizes == 1).all() and values.dtype.kind != "f" else _bin(values, sizes))
    if len(cells) > MAX_CELLS:
        raise InputError(f"the data has over {MAX_CELLS:,} positions: name a smaller `position`, or raise `cell_size`")
    return Positions(cells, key, columns, sizes.tolist(), is_whole, data.positions is not None), cell_of


def steps_per_cell(positions: Positions, cell_of: Array, is_step: Array) -> float:
    """How many steps a brisk agent takes to cross a cell: the lower quartile of the logged stays in one."""
    if not positions.is_binned:
        return 1.0
    stays = np.diff(np.flatnonzero((cell_of != np.roll(cell_of, 1)) | ~is_step), append=len(cell_of))
    return float(np.quantile(stays, 0.25))


def _bin(values: Array, sizes: Array) -> Array:
    return np.asarray(np.floor(values.astype(float) / sizes), np.int64)


def _entries(named: object) -> list[int]:
    return [entry for entry in named if isinstance(entry, int)] if isinstance(named, tuple) else []


def _observed(data: Episodes, named: object, key: str, columns: list[int]) -> Array | None:
    """The position's part of the logged observations."""
    if not data.observations:
        if named is not None and data.actions is not None and data.lines is None:
            raise InputError("the problem names a `position`, but images and nested observations are not logged")
        return None
    if key:
        check_choice("observation key", key, [name for name in data.observations if name])
        return data.observations[key]
    if (values := data.observations.get("")) is None:
        if named is not None:
            raise InputError(f"observations are a Dict, so `position` must name a key: {', '.join(data.observations)}")
        return None
    if not columns:
        return None if values.dtype.kind == "f" else values
    if max(columns) >= values.shape[1]:
        raise InputError(f"`position` names entry {max(columns)}, but an observation has only {values.shape[1]}")
    return values[:, columns]
