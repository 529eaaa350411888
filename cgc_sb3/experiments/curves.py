"""Learning curves read from runs, and their summary over seeds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_sb3.experiments.sweep import read_record
from cgc_sb3.experiments.worker import RESULT
from cgc_sb3.runs.folder import PROGRESS_COLUMNS, SETTINGS, RunFolder

WINDOW_EPISODES = 100
TRAINING_POINTS = 200


@dataclass(frozen=True)
class Run:
    settings: dict[str, Any]
    result: dict[str, Any]
    progress: Array
    episodes: Array

    def curve(self, metric: str, steps: Array) -> Array:
        if metric in PROGRESS_COLUMNS:
            return np.asarray(np.interp(steps, self.progress[:, 0], self.progress[:, PROGRESS_COLUMNS.index(metric)]))
        # A mean over the latest training episodes, which is what the published tabular curves show.
        ends, lengths, returns, _ = self.episodes.T
        totals = np.append(0, np.cumsum(returns / lengths if metric == "reward_per_step" else returns))
        last = np.minimum(np.maximum(ends.searchsorted(steps, "right"), 1), len(ends))
        first = np.maximum(last - WINDOW_EPISODES, 0)
        return np.asarray((totals[last] - totals[first]) / np.maximum(last - first, 1))

    def seconds(self, steps: Array) -> Array:
        return np.asarray(np.interp(steps, np.append(0, self.progress[:, 0]), np.append(0, self.progress[:, 1])))


def find_runs(folders: Iterable[Path]) -> dict[tuple[str, str], list[Run]]:
    """Every run in or under the folders, by world and method. Runs that differ only in seed are one method."""
    groups: dict[tuple[str, str], list[Run]] = {}
    paths = []
    for folder in folders:
        found = [path for path in folder.rglob(SETTINGS) if not path.parent.name.startswith(".partial-")]
        if not found:
            raise InputError(f"{folder} holds no runs" if folder.is_dir() else f"{folder}: no such folder")
        paths += found
    for path in sorted({path.resolve() for path in paths}):
        run = RunFolder(path.parent)
        settings, checkpoint = run.record()["settings"], run.checkpoint()
        if checkpoint is None or not len(checkpoint.progress):
            raise InputError(f"{run.path} has no learning curve yet")
        result: dict[str, Any] = read_record(run.path / RESULT) if (run.path / RESULT).exists() else {}
        inputs = {file.name: file.read_bytes() for file in run.path.glob("inputs/*")}
        name, copies = str(result.get("method") or _describe(settings)), 1
        while (key := (settings["env"], name + f" ({copies})" * (copies > 1))) in groups:
            if groups[key][0].settings | {"seed": 0} == settings | {"seed": 0, "inputs": inputs}:
                break
            copies += 1
        groups.setdefault(key, []).append(
            Run(settings | {"inputs": inputs}, result, checkpoint.progress, checkpoint.episodes)
        )
    return {key: sorted(runs, key=lambda run: run.settings["seed"]) for key, runs in groups.items()}


def _describe(settings: dict[str, Any]) -> str:
    parts = [settings["algo"], *(settings[key] for key in ("guide", "shaping") if settings[key] != "none")]
    parts += ["counterfactual"] * settings["counterfactual"] + [f"{settings['agents']} agents"] * bool(
        settings["agents"]
    )
    return ", ".join(parts)


def common_steps(runs: list[Run], metric: str) -> Array:
    shortest = min((run.progress[:, 0] for run in runs), key=lambda steps: steps[-1])
    return shortest if metric in PROGRESS_COLUMNS else np.linspace(0, shortest[-1], TRAINING_POINTS + 1)[1:]


def interquartile_mean(values: Array, axis: int = 0) -> Array:
    return np.asarray(stats.trim_mean(values, 0.25, axis=axis))


def summarise_seeds(values: Array) -> tuple[Array, Array, Array]:
    """The interquartile mean over the first axis, and its 95% bootstrap interval."""
    centre = interquartile_mean(values)
    if len(values) < 2:
        return centre, centre, centre
    # The default method gives NaN when all seeds score the same.
    result = stats.bootstrap(
        (values,), interquartile_mean, n_resamples=2000, batch=200, method="percentile", rng=np.random.default_rng(0)
    )
    return centre, np.asarray(result.confidence_interval.low), np.asarray(result.confidence_interval.high)
