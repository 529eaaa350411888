"""A run on disk. It holds only JSON, text and plain arrays, so opening one runs no code."""

import csv
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import (
    MEGABYTE,
    PathLike,
    check_version,
    open_archive,
    read_text,
    replacing,
    write_archive,
    write_text,
)
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.machines.machine import RewardMachine
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.runs.settings import Settings

VERSION = 1
LIBRARIES = ("cgc-rl", "gymnasium", "numpy", "stable-baselines3", "torch")
EPISODE_COLUMNS = ("step", "length", "return", "success")
PROGRESS_COLUMNS = ("step", "seconds", "success_rate", "mean_steps", "mean_success_steps", "mean_return")
SETTINGS, CHECKPOINT, GUIDE, MACHINE, INPUTS, LOCK = (
    "run.json",
    "checkpoint.npz",
    "guide.npz",
    "machine.rm",
    "inputs",
    ".lock",
)
LEARNED_MACHINE = "machine"
"""The entry of a policy that holds its machine's text, if it learned one."""


@dataclass
class Checkpoint:
    steps: int = 0
    seconds: float = 0.0
    finished: bool = False
    best_step: int = 0
    best: dict[str, Array] = field(default_factory=dict)
    """The policy that did best on the validation episodes."""
    learner: dict[str, Array] = field(default_factory=dict)
    """All that training needs in order to carry on."""
    episodes: Array = field(default_factory=lambda: np.zeros((0, len(EPISODE_COLUMNS))))
    progress: Array = field(default_factory=lambda: np.zeros((0, len(PROGRESS_COLUMNS))))


def with_prefix(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix + "/"): array for name, array in arrays.items() if name.startswith(prefix + "/")}


def check_unused(path: PathLike, advice: str = "choose another") -> None:
    if Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        raise InputError(f"{path} already exists, and is never overwritten: {advice}")


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    @property
    def is_created(self) -> bool:
        return (self.path / SETTINGS).exists()

    def check_only_begun(self) -> None:
        """A run that was killed before its settings were written has its lock, and nothing of anyone else's."""
        names = {entry.name for entry in self.path.glob("*") if not entry.name.startswith(".partial-")}
        if self.path.is_file() or (names and not (LOCK in names and names <= {LOCK, GUIDE, MACHINE, INPUTS})):
            raise InputError(f"{self.path} is not a run, or a damaged one: it has no {SETTINGS}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / LOCK).touch()
        try:
            lock = FileLock(self.path / LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path} is being trained by another process") from None
        with lock:
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            yield

    def create(self, settings: Settings, guide: Guide | None) -> None:
        """Copies the files that the environment reads, so that the run can be moved. The settings come last."""
        files, data = {}, {}
        for name, value in settings.env_args.items():
            if isinstance(value, RewardMachine | Path) or (isinstance(value, str) and Path(value).is_file()):
                files[name] = f"{INPUTS}/{name}"
                if isinstance(value, RewardMachine):
                    value.save(self.path / files[name])
                    continue
                with replacing(self.path / files[name]) as partial:
                    shutil.copyfile(value, partial)
        if guide is not None:
            guide.machine.save(self.path / MACHINE)
        if settings.needs_data:
            from cgc_envs.guidance.store import save_guide  # loads SciPy

            found: Any = guide
            save_guide(found, self.path / GUIDE)
            data = {"observational_episodes": found.data_episodes, "observational_steps": found.data_steps}
        self._write_record(
            {
                "version": VERSION,
                "settings": asdict(replace(settings, env_args=settings.env_args | files)),
                "files": list(files),
                "libraries": {name: version(name) for name in LIBRARIES},
                **data,
            }
        )

    def _write_record(self, record: dict[str, Any]) -> None:
        write_text(self.path / SETTINGS, json.dumps(record, indent=2) + "\n")

    def record(self) -> dict[str, Any]:
        path = self.path / SETTINGS
        if not self.is_created:
            raise InputError(
                f"{self.path} is not a run: " + (f"it has no {SETTINGS}" if self.path.is_dir() else "no such folder")
            )
        try:
            record = dict(json.loads(read_text(path, MEGABYTE)))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}") from error
        check_version(path, "run", record.get("version"), VERSION)
        return record

    def settings(self) -> Settings:
        record = self.record()
        try:
            settings = Settings(**record["settings"])
            files = {name: str(self.path / INPUTS / Path(name).name) for name in record["files"]}
            return replace(settings, env_args=settings.env_args | files).completed()
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.path / SETTINGS} is damaged: {error!r}") from error

    def extend(self, steps: int) -> None:
        record = self.record()
        record["settings"]["steps"] = steps
        self._write_record(record)

    def guide(self, settings: Settings) -> Guide | None:
        if settings.needs_data:
            from cgc_envs.guidance.store import load_guide  # loads SciPy

            return load_guide(self.path / GUIDE)
        return None if settings.guide == "none" else MachineGuide(RewardMachine.load(self.path / MACHINE))

    def checkpoint(self) -> Checkpoint | None:
        if not (self.path / CHECKPOINT).exists():
            return None
        with open_archive(self.path / CHECKPOINT, "checkpoint", VERSION) as (header, arrays):
            numbers = (header[name] for name in ("steps", "seconds", "finished", "best_step"))
            parts = under_prefix("best", arrays), under_prefix("learner", arrays)
            return Checkpoint(*numbers, *parts, arrays["episodes"], arrays["progress"])  # type: ignore[call-arg]

    def save(self, checkpoint: Checkpoint) -> None:
        """The checkpoint goes last, so that a finished run always has its whole logs."""
        write_csv(self.path / "episodes.csv", EPISODE_COLUMNS, checkpoint.episodes.tolist())
        write_csv(self.path / "progress.csv", PROGRESS_COLUMNS, checkpoint.progress.tolist())
        if LEARNED_MACHINE in checkpoint.best:
            write_text(self.path / MACHINE, checkpoint.best[LEARNED_MACHINE].tobytes().decode())
        header = {name: getattr(checkpoint, name) for name in ("steps", "seconds", "finished", "best_step")}
        arrays = with_prefix("best", checkpoint.best) | with_prefix("learner", checkpoint.learner)
        arrays |= {"episodes": checkpoint.episodes, "progress": checkpoint.progress}
        write_archive(self.path / CHECKPOINT, "checkpoint", VERSION, header, arrays)


def arena_for(settings: Settings, guide: Guide | None) -> EnvStack:
    gamma = settings.hyperparameters["gamma"]
    return EnvStack(settings.env, settings.env_args, guide, str(settings.shaping), gamma, settings.agents)


def write_csv(path: PathLike, columns: tuple[str, ...], rows: Any) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
            return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
        return "" if value is None or value != value else f"{value:.10g}"

    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *(map(cell, row) for row in rows)])
