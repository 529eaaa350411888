"""Figures and tables of learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

import cgc_envs
from cgc_envs.errors import InputError, check_choice
from cgc_envs.render.figures import drawing
from cgc_sb3.experiments.curves import Run, common_steps, find_runs, interquartile_mean, summarise_seeds
from cgc_sb3.experiments.grid import METRICS
from cgc_sb3.experiments.sweep import EXPERIMENT, read_record
from cgc_sb3.runs.folder import write_csv

AXIS_NAMES = {
    "success_rate": "Success rate, greedy",
    "mean_steps": "Steps an episode, greedy",
    "mean_return": "Return, greedy",
    "training_return": "Return, last 100 training episodes",
    "reward_per_step": "Reward per step, last 100 episodes",
}
CURVE_COLUMNS = ("world", "method", "metric", "seeds", "step", "seconds", "iqm", "low", "high")
SCORES = ("success_rate", "mean_steps", "mean_success_steps", "mean_return", "train_steps", "observational_steps")
SUFFIXES = (".png", ".svg", ".csv")


def plot(folders: Sequence[Path], stem: Path, metric: str | None = None) -> list[dict[str, Any]]:
    """Write `stem` as PNG, SVG and CSV: the interquartile mean with 95% bootstrap intervals. Gives a summary."""
    records: list[Any] = [read_record(folder / EXPERIMENT) for folder in folders if (folder / EXPERIMENT).exists()]
    figure = records[0]["figure"] if records else {}
    if metric not in (None, figure.get("metric")):
        figure = {}
    check_choice("metric", metric := metric or figure.get("metric", METRICS[0]), METRICS)
    order = [method for record in records for method in record["methods"]]
    groups = dict(
        sorted(find_runs(folders).items(), key=lambda item: (item[0][0], [*order, item[0][1]].index(item[0][1])))
    )
    worlds = list(dict.fromkeys(world for world, _ in groups))
    rows, summary, methods = [], [], list(dict.fromkeys(method for _, method in groups))
    png, svg, table = (Path(f"{stem}{suffix}") for suffix in SUFFIXES)
    with drawing(11, 3.9 * len(worlds) + 0.25 * (len(methods) // 3 + 1), png, svg) as picture:
        panels = dict(zip(worlds, picture.subplots(len(worlds), 2, squeeze=False, sharey="row")))
        for (world, method), runs in groups.items():
            steps = common_steps(runs, metric)
            values = np.array([run.curve(metric, steps) for run in runs]) / figure.get("scale", 1)
            seconds = interquartile_mean(np.array([run.seconds(steps) for run in runs]))
            centre, low, high = summarise_seeds(values)
            colour = f"C{methods.index(method)}"
            for axes, x in zip(panels[world], (steps, seconds)):
                axes.plot(x, centre, color=colour, label=f"{method} ({len(runs)} seed{'s' * (len(runs) > 1)})")
                axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
            rows += [(world, method, metric, len(runs), *point) for point in zip(steps, seconds, centre, low, high)]
            summary.append(
                {"world": world, "method": method, "seeds": len(runs), "final": float(centre[-1]), **_scores(runs)}
            )
            if "threshold" in figure:
                crossed = steps[np.median(values, axis=0) >= figure["threshold"]]
                summary[-1]["median_steps_to_threshold"] = float(crossed[0]) if len(crossed) else None
        legend: dict[str, Any] = {}
        for world, pair in panels.items():
            optimum = figure.get("optimum") or _optimum(
                [runs[0] for key, runs in groups.items() if key[0] == world], metric
            )
            for axes, name in zip(pair, ("Training steps", "Seconds of training")):
                if optimum is not None:
                    axes.axhline(optimum, color="0.3", linestyle="--", linewidth=1, label="exact optimum")
                axes.set_xlabel(name)
                axes.grid(alpha=0.25)
                axes.spines[["top", "right"]].set_visible(False)
                legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels())}
            pair[0].xaxis.set_major_formatter(EngFormatter(sep=""))
            pair[0].set_ylabel(AXIS_NAMES[metric] + (f" ÷ {figure['scale']}" if "scale" in figure else ""))
            pair[0].set_title(figure.get("title", world), loc="left")
        picture.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    write_csv(table, CURVE_COLUMNS, rows)
    return summary


def _scores(runs: list[Run]) -> dict[str, list[Any]]:
    """Each seed's final evaluation, where a sweep made one."""
    evaluated = [run for run in runs if run.result]
    scores = {name: [run.result.get(name) for run in evaluated] for name in SCORES}
    return {"seed": [run.settings["seed"] for run in evaluated], **scores}


def write_results(summary: list[dict[str, Any]], path: Path) -> None:
    columns = ("seed", *SCORES)
    rows = [
        (entry["world"], entry["method"], *row) for entry in summary for row in zip(*map(entry.__getitem__, columns))
    ]
    write_csv(path, ("world", "method", *columns), rows)


def _optimum(runs: list[Run], metric: str) -> float | None:
    """The solver's value, if all these methods are lone agents in one and the same world."""
    first = runs[0].settings
    if any(
        run.settings["agents"] or run.settings["inputs"] or run.settings["env_args"] != first["env_args"]
        for run in runs
    ):
        return None
    try:
        solution = cgc_envs.solve(first["env"], **first["env_args"])
    except InputError:  # too large to solve, or not registered here
        return None
    values = {"success_rate": 1.0, "mean_steps": solution.best_steps, "reward_per_step": None}
    return solution.best_steps and values.get(metric, solution.best_return)
