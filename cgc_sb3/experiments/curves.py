"""Learning curves read from runs, and their summary over seeds."""

import json
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PARTIAL
from cgc_envs.machines.several import count_tasks
from cgc_envs.solving import solve_each
from cgc_sb3.environments import display_name, is_ours, task_of
from cgc_sb3.experiments.axes import Point, describe_point
from cgc_sb3.experiments.grid import check_has_efficiency
from cgc_sb3.experiments.job import RESULT
from cgc_sb3.runs.checkpoint import PROGRESS_COLUMNS, Checkpoint
from cgc_sb3.runs.folder import RECORD, RunFolder, comparable, read_json
from cgc_sb3.runs.settings import Controls, Settings

WINDOW_EPISODES = 100
"""For each task."""
TRAINING_POINTS = 200


class Run(NamedTuple):
    """A run that has a learning curve."""

    folder: RunFolder
    settings: Settings
    checkpoint: Checkpoint
    """Without its policies, which are large."""
    result: dict[str, Any]
    """Its final evaluation, if a sweep made one."""

    def column(self, name: str) -> Array:
        """One of `PROGRESS_COLUMNS`."""
        return self.checkpoint.progress[:, PROGRESS_COLUMNS.index(name)]

    def curve(self, metric: str, steps: Array) -> Array:
        """The metric at these steps."""
        if metric in PROGRESS_COLUMNS:
            # Some environments speak of success only when it happens.
            return np.asarray(np.interp(steps, self.column("step"), np.nan_to_num(self.column(metric))))
        # A mean over the latest training episodes, which is what the published tabular curves show.
        ends, lengths, returns, _ = self.folder.episodes(self.checkpoint).T
        totals = np.append(0, np.cumsum(returns if metric == "training_return" else returns / lengths))
        last = np.minimum(np.maximum(ends.searchsorted(steps, "right"), 1), len(ends))
        first = np.maximum(last - WINDOW_EPISODES * self._count_tasks(), 0)
        means = (totals[last] - totals[first]) / np.maximum(last - first, 1)
        return np.asarray(means / self._best_reward_per_step() if metric == "efficiency" else means)

    def _count_tasks(self) -> int:
        settings = self.settings
        task = task_of(settings.env, settings.env_args) if is_ours(settings.env) else settings.stack.task
        return count_tasks(task)

    def _best_reward_per_step(self) -> float:
        """That of the quickest policy, as a mean over the run's tasks."""
        env_args = json.dumps(self.settings.env_args, sort_keys=True)
        return _best_reward_per_step(self.settings.env, env_args)

    def final(self, metric: str) -> float:
        """The metric in the final evaluation, or where that lacks it, at the end of the curve."""
        value = self.result.get(metric)
        return float(self.curve(metric, self.column("step")[-1:])[0] if value is None else value)

    @property
    def reports_success(self) -> bool:
        """Whether its environment has ever said if an episode succeeded."""
        return not np.isnan(self.column("success_rate")).all()

    def seconds(self, steps: Array) -> Array:
        """The training time that it took to get to these steps."""
        return np.asarray(np.interp(steps, np.append(0, self.column("step")), np.append(0, self.column("seconds"))))


@cache
def _best_reward_per_step(env_id: str, env_args: str) -> float:
    check_has_efficiency(env_id)
    solutions = solve_each(env_id, **json.loads(env_args))
    rates = [each.best_return / each.best_steps for each in solutions if each.best_return and each.best_steps]
    if len(rates) < len(solutions):
        raise InputError(f"efficiency needs a task that some policy is sure to be paid for, unlike {env_id}'s")
    return float(np.mean(rates))


class Curve(NamedTuple):
    """The runs that differ only in their seed."""

    world: str
    method: str
    runs: list[Run]

    @property
    def point(self) -> Point:
        """The values that a grid swept."""
        return dict(self.runs[0].result.get("point", {}))

    @property
    def label(self) -> str:
        """The method and the swept values."""
        return ", ".join([self.method, *describe_point(self.point)])

    @property
    def rank(self) -> list[tuple[float, str]]:
        """What sorts curves by their swept values."""
        return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in self.point.values()]

    def steps(self, metric: str) -> Array:
        """Points that every run has reached."""
        shortest = min((run.column("step") for run in self.runs), key=lambda steps: steps[-1])
        return shortest if metric in PROGRESS_COLUMNS else np.linspace(0, shortest[-1], TRAINING_POINTS + 1)[1:]


def find_curves(folders: Iterable[Path]) -> list[Curve]:
    """Those of every run in or under the folders."""
    paths = set[Path]()
    for folder in folders:
        found = [path.parent.resolve() for path in folder.rglob(RECORD) if not path.parent.name.startswith(PARTIAL)]
        if not found:
            raise InputError(f"{folder} holds no runs" if folder.is_dir() else f"{folder}: no such folder")
        paths.update(found)
    namesakes: dict[tuple[str, str, str], dict[str, list[Run]]] = {}
    for run in map(_read_run, sorted(paths)):
        name = str(run.result.get("method") or _describe(run.settings))
        seeded = {"seed": 0} | {f"--env-arg {argument}": 0 for argument in run.result.get("seeded", ())}
        all_but_the_seed = repr(
            sorted((comparable(run.settings) | seeded | {"code": run.folder.record.code_digest}).items())
        )
        key = display_name(run.settings.env), name, repr(run.result.get("point", {}))
        namesakes.setdefault(key, {}).setdefault(all_but_the_seed, []).append(run)
    return [
        Curve(world, name if number == 1 else f"{name} ({number})", _one_for_each_seed(runs))
        for (world, name, _), groups in namesakes.items()
        for number, runs in enumerate(groups.values(), 1)
    ]


def _one_for_each_seed(runs: list[Run]) -> list[Run]:
    """In order of seed. Runs that share a seed are not independent, and would make an interval too narrow."""
    by_seed: dict[int, Run] = {}
    for run in runs:
        seed = run.settings.seed
        first = by_seed.setdefault(seed, run)
        if first is run:
            continue
        both = f"{first.folder.path} and {run.folder.path} have the same settings and the same seed, {seed}"
        if not _have_same_results(first, run):
            raise InputError(f"{both}, but different results: leave one out, or train it with another --seed")
        warnings.warn(f"{both}, so they count as one run", stacklevel=2)
    return [by_seed[seed] for seed in sorted(by_seed)]


def _have_same_results(one: Run, other: Run) -> bool:
    """Apart from the seconds, which differ when a run is repeated."""
    names = [name for name in PROGRESS_COLUMNS if name != "seconds"]
    same_curves = all(np.array_equal(one.column(name), other.column(name), equal_nan=True) for name in names)
    return same_curves and one.result == other.result


def _read_run(path: Path) -> Run:
    folder = RunFolder(path)
    settings, checkpoint = folder.settings(), folder.checkpoint()
    if checkpoint is None or not len(checkpoint.progress):
        raise InputError(f"{path} has no learning curve yet")
    checkpoint.best, checkpoint.learner = {}, {}
    # Format 1 did not say which policy it scored.
    result = {"policy": "best"} | read_json(path / RESULT) if (path / RESULT).exists() else {}
    return Run(folder, settings, checkpoint, result)


def _describe(settings: Settings) -> str:
    parts = [part for part in (settings.algo, settings.guide, settings.shaping) if part != "none"]
    if settings.counterfactual:
        parts.append("counterfactual")
    if settings.agents:
        parts.append(f"{settings.agents} agents")
    controls = settings.model_dump(include=set(Controls.model_fields), exclude_defaults=True)
    return ", ".join([*parts, *(f"{name}={value}" for name, value in controls.items())])


def interquartile_mean(values: Array, axis: int = 0) -> Array:
    """The mean of the middle half."""
    if values.shape[axis] < 4:  # there is nothing to trim, and SciPy's statistics are slow to load
        return np.asarray(values.mean(axis=axis))
    return np.asarray(scipy.stats.trim_mean(values, 0.25, axis=axis))


def summarise_seeds(values: Array) -> tuple[Array, Array, Array]:
    """The interquartile mean over the first axis, and its 95% bootstrap interval."""
    centre = interquartile_mean(values)
    if len(values) < 2:
        return centre, centre, centre
    # The default method gives NaN when all seeds score the same.
    result = scipy.stats.bootstrap(
        (values,), interquartile_mean, n_resamples=2000, batch=200, method="percentile", rng=np.random.default_rng(0)
    )
    return centre, np.asarray(result.confidence_interval.low), np.asarray(result.confidence_interval.high)
