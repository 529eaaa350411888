"""Small containers and array helpers that the hot paths share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """A dict that computes what it lacks. A hit costs one lookup and no call."""

    __slots__ = ("compute", "limit")

    def __init__(self, compute: Callable[[Key], Value], limit: int = 200_000) -> None:
        self.compute, self.limit = compute, limit

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self.limit:
            self.clear()
        value = self[key] = self.compute(key)
        return value


class Numbering(dict[Key, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self)
        return number


def with_room(array: Array, rows: int, fill: float = 0) -> Array:
    """`array` with at least `rows` rows. It doubles, so growing row by row stays linear."""
    if rows <= len(array):
        return array
    grown = np.full((max(rows, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    grown[: len(array)] = array
    return grown


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """The distinct rows of an integer matrix, and each row's index among them.

    Many times faster than `np.unique(axis=0)`, which sorts rows as bytes.
    """
    codes, span = np.zeros(len(rows), np.int64), 1
    for column in rows.T if len(rows) else ():
        low, width = int(column.min()), int(column.max()) - int(column.min()) + 1
        if width > len(rows):
            low, width, column = 0, len(rows), np.unique(column, return_inverse=True)[1]
        if span * width >= 2**62:
            codes, span = np.unique(codes, return_inverse=True)[1], len(rows)
        codes = codes * width + (column.astype(np.int64) - low)
        span *= width
    if span <= 4 * len(rows):
        present = np.bincount(codes, minlength=span) > 0
        index = (np.cumsum(present) - 1)[codes]
    else:
        index = np.unique(codes, return_inverse=True)[1]
    example = np.zeros(index.max(initial=-1) + 1, np.int64)
    example[index] = np.arange(len(rows))
    return rows[example], index
