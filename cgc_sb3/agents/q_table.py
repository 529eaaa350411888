"""Action values by observation."""

from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array, with_room
from cgc_envs.errors import InputError

MAX_ROWS = 20_000_000
Key = tuple[float, ...]


def parts_of(value: Any) -> list[Any]:
    """The numeric parts of an observation, of a batch of them, or of their space, in the order of a key."""
    if isinstance(value, dict | spaces.Dict):
        return [part for name in sorted(value) for part in parts_of(value[name])]
    if isinstance(value, tuple | spaces.Tuple):
        return [part for each in value for part in parts_of(each)]
    is_text = value.shape is None if isinstance(value, spaces.Space) else np.asarray(value).dtype.kind in "OU"
    return [] if is_text else [value]


def key_of(obs: Any) -> Key:
    """An observation's numbers."""
    if type(obs) is np.ndarray:
        return tuple(obs.ravel().tolist())
    return tuple(number for part in parts_of(obs) for number in np.ravel(part).tolist())


def limits_of(space: spaces.Space[Any]) -> Array:
    """The lowest and the highest value of each entry of a key, as two rows."""
    return np.hstack([_limits_of(part) for part in parts_of(space)])


def _limits_of(part: Any) -> Array:
    if isinstance(part, spaces.Discrete | spaces.MultiDiscrete):
        sizes = part.n if isinstance(part, spaces.Discrete) else part.nvec
        return np.array([np.ravel(part.start), np.ravel(part.start) + np.ravel(sizes).astype(np.int64) - 1])
    box: Any = spaces.flatten_space(part)
    return np.array([box.low, box.high])


class QTable:
    """`values[rows[key_of(obs)]]` holds the value of each action. Rows are added as observations are met.

    :param n_actions: The number of columns.
    :param initial: What a new row is filled with.
    """

    def __init__(self, n_actions: int, initial: float) -> None:
        self.initial = initial
        self.values = np.zeros((0, n_actions))
        self.rows: dict[Key, int] = {}

    def row(self, key: Key) -> int:
        """The row for an observation. Adding one may replace `values`."""
        if (row := self.rows.get(key)) is None:
            if any(value % 1 for value in key):
                raise InputError(f"a table needs discrete observations, not {key!r:.200}: use a learner with a network")
            if len(self.rows) >= MAX_ROWS:
                raise InputError(f"more than {MAX_ROWS:,} different observations: too many for a table")
            row = self.rows[key] = len(self.rows)
            self.values = with_room(self.values, row + 1, self.initial)
        return row

    def best_action(self, key: Key) -> int:
        """The column of highest value, or 0 for an observation that was never met."""
        return int(self.values[self.rows[key]].argmax()) if key in self.rows else 0

    def to_arrays(self) -> dict[str, Array]:
        """A copy of the table: `observations` and `values`, with a row of each for each key."""
        return {"observations": np.array(list(self.rows), np.int64), "values": self.values[: len(self.rows)].copy()}

    def restore(self, arrays: dict[str, Array], space: spaces.Space[Any]) -> None:
        """Replace the table by one from `to_arrays`, whose observations must lie in `space`."""
        observations, values = arrays["observations"], arrays["values"]
        lows, highs = limits_of(space)
        if values.shape != (len(observations), self.values.shape[1]):
            raise InputError(f"the Q table has the shape {values.shape}, unfit for {self.values.shape[1]} actions")
        if len(observations) and (
            observations.shape[1:] != lows.shape or (observations < lows).any() or (observations > highs).any()
        ):
            raise InputError(f"the Q table is for another environment: its observations do not lie in {space}")
        self.rows = {tuple(key): row for row, key in enumerate(observations.tolist())}
        self.values = values.astype(float)
