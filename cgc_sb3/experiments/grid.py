"""An experiment: worlds × methods × seeds, read from TOML."""

import re
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cgc_envs.envs.registry import full_id
from cgc_envs.errors import InputError, check_choice, check_count
from cgc_envs.files import MEGABYTE, check_version, read_text
from cgc_sb3.runs.settings import Settings

VERSION = 1
PAPERS = Path(__file__).parent / "papers"
MAX_RUNS = 100_000
METRICS = ("success_rate", "mean_steps", "mean_return", "training_return", "reward_per_step")
_OPTIONS = (*(option.name for option in fields(Settings) if option.name not in ("env", "seed")), "data", "logger")
_KEYS = ("version", "worlds", "algorithms", "seeds", "eval_episodes", "figure", "quick", *_OPTIONS)
QUICK_STEPS, QUICK_SEEDS, QUICK_EPISODES = 10_000, 2, 100


@dataclass(frozen=True)
class Job:
    """One run. It carries the contents of its files, since a worker may share no disk with us."""

    method: str
    env: str
    seed: int
    options: dict[str, Any]
    eval_episodes: int
    files: dict[str, tuple[str, bytes]] = field(default_factory=dict, repr=False)
    """The name and contents of each file among the environment's arguments, and of `data`."""

    @property
    def folder(self) -> Path:
        return Path(_slug(self.env.rpartition("/")[2]), _slug(self.method), f"seed-{self.seed}")


@dataclass(frozen=True)
class Experiment:
    jobs: list[Job]
    figure: dict[str, Any]


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-") or "unnamed"


def paper_names() -> list[str]:
    return sorted(path.stem for path in PAPERS.glob("*.toml"))


def load_experiment(name: str, seeds: int | None = None, quick: bool = False) -> Experiment:
    """`name` is one of `paper_names()`, or the path of a grid."""
    path = Path(name)
    if path.suffix.lower() != ".toml":
        check_choice("experiment", name, paper_names())
        path = PAPERS / f"{name}.toml"
    text = read_text(path, MEGABYTE)
    try:
        return _from_table(_table(tomllib.loads(text), _KEYS), path.parent, seeds, quick)
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _table(value: object, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"expected a table, not {value!r}")
    for key in value if keys else ():
        check_choice("key", key.lower(), keys or ())
    return {key.lower(): entry for key, entry in value.items()}


def _list(table: dict[str, Any], key: str) -> list[Any]:
    if not table.get(key):
        raise InputError(f"`{key}` must list at least one")
    return list(table[key]) if isinstance(table[key], list) else [table[key]]


def _merged(*layers: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key in layer.keys() & _OPTIONS:
            is_table = key in ("env_args", "hyperparameters", "logger")
            merged[key] = merged.get(key, {}) | _table(layer[key]) if is_table else layer[key]
    return merged


def _from_table(table: dict[str, Any], folder: Path, n_seeds: int | None, quick: bool) -> Experiment:
    check_version("the grid", "grid", table.get("version", VERSION), VERSION)
    listed = n_seeds or (QUICK_SEEDS if quick else table.get("seeds", 5))
    seeds = listed if isinstance(listed, list) else range(check_count("seeds", listed, high=MAX_RUNS))
    episodes = QUICK_EPISODES if quick else check_count("eval_episodes", table.get("eval_episodes", 1000))
    figure = _table(table.get("figure", {}), ("metric", "scale", "threshold", "optimum", "title"))
    check_choice("metric", figure.get("metric", METRICS[0]), METRICS)
    jobs: dict[Path, Job] = {}
    for env in map(full_id, _list(table, "worlds")):
        for entry in _list(table, "algorithms"):
            method = _table({"algo": entry} if isinstance(entry, str) else entry, ("name", "quick", *_OPTIONS))
            shortened = [{"steps": QUICK_STEPS}, _table(table.get("quick", {})), _table(method.get("quick", {}))]
            options, files = _merged(table, method, *shortened * quick), {}
            for key, value in [*options.get("env_args", {}).items(), ("data", options.get("data"))]:
                if isinstance(value, str) and (folder / value).is_file():
                    files[key] = Path(value).name, (folder / value).read_bytes()
                elif key == "data" and value is not None:
                    raise InputError(f"{folder / str(value)}: no such file")
            plain = {key: value for key, value in options.items() if key not in ("data", "logger")}
            paths = {key: str(folder / value) for key, value in options.get("env_args", {}).items() if key in files}
            settings = Settings(env, **plain | {"env_args": plain.get("env_args", {}) | paths}).completed()
            for seed in seeds:
                job = Job(
                    str(method.get("name", settings.algo)),
                    env,
                    check_count("a seed", seed, low=0),
                    options,
                    episodes,
                    files,
                )
                if jobs.setdefault(job.folder, job) is not job:
                    raise InputError(
                        f"{job.folder} is listed twice: give each algorithm its own `name`, and each seed once"
                    )
                if len(jobs) > MAX_RUNS:
                    raise InputError(f"more than the limit of {MAX_RUNS:,} runs")
    return Experiment(list(jobs.values()), figure)
