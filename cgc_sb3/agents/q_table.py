"""Action values by observation."""

from typing import Any

import numpy as np

from cgc_envs.arrays import Array, with_room
from cgc_envs.errors import InputError

MAX_ROWS = 20_000_000
Key = tuple[float, ...]


def key_of(obs: Any) -> Key:
    if isinstance(obs, dict | tuple):
        parts = [obs[name] for name in sorted(obs)] if isinstance(obs, dict) else obs
        return tuple(value for part in parts if not isinstance(part, str) for value in key_of(part))
    return tuple(np.ravel(obs).tolist())


class QTable:
    def __init__(self, n_actions: int, initial: float) -> None:
        self.initial = initial
        self.values = np.zeros((0, n_actions))
        self.rows: dict[Key, int] = {}

    def row(self, key: Key) -> int:
        """The row for an observation. Adding one may replace `values`."""
        if (row := self.rows.get(key)) is None:
            if any(value % 1 for value in key):
                raise InputError(f"tabular Q-learning needs discrete observations, not {key!r:.200}")
            if len(self.rows) >= MAX_ROWS:
                raise InputError(f"more than {MAX_ROWS:,} different observations: too many for a table")
            row = self.rows[key] = len(self.rows)
            self.values = with_room(self.values, row + 1, self.initial)
        return row

    def best_action(self, key: Key) -> int:
        return int(self.values[self.rows[key]].argmax()) if key in self.rows else 0

    def to_arrays(self) -> dict[str, Array]:
        return {"observations": np.array(list(self.rows), np.int64), "values": self.values[: len(self.rows)].copy()}

    def restore(self, arrays: dict[str, Array]) -> None:
        rows = [self.row(tuple(key)) for key in arrays["observations"].tolist()]
        self.values[rows] = arrays["values"]
