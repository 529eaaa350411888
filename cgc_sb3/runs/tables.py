"""The CSV files that runs and experiments write."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import replacing, write_text

EPISODES_HEADER = "step,length,return,success\n"
UNITS = np.array([[f"{units:0{width}}" for units in range(1000)] for width in (1, 3)], "S")
"""As a whole number, and as the end of a longer one."""


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a small table of text and numbers. None and NaN leave a cell empty."""

    def cell(value: Any) -> Any:
        if isinstance(value, bool | list | dict):
            return json.dumps(value)
        if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
            return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
        return "" if value is None or value != value else f"{value:.10g}"

    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *(map(cell, row) for row in rows)])


def _formatted(column: Array, text_of: Callable[[Any], str]) -> Array:
    values = np.unique(column)
    return np.array([text_of(value) for value in values.tolist()], "S")[values.searchsorted(column)]


class EpisodeLog:
    """`episodes.csv`, which only ever grows at its end, since a tabular run has millions of episodes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def start(self) -> None:
        """Empty the log."""
        write_text(self.path, EPISODES_HEADER)

    def cut_after(self, step: int) -> None:
        """Drop what a killed run logged after its last checkpoint."""
        with self.path.open("rb+") as file:
            size = len(file.readline())
            for line in file:
                first_cell = line.partition(b",")[0]
                if not line.endswith(b"\n") or (first_cell.isdigit() and int(first_cell) > step):
                    break
                size += len(line)
            file.truncate(size)

    def append(self, episodes: Array) -> None:
        """Add rows of step, length, return and success."""
        # Formatting a row takes longer than learning from its episode, so each distinct value is formatted once.
        # Steps all differ, but their thousands and their last three digits repeat.
        thousands, units = np.divmod(episodes[:, 0].astype(np.int64), 1000)
        cells = [_formatted(thousands, lambda value: f"{value or ''}"), UNITS[np.sign(thousands), units]]
        cells += [_formatted(column, ",{:.10g}".format) for column in episodes.T[1:3]]
        cells.append(_formatted(episodes[:, 3], ",{:.10g}\n".format))
        with self.path.open("ab") as file:
            file.write(np.rec.fromarrays(cells).tobytes().translate(None, b"\0"))

    def read(self) -> Array:
        """The rows that `append` was given."""
        with self.path.open(encoding="utf-8") as file:
            whole_lines = (line for line in file if line.endswith("\n"))
            try:
                return np.loadtxt(whole_lines, delimiter=",", skiprows=1, ndmin=2).reshape(-1, 4)
            except ValueError as error:
                raise InputError(f"{self.path} is damaged: {error}") from None
