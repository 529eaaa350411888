"""Commands on experiments."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cgc_sb3.cli import options


@click.command()
@click.argument("name", metavar="NAME-or-GRID.toml")
@click.option("--out", type=options.PATH, help="Finished runs in it are skipped.  [default: runs/NAME]")
@click.option("--seeds", type=options.COUNT, help="[default: the experiment's own number]")
@click.option("--quick", is_flag=True, help="A short form, to see that it works.")
@click.option("--jobs", type=options.COUNT, help="Parallel runs; 1 is serial.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@options.imports
@options.as_json
def reproduce(
    name: str, out: Path | None, seeds: int | None, quick: bool, jobs: int | None, scheduler: str | None, as_json: bool
) -> int:
    """Run an experiment, and draw its figure.

    NAME is locked-doors, ablations, letter-world, office, office-tasks, craft, water, two-keys, memory, teams or
    point-maze.
    """
    from cgc_sb3.experiments import plots
    from cgc_sb3.experiments.grid import load_experiment, swept_names
    from cgc_sb3.experiments.sweep import check_usable, run_sweep
    from cgc_sb3.runs.folder import locked

    if scheduler:
        options.refuse_given("with --scheduler, whose cluster has its own workers", "jobs")
    modules = click.get_current_context().meta[options.IMPORTED]
    experiment, summary = load_experiment(name, seeds, quick, modules), []
    out = out or Path("runs", Path(name).stem + ("-quick" if quick else ""))
    check_usable(out)
    with locked(out):
        failures = run_sweep(experiment, out, jobs or -1, scheduler, progress_bar=True)
        for folder, cause in failures.items():
            options.tell(f"Failed: {folder}: {cause}")
        if len(failures) < len(experiment.jobs):
            summary = plots.plot([out], [out / f"curves{suffix}" for suffix in options.PICTURES], out / "curves.csv")
        if swept := swept_names([job for job in experiment.jobs if job.folder not in failures]):
            x = experiment.figure.x if experiment.figure.x in swept else swept[0]
            plots.plot_sweep([out], [out / f"sweep{suffix}" for suffix in options.PICTURES], out / "sweep.csv", x)
        plots.write_results(summary, out / "results.csv")
    record = {"out": str(out), "results": summary, "failed": {str(folder): cause for folder, cause in failures.items()}}
    options.emit(
        as_json, record, "\n".join([*map(_line, summary), f"The runs, the figure and the tables are in {out}."])
    )
    return int(bool(failures))


def _line(entry: dict[str, Any], is_curve: bool = True) -> str:
    from cgc_sb3.experiments.axes import describe_point

    line = ", ".join([entry["world"], entry["method"], *describe_point(entry["point"])])
    metric, final = entry["metric"], f"{entry['final']:.4g}"
    line += f": its curve of {metric} ends at {final}" if is_curve else f": its final {metric} is {final}"
    if steps := entry.get("median_steps_to_threshold"):
        line += f", and its median passes the threshold at step {steps:,.0f}"
    if 0 < len(entry["seed"]) <= 10 and None not in entry["success_rate"]:
        rates = " ".join(f"{rate:.2f}" for rate in entry["success_rate"])
        line += f"; success of the {' or '.join(sorted(set(entry['policy'])))} policy by seed {rates}"
    if entry["seed"]:
        line += f", after {max(entry['train_steps']):,} training"
        line += f" and up to {max(entry['observational_steps']):,} observational steps"
    return line


def _size(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(side) for side in re.split("[x×,]", text.lower())]
    except ValueError:
        raise click.BadParameter(f"expected WIDTHxHEIGHT, such as 3.5x2.5, not {text!r}") from None


@click.command()
@click.argument(
    "folders", metavar="DIR...", type=click.Path(exists=True, file_okay=False, path_type=Path), nargs=-1, required=True
)
@click.option(
    "--out", type=options.PATH, help="NAME gets .png, .svg and .csv; NAME.pdf a PDF too.  [default: DIR/plot]"
)
@click.option("--metric", help="success_rate, mean_steps, mean_return, training_return, reward_per_step or efficiency.")
@click.option("--x", metavar="NAME", help="Draw final results against this value that a grid swept.")
@click.option("--title")
@click.option("--size", metavar="WIDTHxHEIGHT", callback=_size, help="In inches.")
@click.option("--panels", type=click.IntRange(1, 2), help="1 leaves out the curves against seconds.  [default: 2]")
@options.imports
@options.force
@options.as_json
def plot(folders: tuple[Path, ...], out: Path | None, x: str | None, force: bool, as_json: bool, **figure: Any) -> None:
    """Draw the learning curves of the runs in and under these folders, or a sweep's results."""
    from cgc_sb3.experiments import plots

    if x is not None and figure["panels"] == 2:
        raise click.ClickException("--x draws one panel, so it takes no --panels 2")
    changes = {key: value for key, value in figure.items() if value is not None}
    stem = out if out is not None and not out.is_dir() else (out or folders[0]) / "plot"
    suffixes, asked = [".csv", ".png", ".svg"], stem.suffix.lower()
    if asked in (".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".gif", ".webp"):
        raise click.ClickException(f"{stem}: a figure is drawn as {' or '.join(options.PICTURES)}")
    if asked in (*suffixes, *options.PICTURES):
        stem, suffixes = stem.with_suffix(""), list(dict.fromkeys([*suffixes, asked]))
    files = [Path(f"{stem}{suffix}") for suffix in suffixes]
    with ExitStack() as stack:
        table, *pictures = (stack.enter_context(options.output(file, force)) for file in files)
        if x is None:
            summary = plots.plot(folders, pictures, table, **changes)
        else:
            summary = plots.plot_sweep(folders, pictures, table, x, **changes)
    text = "\n".join([*(_line(entry, is_curve=x is None) for entry in summary), f"Wrote {', '.join(map(str, files))}."])
    options.emit(as_json, {"files": list(map(str, files)), "results": summary}, text)


COMMANDS = (reproduce, plot)
