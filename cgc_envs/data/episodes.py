"""Observational data, and our compact `.npz` form of it."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.label_log import OBSERVATION, OURS, read_label_log, write_label_log
from cgc_envs.errors import InputError, at_line
from cgc_envs.files import PathLike, open_archive, write_archive

VERSION = 2
"""Version 2 adds `ends`."""
LONGEST_STEP = 1.5
"""Two rows that are further apart than this many usual steps have lost the rows between them."""


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Logged episodes, as rows. In collected data an episode's first row is its reset."""

    label_sets: list[frozenset[str]]
    labels: Array
    """Each row's index into `label_sets`."""
    starts: Array
    """Each episode's first row, and then the number of rows."""
    observations: dict[str, Array] = field(default_factory=dict)
    """A matrix under each key of a Dict observation, or under "" for any other. Images are not kept."""
    actions: Array | None = None
    """The action that led to each row."""
    rewards: Array | None = None
    """The reward that came with each row."""
    times: Array | None = None
    """Each row's `step`, if a log had that column."""
    lines: Array | None = None
    """Each row's line in its log, for messages."""
    source: str = "the data"
    """What messages call the data."""
    positions: Array | None = None
    """(rows, entries): `info["position"]`, or a log's position column."""
    ends: Array | None = None
    """Whether the world itself ended the episode on each row. A time limit does not count, and nor does a machine."""

    @classmethod
    def load(cls, path: PathLike, position: Sequence[str] = ()) -> Self:
        """Read our `.npz`, or a label log.

        :param path: the file.
        :param position: the columns of a log that give the agent's position, if not one named `position`.
        """
        if Path(path).suffix.lower() != ".npz":
            return cls(**read_label_log(path, position), source=str(path))
        with open_archive(path, "observational data", VERSION) as (header, arrays):
            observations = {key: arrays.pop(f"observations{number}") for number, key in enumerate(header["keys"])}
            parts: dict[str, Any] = arrays
            episodes = cls(list(map(frozenset, header["label_sets"])), observations=observations, **parts)
            rows = {len(array) for name, array in (arrays | observations).items() if name != "starts"}
            starts = episodes.starts
            if rows != {starts[-1]} or starts[0] or np.diff(starts).min() < 1:
                raise ValueError("its arrays disagree in length")
            episodes.per_row(len)
            return replace(episodes, source=str(path))

    def save(self, path: PathLike) -> None:
        """Write the episodes.

        :param path: a `.npz`, which is compact, or a `.csv`, which is a label log. Both keep everything.
        """
        if (suffix := Path(path).suffix.lower()) not in (".npz", ".csv"):
            raise InputError(f"{path}: data is saved as .npz or .csv")
        if suffix == ".csv":
            return self._save_label_log(path)
        names = ("labels", "starts", "actions", "rewards", "times", "positions", "ends")
        arrays = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        arrays |= {f"observations{number}": array for number, array in enumerate(self.observations.values())}
        header = {"label_sets": list(map(sorted, self.label_sets)), "keys": list(self.observations)}
        write_archive(path, "observational data", VERSION, header, arrays)

    def _save_label_log(self, path: PathLike) -> None:
        steps = np.arange(len(self.labels)) - self.starts[self.episode_of] if self.times is None else self.times
        numbers = {"episode": self.episode_of, "step": steps, "position": self.positions}
        numbers |= {OURS + "action": self.actions, OURS + "reward": self.rewards, OURS + "end": self.ends}
        numbers |= {f"{OBSERVATION}_{key}" if key else OBSERVATION: rows for key, rows in self.observations.items()}
        texts = [" ".join(sorted(labels)) for labels in self.label_sets]
        present = {name: values for name, values in numbers.items() if values is not None and values.size}
        write_label_log(path, [texts[number] for number in self.labels.tolist()], present)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __repr__(self) -> str:
        return f"<Episodes: {len(self):,} episodes, {self.steps:,} steps>"

    @property
    def steps(self) -> int:
        return len(self.labels) - len(self)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*self.label_sets)

    @cached_property
    def episode_of(self) -> Array:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    @cached_property
    def step_rows(self) -> Array:
        """The rows that follow the row before by one step. A reset does not, and nor does a row after a gap."""
        rows = np.delete(np.arange(len(self.labels)), self.starts[:-1])
        if self.times is None or not len(rows):
            return rows
        waits = self.times[rows] - self.times[rows - 1]
        return np.asarray(rows[waits <= LONGEST_STEP * np.median(waits)])

    def per_row(self, function: Callable[[frozenset[str]], object]) -> Array:
        """`function` of each row's label set, worked out once for each distinct set."""
        return np.array([function(labels) for labels in self.label_sets]).take(self.labels, axis=0)

    def labels_at(self, row: int) -> frozenset[str]:
        return self.label_sets[int(self.labels[row])]

    def has_any(self, names: Iterable[str]) -> Array:
        wanted = frozenset(names)
        return self.per_row(lambda labels: not wanted.isdisjoint(labels))

    def after_first(self, rows: Array) -> Array:
        """Which rows come after their episode's first marked row."""
        earlier = np.cumsum(rows, dtype=np.int32) - rows
        return np.asarray(earlier > np.repeat(earlier[self.starts[:-1]], np.diff(self.starts)))

    def spelt_as(self, names: Iterable[str]) -> Self:
        """With labels that differ from one of `names` only in letter case or Unicode form changed to match."""

        def fold(name: str) -> str:
            return unicodedata.normalize("NFKC", name).casefold()

        exact = set(names)
        typed = [] if self.lines is None else sorted(self.names)  # in a log, other labels match each other too
        folded = {fold(name): name for name in [*typed, *sorted(exact)]}
        spelling = {name: name if name in exact else folded.get(fold(name), name) for name in self.names}
        return replace(self, label_sets=[frozenset(map(spelling.__getitem__, labels)) for labels in self.label_sets])

    def where(self, row: int) -> str:
        """The prefix that places a message at a row."""
        if self.lines is not None:
            return at_line(self.source, int(self.lines[row]))
        episode = self.episode_of[row]
        return f"{self.source}, episode {episode}, step {row - self.starts[episode]}: "
