"""Numbering the explorer's positions. Whole numbers are cells as they are, and others are binned."""

import math

import numpy as np

from cgc_envs.arrays import Numbering
from cgc_envs.errors import InputError
from cgc_envs.guidance.positions import cell_size_for

Position = tuple[float, ...]
WORTH_RESIZING = 1.5
"""New bins mean a new map, so they must be this many times as wide."""


class Cells:
    def __init__(self) -> None:
        self.current = 0
        """The number of the latest position's cell, unless the cells `need_sizing`."""
        self.are_bins = self.need_sizing = False
        self._numbers: Numbering[Position] = Numbering()
        self._positions: list[Position] = []
        self._widths: list[float] = []
        self._rows_at_sizing = 0

    @property
    def is_stuck(self) -> bool:
        return self._positions[-1] == self._positions[-2]

    def move_to(self, position: Position) -> None:
        self._positions.append(position)
        if self.are_bins or position not in self._numbers:
            if not all(map(math.isfinite, position)):
                raise InputError(f"a position must be made of finite numbers, not {position}")
            if self.are_bins:
                position = tuple([value // width for value, width in zip(position, self._widths)])
            elif any(value % 1 for value in position):
                self.need_sizing = True
        self.current = self._numbers[position]

    def resize(self, lengths: list[int]) -> bool:
        """Take the bins that a guide would choose from the log so far, and say whether the cells have changed.

        :param lengths: The number of positions in each episode.
        """
        is_due = self.are_bins and len(self._positions) > 2 * self._rows_at_sizing
        if not self.need_sizing and not is_due:
            return False
        self._rows_at_sizing = len(self._positions)
        widths = cell_size_for(np.array(self._positions), np.cumsum([0, *lengths]))
        if self.are_bins and (widths < WORTH_RESIZING * np.array(self._widths)).all():
            return False
        self._widths, self._numbers = widths.tolist(), Numbering()
        self.are_bins, self.need_sizing = True, False
        return True
