"""Figures and tables of learning curves, and of results against a swept value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.ticker import EngFormatter

import cgc_envs
from cgc_envs.errors import InputError, check_choice
from cgc_envs.render.figures import drawing
from cgc_sb3.experiments.axes import describe_point
from cgc_sb3.experiments.curves import Curve, find_curves, interquartile_mean, summarise_seeds
from cgc_sb3.experiments.grid import Figure
from cgc_sb3.experiments.sweep import read_experiment
from cgc_sb3.runs.tables import write_csv

AXIS_NAMES = {
    "success_rate": "Success rate, greedy",
    "mean_steps": "Steps an episode, greedy",
    "mean_return": "Return, greedy",
    "training_return": "Return, recent training episodes",
    "reward_per_step": "Reward per step, recent episodes",
    "efficiency": "Reward per step ÷ the best",
}
CURVE_COLUMNS = ("world", "method", "metric", "seeds", "step", "seconds", "iqm", "low", "high")
SWEEP_COLUMNS = ("world", "method", "metric", "seeds", "swept", "value", "iqm", "low", "high")
SCORES = ("success_rate", "mean_steps", "mean_success_steps", "mean_return", "train_steps", "observational_steps")
RESULT_COLUMNS = ("seed", *SCORES, "policy")
PANEL_WIDTH, PANEL_HEIGHT = 5.5, 3.9
LEGEND_LETTERS_AN_INCH = 14
DASHES = ("-", "--", ":", "-.")


class Sheet(NamedTuple):
    """A figure that is being drawn."""

    panels: dict[str, Any]
    """A row of axes for each world."""
    legend: dict[str, Any]
    """The line that goes with each label."""


def plot(folders: Sequence[Path], pictures: Sequence[Path], table: Path, **changes: Any) -> list[dict[str, Any]]:
    """Draw learning curves: the interquartile mean over seeds, with 95% bootstrap intervals.

    :param folders: The runs in and under these are drawn.
    :param pictures: The files to draw in.
    :param table: A CSV file for the points.
    :param changes: Keys of `Figure`, in place of the experiment's own.
    :return: A summary of each curve.
    """
    curves, figure = _read(folders, changes)
    labels = list(dict.fromkeys(curve.label for curve in curves))
    rows, summary = list[Any](), list[dict[str, Any]]()
    with _sheet(curves, figure, labels, ("Training steps", "Seconds of training")[: figure.panels], pictures) as sheet:
        for curve in curves:
            steps, n_seeds, look = curve.steps(figure.metric), len(curve.runs), _look(labels.index(curve.label))
            values = np.array([run.curve(figure.metric, steps) for run in curve.runs]) / figure.scale
            seconds = interquartile_mean(np.array([run.seconds(steps) for run in curve.runs]))
            centre, low, high = summarise_seeds(values)
            for axes, x in zip(sheet.panels[curve.world], (steps, seconds)):
                (sheet.legend[_with_seeds(curve.label, [curve])],) = axes.plot(x, centre, **look)
                axes.fill_between(x, low, high, color=look["color"], alpha=0.18, linewidth=0)
            points = zip(steps, seconds, centre, low, high)
            rows += [(curve.world, curve.label, figure.metric, n_seeds, *point) for point in points]
            summary.append(_summary(figure.metric, curve, float(centre[-1])))
            if figure.threshold is not None:
                margin = np.median(values, axis=0) - figure.threshold
                passed = steps[margin <= 0 if figure.metric == "mean_steps" else margin >= 0]
                summary[-1]["median_steps_to_threshold"] = float(passed[0]) if len(passed) else None
        for by_steps, *_ in sheet.panels.values():
            by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    write_csv(table, CURVE_COLUMNS, rows)
    return summary


def plot_sweep(
    folders: Sequence[Path], pictures: Sequence[Path], table: Path, x: str, **changes: Any
) -> list[dict[str, Any]]:
    """Draw final results against the swept value `x`. The other arguments and the result are as for `plot`.

    There is a line for each method and each combination of the other swept values. A method that does not sweep
    `x` is a level line.
    """
    curves, figure = _read(folders, changes)
    check_choice("swept value", x, list(dict.fromkeys(name for curve in curves for name in curve.point)))
    ticks = [curve.point[x] for curve in curves if x in curve.point]
    is_numeric = all(type(tick) in (int, float) for tick in ticks)
    lines: dict[str, dict[str, list[Curve]]] = {}
    for curve in curves:
        others = describe_point({name: value for name, value in curve.point.items() if name != x})
        lines.setdefault(", ".join([curve.method, *others]), {}).setdefault(curve.world, []).append(curve)
    rows, summary = list[Any](), list[dict[str, Any]]()
    with _sheet(curves, figure, list(lines), [x], pictures) as sheet:
        for number, (label, by_world) in enumerate(lines.items()):
            for world, line in by_world.items():
                (axes,), look = sheet.panels[world], _look(number)
                finals = (np.array([run.final(figure.metric) for run in curve.runs]) for curve in line)
                centre, low, high = np.array([summarise_seeds(values / figure.scale) for values in finals]).T
                places = [curve.point.get(x) if is_numeric else str(curve.point.get(x, "")) for curve in line]
                if x in line[0].point:
                    (drawn,) = axes.plot(places, centre, marker="o", **look)
                    axes.fill_between(places, low, high, color=look["color"], alpha=0.18, linewidth=0)
                else:
                    drawn = axes.axhline(centre[0], **look)
                    axes.axhspan(low[0], high[0], color=look["color"], alpha=0.18, linewidth=0)
                sheet.legend[_with_seeds(label, line)] = drawn
                for curve, *point in zip(line, places, centre, low, high):
                    rows.append((world, label, figure.metric, len(curve.runs), x, *point))
                summary += map(partial(_summary, figure.metric), line, centre.tolist())
    write_csv(table, SWEEP_COLUMNS, rows)
    return summary


def _read(folders: Sequence[Path], changes: dict[str, Any]) -> tuple[list[Curve], Figure]:
    """The curves in the experiment's order, and how to draw them."""
    records = list(filter(None, map(read_experiment, folders)))
    own = records[0].figure if records else Figure()
    order = [method for record in records for method in record.methods]
    curves = find_curves(folders)
    curves.sort(key=lambda curve: (curve.world, [*order, curve.method].index(curve.method), curve.rank))
    table = own.model_dump(exclude_unset=True)
    if changes.get("metric", own.metric) != own.metric:  # these were for another metric
        table = {key: value for key, value in table.items() if key not in ("scale", "optimum", "threshold")}
    figure = Figure.parse(table | changes)
    silent = [curve for curve in curves if not all(run.reports_success for run in curve.runs)]
    if silent and figure.metric == "success_rate":
        if "metric" in changes:
            raise InputError(
                f"{silent[0].world} does not report success: choose another --metric, or train it with a --task"
            )
        figure = figure.model_copy(update={"metric": "mean_return", "optimum": None, "threshold": None})
    return curves, figure


@contextmanager
def _sheet(
    curves: list[Curve], figure: Figure, labels: list[str], x_names: Sequence[str], pictures: Sequence[Path]
) -> Iterator[Sheet]:
    """Empty panels, a column for each of `x_names`. On leaving they get their names and legend, and are saved."""
    worlds = list(dict.fromkeys(curve.world for curve in curves))
    width = figure.size[0] if figure.size else PANEL_WIDTH * len(x_names)
    longest = max(map(len, labels)) + len("---- (10 seeds)")
    n_columns = min(3, max(1, int(width * LEGEND_LETTERS_AN_INCH / longest)))
    height = figure.size[1] if figure.size else PANEL_HEIGHT * len(worlds) + 0.25 * (len(labels) // n_columns + 1)
    for_print: Any = {"pdf.fonttype": 42, "font.size": 10 if width >= 5 else 8}  # journals refuse Type 3 fonts
    with matplotlib.rc_context(for_print), drawing(width, height, *pictures) as picture:
        rows = picture.subplots(len(worlds), len(x_names), squeeze=False, sharey="row")
        panels, legend = sheet = Sheet(dict(zip(worlds, rows)), {})
        yield sheet
        for world, row in panels.items():
            optimum = _optimum([curve for curve in curves if curve.world == world], figure)
            for axes, name in zip(row, x_names):
                if optimum is not None:
                    legend["exact optimum"] = axes.axhline(optimum, color="0.3", linestyle="--", linewidth=1)
                axes.set_xlabel(name)
                axes.grid(alpha=0.25)
                axes.spines[["top", "right"]].set_visible(False)
            row[0].set_ylabel(AXIS_NAMES[figure.metric] + ("" if figure.scale == 1 else f" ÷ {figure.scale:g}"))
            if figure.title is None or len(worlds) > 1:
                row[0].set_title(world, loc="left")
        if figure.title:
            picture.suptitle(figure.title)
        picture.legend(
            legend.values(), legend.keys(), loc="outside lower center", ncols=n_columns, frameon=False, fontsize="small"
        )


def _look(number: int) -> dict[str, str]:
    """Matplotlib has ten colours, so further lines are dashed."""
    return {"color": f"C{number}", "linestyle": DASHES[number // 10 % len(DASHES)]}


def _with_seeds(label: str, curves: list[Curve]) -> str:
    n_seeds = min(len(curve.runs) for curve in curves)
    return f"{label} ({n_seeds} {'seed' if n_seeds == 1 else 'seeds'})"


def _summary(metric: str, curve: Curve, final: float) -> dict[str, Any]:
    """With each seed's final evaluation, where a sweep made one."""
    results = [run.result | {"seed": run.settings.seed} for run in curve.runs if run.result]
    columns = {name: [result.get(name) for result in results] for name in RESULT_COLUMNS}
    names = {"world": curve.world, "method": curve.method, "point": curve.point}
    return {**names, "seeds": len(curve.runs), **columns, "metric": metric, "final": final}


def write_results(summary: list[dict[str, Any]], path: Path) -> None:
    """Write what `plot` gave as a CSV with a row for each run, and a column for each swept value."""
    swept = list(dict.fromkeys(name for entry in summary for name in entry["point"]))
    rows = [
        (entry["world"], entry["method"], *map(entry["point"].get, swept), *row)
        for entry in summary
        for row in zip(*(entry[name] for name in RESULT_COLUMNS))
    ]
    write_csv(path, ("world", "method", *swept, *RESULT_COLUMNS), rows)


def _optimum(curves: list[Curve], figure: Figure) -> float | None:
    """The figure's own. Else the solver's, if all these methods are lone agents in one and the same world."""
    if figure.optimum is not None:
        return figure.optimum
    runs = [curve.runs[0] for curve in curves]
    first = runs[0].settings
    if runs[0].result.get("seeded"):
        return None
    if any(run.settings.agents or run.folder.record.files or run.settings.env_args != first.env_args for run in runs):
        return None
    if any(run.result.get("conditions", {}).get("eval_env_args") for run in runs):
        return None
    try:
        solution = cgc_envs.solve(first.env, **first.env_args)
    except InputError:  # too large to solve, no World, or not registered here
        return None
    best = {
        "success_rate": solution.max_success_rate or None,
        "mean_return": solution.max_return,
        "training_return": solution.max_return,
        # The quickest policy's steps are no bound if the step limit cuts it short.
        "mean_steps": solution.best_steps if solution.max_success_rate > 1 - 1e-6 else None,
    }.get(figure.metric)
    return None if best is None else best / figure.scale
