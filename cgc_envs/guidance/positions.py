"""Reading the agent's position from an observation."""

import math
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, Memo, distinct_rows
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_choice
from cgc_envs.guidance.inference.problem import Problem

MAX_CELLS = 200_000
INNER_KEY = "observation"
"""Where a machine wrapper puts an observation that it cannot append to."""
CHANGED = "put wrappers that change the observation outside GuidedShaping, or log the data with them on"


class Positions:
    """Numbers the cells that the data showed. Any other position gets the number after the last.

    Machine wrappers only append to an observation, so this also reads wrapped ones.
    """

    def __init__(
        self, cells: Array, key: str = "", columns: Sequence[int] = (), cell_size: float = 1.0, is_whole: bool = False
    ) -> None:
        self.cells, self.key, self.columns = cells, key, list(columns)
        self.cell_size, self.is_whole = cell_size, is_whole
        self._numbers = {tuple(cell): number for number, cell in enumerate(cells.tolist())}
        self._pick = itemgetter(*columns or [0])
        self._located = Memo(self._number)

    def check_env(self, env: Any) -> None:
        if hasattr(env, "possible_agents"):
            self.check_space(env.observation_space(env.possible_agents[0]))
        else:
            self.check_space(getattr(env, "single_observation_space", env.observation_space))

    def check_space(self, space: spaces.Space[Any]) -> None:
        """Raise if observations have clearly changed form since the data was logged."""
        if not self.columns:
            return
        part = space.spaces.get(self.key or INNER_KEY) if isinstance(space, spaces.Dict) else space
        if isinstance(part, spaces.Box):
            tops = (self.cells.max(axis=0) * self.cell_size).tolist()
            fits = max(self.columns) < part.high.size and (part.high.ravel()[self.columns] >= tops).all()
            part = part if fits and not (self.is_whole and len(part.shape) > 1) else None
        if part is None:
            raise InputError(f"the guide cannot find its positions in {space}: {CHANGED}")

    def _number(self, values: Any) -> int:
        values = values if isinstance(values, tuple) else (values,)
        if self.is_whole and any(value % 1 for value in values):
            raise InputError(f"the guide's positions are whole numbers, not {values}: {CHANGED}")
        return self._numbers.get(tuple(math.floor(value / self.cell_size) for value in values), len(self.cells))

    def locate(self, obs: Any, info: dict[str, Any]) -> int:
        """The cell of one step or reset."""
        if not self.columns:
            return 0
        if type(obs) is not np.ndarray or obs.ndim != 1:
            obs = np.ravel(obs[self.key or INNER_KEY] if isinstance(obs, dict) else obs)
        return self._located[self._pick(obs.tolist())]

    def locate_batch(self, obs: Any, info: dict[str, Any], size: int) -> Array:
        """The cells of a batch of observations, with its vector info."""
        if not self.columns:
            return np.zeros(size, np.int64)
        rows = as_rows(obs[self.key or INNER_KEY] if isinstance(obs, dict) else obs, size).tolist()
        return np.fromiter(map(self._located.__getitem__, map(self._pick, rows)), np.int64, size)


def as_rows(batch: Any, size: int) -> Array:
    """A batch of numbers, arrays or tuples of numbers, as a matrix."""
    return np.column_stack(batch) if isinstance(batch, tuple) else np.asarray(batch).reshape(size, -1)


def find_positions(problem: Problem, data: Episodes) -> tuple[Positions, Array | None]:
    """The positions in the data, and each row's cell. Without a named position, a discrete observation is one."""
    nowhere = Positions(np.zeros((0, 0), np.int64)), None
    position, cell_size = problem.position, problem.cell_size or 1.0
    key = position if isinstance(position, str) else ""
    if not data.observations:
        if position is not None and data.actions is not None:
            raise InputError("the problem names a `position`, but images and nested observations are not logged")
        return nowhere
    if position is None and (key not in data.observations or data.observations[key].dtype.kind == "f"):
        return nowhere
    if key:
        check_choice("observation key", key, [name for name in data.observations if name])
    elif key not in data.observations:
        raise InputError(f"observations are a Dict, so `position` must name a key: {', '.join(data.observations)}")
    values = data.observations[key]
    columns = list(position if isinstance(position, tuple) else range(values.shape[1]))
    if max(columns) >= values.shape[1]:
        raise InputError(f"`position` names entry {max(columns)}, but an observation has only {values.shape[1]}")
    values, is_whole = values[:, columns], values.dtype.kind != "f"
    if values.dtype.kind == "f" or cell_size != 1:
        values = np.floor(values.astype(float) / cell_size).astype(np.int64)
    cells, cell_of = distinct_rows(values)
    if len(cells) > MAX_CELLS:
        raise InputError(f"the data has over {MAX_CELLS:,} positions: name a smaller `position`, or raise `cell_size`")
    return Positions(cells, key, columns, cell_size, is_whole), cell_of
