"""One run of an experiment, and doing it wherever it was sent."""

import gc
import json
import os
import re
import tempfile
import threading
import traceback
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from cgc_envs.errors import InputError
from cgc_sb3.environments import has_roles, is_team
from cgc_sb3.experiments.axes import Point
from cgc_sb3.runs import defaults
from cgc_sb3.runs.collecting import collect_from_run
from cgc_sb3.runs.evaluation import evaluate
from cgc_sb3.runs.folder import comparable, digest
from cgc_sb3.runs.settings import Settings, seed_for
from cgc_sb3.runs.training import train
from cgc_sb3.user_modules import import_module

RESULT = "result.json"
# SB3 seeds generators that the whole process shares, so jobs on a worker's threads must take turns.
_one_at_a_time = threading.Lock()


class Logger(NamedTuple):
    """An agent that is trained only to log observational data, as in the paper."""

    settings: Settings
    episodes: int
    epsilon: float


class Module(NamedTuple):
    """Code that the user asked for, which a worker imports before it trains."""

    name: str
    source: bytes | None
    """A file's contents. A module without them must be installed on the worker."""


class Job(NamedTuple):
    """A run to train and score. It carries the contents of its files, since a worker may share no disk with us."""

    method: str
    settings: Settings
    data: str | Logger | None
    """A file's path, a logger, or None for the default."""
    files: dict[str, bytes]
    """By the path under which the settings or `data` name them."""
    eval_env_args: dict[str, Any]
    eval_episodes: int = 1000
    eval_policy: str | None = None
    """Either "best" or "last". None is the last, but lets a finished run of format 1 stand, which scored its best."""
    point: Point = {}
    modules: Sequence[Module] = ()
    seeded: Sequence[str] = ()
    """The environment's arguments that vary with the seed."""

    @property
    def folder(self) -> Path:
        """Its place in the experiment's folder."""
        names = (self.settings.env.rpartition("/")[2], self.method)
        slugs = (re.sub(r"\W+", "-", name.lower()).strip("-")[:200] or "unnamed" for name in names)
        values = (_file_name(f"{name}={value}") for name, value in self.point.items())
        return Path(*slugs, *values, f"seed-{self.settings.seed}")

    def conditions(self) -> dict[str, Any]:
        """All that the result depends on, apart from the run's own settings."""
        data: Any = defaults.DEFAULT_DATA if self.settings.needs_data else None
        if isinstance(self.data, Logger):
            data = self.data._asdict() | {"settings": comparable(self.data.settings, self.files)}
        elif self.data is not None:
            data = digest(self.files[self.data])
        scoring = {"eval_episodes": self.eval_episodes, "eval_policy": self.eval_policy or "last"}
        conditions = {"data": data, **scoring, "cgc-rl": version("cgc-rl")}
        if self.eval_env_args:
            conditions["eval_env_args"] = {
                name: digest(self.files[value]) if str(value) in self.files else value
                for name, value in self.eval_env_args.items()
            }
        return conditions | {Path(name).name: f"<file {digest(code):.12}>" for name, code in self.modules if code}


def _file_name(text: str) -> str:
    """The text itself if every file system keeps it apart from other text, and else something like it."""
    plain = re.sub(r"[^a-z0-9_.=-]+", "-", text.lower())[:80].rstrip(".")
    return text if plain == text else f"{plain}-{digest(text.encode()):.6}"


class Outcome(NamedTuple):
    """What a worker sends back: the files of the finished run, or the cause of its failure."""

    folder: Path
    files: dict[str, bytes]
    error: str | None = None


def scratch_prefix() -> str:
    """How the names of this process's temporary folders start."""
    return f"cgc-job-{os.getpid()}-"


def do_job(job: Job) -> Outcome:
    """Train and score in a temporary folder."""
    try:
        with _one_at_a_time, tempfile.TemporaryDirectory(prefix=scratch_prefix()) as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The data is too thin")  # the run's guide keeps the note
            run = _train_and_score(job, Path(scratch))
            files = {str(path.relative_to(run)): path.read_bytes() for path in run.rglob("*") if path.is_file()}
            return Outcome(job.folder, files)
    except (InputError, OSError, MemoryError) as error:
        return Outcome(job.folder, {}, str(error) or repr(error))
    except Exception:
        return Outcome(job.folder, {}, traceback.format_exc())
    finally:
        gc.collect()  # a model refers to itself, and its buffer must be gone before the next job's is made


def _import(modules: Sequence[Module], scratch: Path) -> None:
    for name, source in modules:
        file = None if source is None else Path(name)
        # Where the worker can see the file itself, the file can also import its neighbours.
        if source is not None and not (os.path.isfile(name) and Path(name).read_bytes() == source):
            file = scratch / Path(name).name
            file.write_bytes(source)
        import_module(name, file)


def _train_and_score(job: Job, scratch: Path) -> Path:
    _import(job.modules, scratch)
    copies = {path: scratch / f"{number}-{Path(path).name}" for number, path in enumerate(job.files)}
    for path, copy in copies.items():
        copy.write_bytes(job.files[path])

    def local(value: Any) -> Any:
        return copies.get(value, value) if isinstance(value, str) else value

    def train_here(settings: Settings, folder: Path, **changes: Any) -> None:
        changes["env_args"] = {name: local(value) for name, value in settings.env_args.items()}
        changes["data_env_args"] = {name: local(value) for name, value in settings.data_env_args.items()}
        if is_team(settings.env) and not has_roles(settings.env):  # PettingZoo's tell their own size
            changes["agents"] = None
        train(out=folder, resumable=False, **dict(settings) | changes)  # the folder dies with the job

    data, run = local(job.data), scratch / "run"
    if isinstance(logger := job.data, Logger):
        seed = seed_for("data", job.settings.seed)
        train_here(logger.settings, scratch / "logger", seed=seed)
        data = collect_from_run(scratch / "logger", job.settings.env, {}, logger.episodes, seed, logger.epsilon)
    train_here(job.settings, run, data=data)
    changed = {name: local(value) for name, value in job.eval_env_args.items()}
    result = evaluate(run, job.eval_episodes, job.settings.seed, job.eval_policy != "best", changed)
    record = {"method": job.method, "point": job.point, "seeded": job.seeded, **result, "conditions": job.conditions()}
    (run / RESULT).write_text(json.dumps(record, indent=2))
    return run
