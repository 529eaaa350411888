"""Where the agent is: from `info["position"]` if there is one, and otherwise from the observation."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter, mul
from typing import Any, NamedTuple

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
SAME_AS_VELOCITY = 0.9
"""An entry that is this well correlated with another's change is that entry's velocity."""
POSITION = "position"
"""The key of `info`."""
INNER_KEY = "observation"
"""Where a machine wrapper puts an observation that it cannot append to."""
OUTSIDE = "put wrappers that change the observation outside GuidedShaping and SubgoalObservation"
CHANGED = f"{OUTSIDE}, or give Labels a `position`"
Info = dict[str, Any]


class Cut(NamedTuple):
    """A wall that runs through a cell of a continuous position."""

    cell: int
    normal: list[float]
    threshold: float
    beyond: int
    """The cell of the positions whose product with `normal` is above `threshold`."""


class Positions:
    """Numbers the cells that the data showed. Any other position gets the number after the last.

    :param cells: (cells, entries): each cell's position, divided by `cell_size` and rounded down; then its extras.
    :param key: The key of a Dict observation that holds the position.
    :param columns: The position's entries in the observation. Our wrappers only append, so they stay put.
    :param cell_size: The width of a cell, or a width for each entry. An entry of infinite width is ignored.
    :param is_whole: Whether positions are whole numbers.
    :param in_info: Whether `info["position"]` comes before the observation.
    :param extras: The key and the index of each further entry of the observation that tells cells apart.
    :param cuts: The cells that are cut in two, in order.
    :param fills_gaps: Whether a position off the map belongs to the nearest cell.
    """

    def __init__(
        self,
        cells: Array,
        key: str = "",
        columns: Sequence[int] = (),
        cell_size: float | Sequence[float] = 1.0,
        is_whole: bool = False,
        in_info: bool = False,
        extras: Sequence[Sequence[Any]] = (),
        cuts: Sequence[Sequence[Any]] = (),
        fills_gaps: bool = False,
    ) -> None:
        self.cells, self.key, self.columns, self.is_whole, self.in_info = cells, key, list(columns), is_whole, in_info
        self.extras = [(str(extra_key), int(index)) for extra_key, index in extras]
        self.fills_gaps = fills_gaps
        self.cuts = [Cut(*cut) for cut in cuts]
        self._cuts_of: dict[int, list[Cut]] = {}  # by the cell as it was before any cut
        whole_of: dict[int, int] = {}
        for cut in self.cuts:
            whole_of[cut.beyond] = whole_of.get(cut.cell, cut.cell)
            self._cuts_of.setdefault(whole_of[cut.beyond], []).append(cut)
        self.cell_size: list[float] = np.broadcast_to(cell_size, cells.shape[1] - len(extras)).tolist()
        # The second half of a cell that is cut repeats the first's row.
        self._numbers = {tuple(cell): number for number, cell in reversed(list(enumerate(cells.tolist())))}
        self._pick = itemgetter(*columns or [0])
        self._located = Memo(self._number)

    @property
    def arguments(self) -> dict[str, Any]:
        """What makes these positions again, with `cells`."""
        names = ("key", "columns", "cell_size", "is_whole", "in_info", "extras", "cuts", "fills_gaps")
        return {name: getattr(self, name) for name in names}

    def with_cells(self, cells: Array, **changes: Any) -> "Positions":
        """These positions with other cells, and with some other arguments."""
        return Positions(cells, **(self.arguments | changes))

    @property
    def is_binned(self) -> bool:
        """Whether a cell holds many positions."""
        return len(self.cells) > 0 and (not self.is_whole or max(self.cell_size) > 1)

    def check_env(self, env: Any) -> None:
        """Raise if the environment's observations have clearly changed form since the data was logged."""
        space = observation_space_of(env)
        for key, index in self.extras:
            part = space.spaces.get(key or INNER_KEY) if isinstance(space, spaces.Dict) else space
            if part is None or (part.shape is not None and (len(part.shape) > 2 or index >= math.prod(part.shape))):
                raise InputError(
                    f"the guide cannot find entry {index} of its data's observations in {space}: {OUTSIDE}"
                )
        if self.in_info or not self.columns:
            return
        part = space.spaces.get(self.key or INNER_KEY) if isinstance(space, spaces.Dict) else space
        if isinstance(part, spaces.Box):
            tops = self.cells.max(axis=0)[: len(self.cell_size)] * np.nan_to_num(self.cell_size, posinf=0)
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
        return np.ravel(sizes)[: len(own)].tolist() == own and max(self.all_columns) < len(own)

    @property
    def all_columns(self) -> list[int]:
        """The entries of a flat observation that `cells` has."""
        return [*self.columns, *(index for _, index in self.extras)]

    def _number(self, values: Any) -> int:
        values = values if isinstance(values, tuple) else (values,)
        if len(values) != self.cells.shape[1]:
            raise InputError(f"the guide's positions have {len(self.cell_size)} entries, unlike {values}")
        if self.is_whole and any(value % 1 for value in values):
            raise InputError(f"the guide's positions are whole numbers, not {values}: {CHANGED}")
        sizes = [*self.cell_size, *[1] * len(self.extras)]
        cell = tuple(math.floor(x / size) for x, size in zip(values, sizes))
        if self.fills_gaps and cell not in self._numbers:
            self._numbers[cell] = int(((self.cells - cell) ** 2).sum(axis=1).argmin())
        number = self._numbers.get(cell, len(self.cells))
        for cut in self._cuts_of.get(number, ()):
            if number == cut.cell and sum(map(mul, values, cut.normal)) > cut.threshold:
                number = cut.beyond
        return int(number)

    def locate(self, obs: Any, info: Info) -> int:
        """The cell of one step or reset."""
        if self.in_info and POSITION in info:
            position = info[POSITION]
            position = position if type(position) is tuple else tuple(np.ravel(position).tolist())
        elif not self.columns:
            return self._without_position()
        else:
            is_flat = type(obs) is np.ndarray and obs.ndim == 1
            position = self._pick((obs if is_flat else np.ravel(part_of(obs, self.key))).tolist())
        if self.extras:
            extras = (np.ravel(part_of(obs, key))[index].item() for key, index in self.extras)
            position = (*position, *extras) if type(position) is tuple else (position, *extras)
        return self._located[position]

    def locate_batch(self, obs: Any, info: Info, size: int) -> Array:
        """The cells of a batch of observations, with its vector info."""
        if self.in_info and POSITION in info:
            rows = np.array(list(info[POSITION])).reshape(size, -1)
        elif not self.columns:
            return np.full(size, self._without_position())
        else:
            rows = as_rows(part_of(obs, self.key), size)[:, self.columns]
        extras = [as_rows(part_of(obs, key), size)[:, index] for key, index in self.extras]
        positions = zip(*(column.tolist() for column in (*rows.T, *extras)))
        return np.fromiter(map(self._located.__getitem__, positions), np.int64, size)

    def _without_position(self) -> int:
        if self.in_info:
            raise InputError("the guide's data had info['position'], but this step has none: give Labels a `position`")
        return 0


NO_POSITIONS = Positions(np.zeros((0, 0), np.int64))
"""For data without positions: every step is on cell 0."""


def part_of(obs: Any, key: str) -> Any:
    """The entry of a Dict observation, or the environment's own part of any other."""
    return obs[key or INNER_KEY] if isinstance(obs, dict) else obs


def as_rows(batch: Any, size: int) -> Array:
    """A batch of numbers, arrays or tuples of numbers, as a matrix."""
    return np.column_stack(batch) if isinstance(batch, tuple) else np.asarray(batch).reshape(size, -1)


def observation_space_of(env: Any) -> spaces.Space[Any]:
    """One agent's space, in a single, vector or parallel environment."""
    if callable(env.observation_space):
        return env.observation_space(env.possible_agents[0])  # type: ignore[no-any-return]
    return getattr(env, "single_observation_space", env.observation_space)  # type: ignore[no-any-return]


def own_observation_space(env: Any) -> spaces.Space[Any]:
    """The observation space without what our wrappers appended."""
    space = observation_space_of(env)
    for layer in layers(env):
        if own_attribute(layer, "machine") is None and own_attribute(layer, "follower") is None:
            continue
        if not hasattr(layer, "env"):  # one of our worlds, with its task built in
            return spaces.MultiDiscrete(layer.world.observation_sizes)
        space = observation_space_of(layer.env)
    return space


def own_entries(env: Any) -> list[tuple[str, int]]:
    """The key and the index of each entry of the environment's own observation, but for images and matrices."""
    space = own_observation_space(env)
    entries = []
    for key, part in space.items() if isinstance(space, spaces.Dict) else [("", space)]:
        is_tuple = isinstance(part, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in part)
        shape = (len(part),) if isinstance(part, spaces.Tuple) and is_tuple else part.shape
        if shape is not None and len(shape) <= 1:
            entries += [(key, index) for index in range(math.prod(shape))]
    return entries


def default_position(env: Any) -> tuple[int, ...] | None:
    """The entries of an observation that stand for the position where nobody names one.

    They are all but those that our wrappers appended, if they are whole numbers or a few floats.
    """
    space = own_observation_space(env)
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


def velocities_in(positions: Array, rows: Array) -> Array:
    """Marks the entries of some logged positions that only say how fast another entry changes.

    :param positions: (rows, entries).
    :param rows: Those that follow the row before by one step.
    """
    n_entries = positions.shape[1]
    if len(rows) < 2 * n_entries:
        return np.zeros(n_entries, bool)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(positions[rows].T, (positions[rows] - positions[rows - 1]).T)
    of_others = correlations[:n_entries, n_entries:] * (1 - np.eye(n_entries))
    return np.asarray((of_others > SAME_AS_VELOCITY).any(axis=1))


def cell_size_for(positions: Array, rows: Array) -> Array:
    """The width of a cell along each entry: 1 for whole numbers, else about a long step. The arguments are as above.

    Where there are too many entries to map, velocities are left out.
    """
    is_float = (positions % 1 != 0).any(axis=0)
    is_ignored = is_float & velocities_in(positions, rows) & (is_float.sum() > MAX_CONTINUOUS_ENTRIES)
    strides = np.quantile(np.abs(positions[rows] - positions[rows - 1]), 0.9, axis=0) if len(rows) else 0.0
    finest = np.ptp(positions, axis=0) / BINS_WANTED ** (1 / max(1, (is_float & ~is_ignored).sum()))
    sizes = np.where(is_float, np.maximum(np.maximum(strides, finest), 1e-9), 1.0)
    return np.where(is_ignored, np.inf, sizes)


class Located(NamedTuple):
    """Where each row of a log is."""

    positions: Positions
    cell_of: Array
    coordinates: Array
    """(rows, entries): the position itself."""


def find_positions(problem: Problem, data: Episodes, default: Sequence[int] | None) -> Located | None:
    """The positions in the data, or None if it has none.

    :param default: The entries of an observation to use if the problem names none. None takes a discrete one whole.
    """
    named = problem.position
    key, columns = named if isinstance(named, str) else "", _entries(named) or list(default or ())
    if (values := data.positions) is not None:
        # A log's position column may have come from observations, so those stand in for a missing info.
        columns = (columns or list(range(values.shape[1]))) if data.lines is not None else []
    elif (values := _observed(data, named, key, columns)) is None:
        return None
    else:
        columns = columns if columns and not key else list(range(values.shape[1]))
    if not np.isfinite(values).all():
        raise InputError(f"{data.where(int(np.isfinite(values).all(axis=1).argmin()))}a position must be a number")
    is_whole = values.dtype.kind != "f" or not (values % 1).any()
    sizes = np.ones(values.shape[1]) if is_whole else cell_size_for(values, data.step_rows)
    if problem.cell_size is not None:
        sizes[np.isfinite(sizes)] = problem.cell_size
    cells, cell_of = distinct_rows(values if (sizes == 1).all() and values.dtype.kind != "f" else binned(values, sizes))
    if len(cells) > MAX_CELLS:
        raise InputError(f"the data has over {MAX_CELLS:,} positions: name a smaller `position`, or raise `cell_size`")
    return Located(
        Positions(cells, key, columns, sizes.tolist(), is_whole, data.positions is not None), cell_of, values
    )


def binned(values: Array, sizes: Array) -> Array:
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
