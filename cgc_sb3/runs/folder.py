"""A run on disk. It holds only JSON, text and plain arrays, so opening one runs no code."""

import hashlib
import json
import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_envs.files import MEGABYTE, PARTIAL, PathLike, check_version, read_text, replacing, write_text
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_envs.machines.machine import RewardMachine
from cgc_sb3.environments import MakeEnv, display_name, is_function, is_registered, modules_of, register_function
from cgc_sb3.runs.checkpoint import LEARNED_MACHINE, PROGRESS_COLUMNS, Checkpoint
from cgc_sb3.runs.schema import Schema
from cgc_sb3.runs.settings import Settings
from cgc_sb3.runs.tables import EpisodeLog, write_csv
from cgc_sb3.user_modules import name_of, source_of

VERSION = 3
LIBRARIES = ("cgc-rl", "gymnasium", "numpy", "stable-baselines3", "torch")
RECORD = "run.json"
CHECKPOINT = "checkpoint.npz"
PROGRESS = "progress.csv"
GUIDE = "guide.npz"
MACHINE = "machine.rm"
INPUTS = "inputs"
LOCK = ".lock"


class Record(Schema):
    """`run.json`. Format 1 had no `run_id` and no digests, and format 2 no `refusal`."""

    version: int
    run_id: str | None = None
    settings: Settings
    files: list[str]
    """The environment's arguments that are files in `inputs/`."""
    libraries: dict[str, str]
    modules: list[str] = []
    """What registers the environment. They are named in a message, and never imported."""
    code_digest: str | None = None
    """Of the file that registered the environment, if `--import` read one."""
    observational_episodes: int | None = None
    observational_steps: int | None = None
    data_digest: str | None = None
    guide_digest: str | None = None
    refusal: str | None = None
    """Why the default guide from data was refused, if it was."""


def digest(contents: bytes) -> str:
    """A fingerprint that survives a change of line endings."""
    return hashlib.sha256(contents.replace(b"\r\n", b"\n")).hexdigest()


def data_digest(data: Episodes) -> str:
    """What tells a run's observational data from any other."""
    return digest(data.labels.astype(np.int32).tobytes() + data.starts.astype(np.int64).tobytes())


def file_contents(argument: Any) -> bytes | None:
    """What an environment's argument holds, if it is a file or a machine."""
    if isinstance(argument, RewardMachine):
        return argument.to_text().encode()
    return Path(argument).read_bytes() if isinstance(argument, str) and os.path.isfile(argument) else None


def comparable(settings: Settings, carried: dict[str, bytes] | None = None) -> dict[str, Any]:
    """The settings as one flat table, in which a file stands for its contents wherever it lies.

    `carried` has the contents of files that need not be on this disk, by path.
    """
    table = settings.model_dump(exclude={"env_args", "data_env_args", "hyperparameters"}) | settings.hyperparameters
    table["env"] = display_name(settings.env)
    for option, arguments in (("--env-arg", settings.env_args), ("--data-env-arg", settings.data_env_args)):
        for name, value in arguments.items():
            contents = (carried or {}).get(str(value)) or file_contents(value)
            table[f"{option} {name}"] = value if contents is None else f"<file {digest(contents):.12}>"
    return table


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object that we wrote."""
    text = read_text(path, MEGABYTE)
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _code_digest(env_id: str) -> str | None:
    return None if (source := source_of(env_id)) is None else digest(source)


def _entries(path: Path) -> set[str]:
    return {entry.name for entry in path.glob("*") if not entry.name.startswith(PARTIAL)}


def check_unused(path: Path, advice: str = "choose another") -> None:
    """Refuse anything but a missing or empty folder."""
    if path.exists() and (not path.is_dir() or _entries(path) - {LOCK}):
        raise InputError(f"{path} already exists, and is never overwritten: {advice}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes out of a folder, and clear away what a killed one left half written."""
    path.mkdir(parents=True, exist_ok=True)
    (path / LOCK).touch()
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is being written by another process") from None
    with lock:
        for leftover in path.glob(f"{PARTIAL}*"):
            leftover.unlink()
        yield


class RunFolder:
    """Reads and writes one run, and refuses parts that belong to another."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.log = EpisodeLog(self.path / "episodes.csv")

    @property
    def is_created(self) -> bool:
        """Whether the run has its settings."""
        return (self.path / RECORD).exists()

    def check_only_begun(self) -> None:
        """A run that was killed before its settings were written has its lock, and nothing of anyone else's."""
        names = _entries(self.path)
        if self.path.is_file() or (names and not (LOCK in names and names <= {LOCK, GUIDE, MACHINE, INPUTS})):
            raise InputError(f"{self.path} is not a run, or a damaged one: it has no {RECORD}")

    def create(self, settings: Settings, guide: Guide | None, logs: list[Episodes], refusal: str | None) -> None:
        """Copies the files that the environment reads, so that the run can be moved. The record comes last."""
        copies = {}
        for name, value in settings.env_args.items():
            if (contents := file_contents(value)) is not None:
                copies[name] = f"{INPUTS}/{name}"
                with replacing(self.path / copies[name]) as partial:
                    partial.write_bytes(contents)
        if guide is not None and guide.has_machine:
            guide.machine.save(self.path / MACHINE)
        logged: dict[str, Any] = {}
        if logs:
            logged = {"observational_episodes": sum(map(len, logs)), "data_digest": data_digest(logs[0])}
            logged["observational_steps"] = sum(log.steps for log in logs)
        if settings.needs_data:
            found: Any = guide
            found.save(self.path / GUIDE)
        record = Record(
            version=VERSION,
            run_id=uuid.uuid4().hex,
            settings=settings.model_copy(update={"env_args": settings.env_args | copies}),
            files=list(copies),
            modules=modules_of(settings.env),
            code_digest=_code_digest(settings.env),
            libraries={name: version(name) for name in LIBRARIES},
            guide_digest=self._guide_digest(settings),
            refusal=refusal,
            **logged,
        )
        self._write_record(record)

    def _guide_digest(self, settings: Settings) -> str | None:
        if settings.guide == "none":
            return None
        return digest((self.path / (GUIDE if settings.needs_data else MACHINE)).read_bytes())

    def _write_record(self, record: Record) -> None:
        write_text(self.path / RECORD, record.model_dump_json(indent=2) + "\n")
        self.record = record

    @cached_property
    def record(self) -> Record:
        """`run.json`, in any format."""
        path = self.path / RECORD
        if not self.is_created:
            cause = f"it has no {RECORD}" if self.path.exists() else "no such folder"
            raise InputError(f"{self.path} is not a run: {cause}")
        table = read_json(path)
        check_version(path, "run", table.get("version"), VERSION)
        return Record.parse(table, f"{path} is damaged")

    def settings(self) -> Settings:
        """The run's settings, with the paths of its own copies of files."""
        settings = self.record.settings
        copies = {name: str(self.path / INPUTS / Path(name).name) for name in self.record.files}
        return settings.model_copy(update={"env_args": settings.env_args | copies})

    def find_environment(self, function: MakeEnv | None = None) -> None:
        """Refuse a run whose environment this process does not know. `function` is the one that it was trained on."""
        env_id = self.record.settings.env
        if function is not None:
            if not is_function(env_id) or not callable(function):
                raise InputError(f"`env` is for a run that was trained on a function, and {self.path} has {env_id}")
            register_function(env_id, function)
        if is_registered(env_id):
            return
        if is_function(env_id):
            name = display_name(env_id)
            raise InputError(f"{self.path} was trained on the function {name!r}: open it in Python, with env={name}")
        flags = " ".join(f"--import {shlex.quote(module)}" for module in self.record.modules or ["MODULE_OR_FILE"])
        raise InputError(f"{self.path} needs {env_id}, which is not registered: if you trust its code, pass {flags}")

    @property
    def code_has_changed(self) -> bool:
        """Whether the file that registers the environment is known to differ from the one that it trained with."""
        env_id = self.record.settings.env
        if list(map(name_of, self.record.modules)) != list(map(name_of, modules_of(env_id))):
            return False  # another file brought it in this time, so the digests are of different files
        then, now = self.record.code_digest, _code_digest(env_id)
        return None not in (then, now) and then != now

    @property
    def observational_steps(self) -> int:
        """The steps that were logged before training: a guide's data, or the traces that a machine is learned from."""
        return self.record.observational_steps or int(self.record.settings.hyperparameters.get("trace_steps", 0))

    def was_trained_in_legs(self, checkpoint: Checkpoint) -> bool:
        """In format 1, `legs` ended an episode, and so cleared an LSTM, at each change of subgoal."""
        return checkpoint.run_id is None and read_json(self.path / RECORD)["settings"]["shaping"] == "legs"

    def guide(self) -> Guide | None:
        """The guide that the run was trained with."""
        record, settings = self.record, self.record.settings
        if settings.guide == "none":
            return None
        if settings.needs_data:
            from cgc_envs.guidance.store import load_guide  # loads SciPy

            guide: Any = load_guide(self.path / GUIDE)
        else:
            guide = MachineGuide(RewardMachine.load(self.path / MACHINE))
        if record.guide_digest is not None:
            belongs = record.guide_digest == self._guide_digest(settings)
        else:  # format 1 has only the size of the data, and a second copy of the machine
            same_data = not settings.needs_data or guide.data_steps == record.observational_steps
            has_copy = (self.path / MACHINE).exists()
            belongs = same_data and (not has_copy or guide.machine == RewardMachine.load(self.path / MACHINE))
        if not belongs:
            raise InputError(f"the guide in {self.path} was changed, or belongs to another run")
        found: Guide = guide
        return found

    def checkpoint(self) -> Checkpoint | None:
        """The latest checkpoint, if one has been written."""
        if not (self.path / CHECKPOINT).exists():
            return None
        checkpoint = Checkpoint.load(self.path / CHECKPOINT)
        if checkpoint.run_id and self.record.run_id:
            belongs = checkpoint.run_id == self.record.run_id
        else:
            belongs = self._has_progress_of(checkpoint)
        if not belongs:
            raise InputError(f"{self.path / CHECKPOINT} belongs to another run")
        return checkpoint

    def _has_progress_of(self, checkpoint: Checkpoint) -> bool:
        """Format 1 names no run, but no two runs take the same seconds. Rows that cannot be read say nothing."""
        if not (self.path / PROGRESS).exists():
            return True
        lines = (self.path / PROGRESS).read_bytes().splitlines()[1:]
        for line, stored in zip(lines, checkpoint.progress):
            with suppress(ValueError):
                step, seconds = map(float, line.split(b",")[:2])
                if not np.allclose([step, seconds], stored[:2], rtol=1e-4):
                    return False
        return True

    def episodes(self, checkpoint: Checkpoint) -> Array:
        """The training episodes, as rows of step, length, return and success."""
        return self.log.read() if checkpoint.format_1_episodes is None else checkpoint.format_1_episodes

    def rewind_log(self, checkpoint: Checkpoint) -> None:
        """Make `episodes.csv` end where the checkpoint does."""
        if checkpoint.format_1_episodes is not None:
            self.log.start()
            self.log.append(checkpoint.format_1_episodes)
        elif self.log.path.exists():
            self.log.cut_after(checkpoint.steps)
        else:
            self.log.start()

    def save(self, checkpoint: Checkpoint, settings: Settings) -> None:
        """Write a checkpoint, after its tables. The record follows if the run was extended, or is in format 1."""
        write_csv(self.path / PROGRESS, PROGRESS_COLUMNS, checkpoint.progress.tolist())
        if LEARNED_MACHINE in checkpoint.best:
            write_text(self.path / MACHINE, checkpoint.best[LEARNED_MACHINE].tobytes().decode())
        checkpoint.run_id, checkpoint.format_1_episodes = self.record.run_id or uuid.uuid4().hex, None
        checkpoint.save(self.path / CHECKPOINT)
        changes = {
            "version": VERSION,
            "run_id": checkpoint.run_id,
            "settings": self.record.settings.model_copy(update={"steps": settings.steps}),
            "guide_digest": self.record.guide_digest or self._guide_digest(settings),
        }
        if (record := self.record.model_copy(update=changes)) != self.record:
            self._write_record(record)
