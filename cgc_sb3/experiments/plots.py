"""Figures and tables of learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

import cgc_envs
from cgc_envs.errors import InputError, check_choice
from cgc_envs.render.figures import drawing
from cgc_sb3.experiments.curves import Curve, find_curves, interquartile_mean, summarise_seeds
from cgc_sb3.experiments.grid import METRICS, Figure
from cgc_sb3.experiments.sweep import read_experiment
from cgc_sb3.runs.tables import write_csv

AXIS_NAMES = {
    "success_rate": "Success rate, greedy",
    "mean_steps": "Steps an episode, greedy",
    "mean_return": "Return, greedy",
    "training_return": "Return, last 100 training episodes",
    "reward_per_step": "Reward per step, last 100 episodes",
}
CURVE_COLUMNS = ("world", "method", "metric", "seeds", "step", "seconds", "iqm", "low", "high")
SCORES = ("success_rate", "mean_steps", "mean_success_steps", "mean_return", "train_steps", "observational_steps")
RESULT_COLUMNS = ("seed", *SCORES, "policy")


def plot(
    folders: Sequence[Path], pictures: Sequence[Path], table: Path, metric: str | None = None
) -> list[dict[str, Any]]:
    """Draw the interquartile mean over seeds, with 95% bootstrap intervals.

    :param folders: The runs in and under these are drawn.
    :param pictures: The files to draw in.
    :param table: A CSV file for the points.
    :param metric: One of `METRICS`; by default the experiment's own.
    :return: A summary of each curve.
    """
    records = list(filter(None, map(read_experiment, folders)))
    figure = records[0].figure if records else Figure()
    if metric not in (None, figure.metric):  # the scale, the optimum and the threshold were for another metric
        check_choice("metric", metric, METRICS)
        figure = Figure.parse({"metric": metric, "title": figure.title})
    order = [method for record in records for method in record.methods]
    curves = sorted(find_curves(folders), key=lambda curve: (curve.world, [*order, curve.method].index(curve.method)))
    worlds = list(dict.fromkeys(curve.world for curve in curves))
    methods = list(dict.fromkeys(curve.method for curve in curves))
    rows, summary, legend = list[Any](), [], {}
    with drawing(11, 3.9 * len(worlds) + 0.25 * (len(methods) // 3 + 1), *pictures) as picture:
        panels = dict(zip(worlds, picture.subplots(len(worlds), 2, squeeze=False, sharey="row")))
        for curve in curves:
            steps, n_seeds, colour = curve.steps(figure.metric), len(curve.runs), f"C{methods.index(curve.method)}"
            values = np.array([run.curve(figure.metric, steps) for run in curve.runs]) / figure.scale
            seconds = interquartile_mean(np.array([run.seconds(steps) for run in curve.runs]))
            centre, low, high = summarise_seeds(values)
            label = f"{curve.method} ({n_seeds} {'seed' if n_seeds == 1 else 'seeds'})"
            for axes, x in zip(panels[curve.world], (steps, seconds)):
                (legend[label],) = axes.plot(x, centre, color=colour)
                axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            points = zip(steps, seconds, centre, low, high)
            rows += [(curve.world, curve.method, figure.metric, n_seeds, *point) for point in points]
            summary.append(_summary(curve) | {"final": float(centre[-1])})
            if figure.threshold is not None:
                margin = np.median(values, axis=0) - figure.threshold
                passed = steps[margin <= 0 if figure.metric == "mean_steps" else margin >= 0]
                summary[-1]["median_steps_to_threshold"] = float(passed[0]) if len(passed) else None
        for world, (by_steps, by_seconds) in panels.items():
            optimum = _optimum([curve for curve in curves if curve.world == world], figure)
            for axes, name in ((by_steps, "Training steps"), (by_seconds, "Seconds of training")):
                if optimum is not None:
                    legend["exact optimum"] = axes.axhline(optimum, color="0.3", linestyle="--", linewidth=1)
                axes.set_xlabel(name)
                axes.grid(alpha=0.25)
                axes.spines[["top", "right"]].set_visible(False)
            by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
            by_steps.set_ylabel(AXIS_NAMES[figure.metric] + ("" if figure.scale == 1 else f" ÷ {figure.scale:g}"))
            by_steps.set_title(world if figure.title is None else figure.title, loc="left")
        picture.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    write_csv(table, CURVE_COLUMNS, rows)
    return summary


def _summary(curve: Curve) -> dict[str, Any]:
    """With each seed's final evaluation, where a sweep made one."""
    results = [run.result | {"seed": run.settings.seed} for run in curve.runs if run.result]
    columns = {name: [result.get(name) for result in results] for name in RESULT_COLUMNS}
    return {"world": curve.world, "method": curve.method, "seeds": len(curve.runs), **columns}


def write_results(summary: list[dict[str, Any]], path: Path) -> None:
    """Write what `plot` gave as a CSV with a row for each run."""
    rows = [
        (entry["world"], entry["method"], *row)
        for entry in summary
        for row in zip(*(entry[name] for name in RESULT_COLUMNS))
    ]
    write_csv(path, ("world", "method", *RESULT_COLUMNS), rows)


def _optimum(curves: list[Curve], figure: Figure) -> float | None:
    """The figure's own. Else the solver's, if all these methods are lone agents in one and the same world."""
    if figure.optimum is not None:
        return figure.optimum
    runs = [curve.runs[0] for curve in curves]
    first = runs[0].settings
    if any(run.settings.agents or run.folder.record.files or run.settings.env_args != first.env_args for run in runs):
        return None
    try:
        solution = cgc_envs.solve(first.env, **first.env_args)
    except InputError:  # too large to solve, or not registered here
        return None
    if solution.best_steps is None or figure.metric == "reward_per_step":
        return None
    best: Any = {"success_rate": 1.0, "mean_steps": solution.best_steps}.get(figure.metric, solution.best_return)
    return float(best / figure.scale)
