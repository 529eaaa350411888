"""How far a run has got, as one archive of plain arrays."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.files import open_archive, write_archive

VERSION = 2
PROGRESS_COLUMNS = ("step", "seconds", "success_rate", "mean_steps", "mean_success_steps", "mean_return")
LEARNED_MACHINE = "machine"
"""The entry of a policy that holds its machine's text, if it learned one."""
_NUMBERS = {"steps": int, "seconds": float, "finished": bool, "best_step": int}


def with_prefix(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The arrays, renamed to "prefix/name"."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The reverse of `with_prefix`, without the other arrays."""
    return {name.removeprefix(prefix + "/"): array for name, array in arrays.items() if name.startswith(prefix + "/")}


@dataclass
class Checkpoint:
    """The state of training. `seconds` leaves out validation and saving."""

    run_id: str | None = None
    """That of the run's `run.json`. Format 1 had none."""
    steps: int = 0
    seconds: float = 0.0
    finished: bool = False
    best_step: int = 0
    best: dict[str, Array] = field(default_factory=dict)
    """The policy that did best on the validation episodes."""
    learner: dict[str, Array] = field(default_factory=dict)
    """All that training needs in order to carry on, the last policy included."""
    progress: Array = field(default_factory=lambda: np.zeros((0, len(PROGRESS_COLUMNS))))
    """A row of `PROGRESS_COLUMNS` for each validation."""
    format_1_episodes: Array | None = None
    """Format 1 kept the training episodes here. Now they are only in `episodes.csv`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a checkpoint of any format."""
        with open_archive(path, "checkpoint", VERSION) as (header, arrays):
            return cls(
                run_id=header.get("run_id"),
                **{name: kind(header[name]) for name, kind in _NUMBERS.items()},
                best=under_prefix("best", arrays),
                learner=under_prefix("learner", arrays),
                progress=arrays["progress"].reshape(-1, len(PROGRESS_COLUMNS)),
                format_1_episodes=arrays.get("episodes"),
            )

    def save(self, path: Path) -> None:
        """Replace the file atomically."""
        header = {name: getattr(self, name) for name in ("run_id", *_NUMBERS)}
        arrays = with_prefix("best", self.best) | with_prefix("learner", self.learner) | {"progress": self.progress}
        write_archive(path, "checkpoint", VERSION, header, arrays)
