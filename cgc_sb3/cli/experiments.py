"""Commands on experiments."""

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
@options.as_json
def reproduce(
    name: str, out: Path | None, seeds: int | None, quick: bool, jobs: int | None, scheduler: str | None, as_json: bool
) -> int:
    """Run locked-doors, letter-world, office, two-keys or a grid of your own, and draw its figure."""
    from cgc_sb3.experiments import plots
    from cgc_sb3.experiments.grid import load_experiment
    from cgc_sb3.experiments.sweep import run_sweep

    experiment, out = load_experiment(name, seeds, quick), out or Path("runs", Path(name).stem + "-quick" * quick)
    failures = run_sweep(experiment, out, jobs or -1, scheduler, progress_bar=True)
    for folder, cause in failures.items():
        options.tell(f"Failed: {folder}: {cause}")
    summary = plots.plot([out], out / "curves") if len(failures) < len(experiment.jobs) else []
    plots.write_results(summary, out / "results.csv")
    record = {"out": str(out), "results": summary, "failed": {str(folder): cause for folder, cause in failures.items()}}
    options.emit(
        as_json, record, "\n".join([*map(_line, summary), f"The runs, the figure and the tables are in {out}."])
    )
    return int(bool(failures))


def _line(entry: dict[str, Any]) -> str:
    line = f"{entry['world']}, {entry['method']}: the curve ends at {entry['final']:.3g}"
    if steps := entry.get("median_steps_to_threshold"):
        line += f", and its median passes the threshold at step {steps:,.0f}"
    rates = entry["success_rate"]
    return line + (f"; success by seed {' '.join(f'{rate:.2f}' for rate in rates)}" if 0 < len(rates) <= 10 else "")


@click.command()
@click.argument("folders", metavar="DIR...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--out", type=options.PATH, help="A name, to which .png, .svg and .csv are added.  [default: the first DIR/plot]"
)
@click.option("--metric", help="success_rate, mean_steps, mean_return, training_return or reward_per_step.")
@options.force
@options.as_json
def plot(folders: tuple[Path, ...], out: Path | None, metric: str | None, force: bool, as_json: bool) -> None:
    """Draw the learning curves of the runs in and under these folders."""
    from cgc_sb3.experiments import plots

    stem = out or folders[0]
    stem = (
        stem / "plot"
        if stem.is_dir() or out is None
        else stem.with_suffix("")
        if stem.suffix in plots.SUFFIXES
        else stem
    )
    files = [Path(f"{stem}{suffix}") for suffix in plots.SUFFIXES]
    options.check_new(force, *files)
    summary = plots.plot(folders, stem, metric)
    text = "\n".join([*map(_line, summary), f"Wrote {', '.join(map(str, files))}."])
    options.emit(as_json, {"files": list(map(str, files)), "results": summary}, text)


COMMANDS = (reproduce, plot)
