"""Commands on machine files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cgc_sb3.cli import options

if TYPE_CHECKING:
    from cgc_envs.machines.machine import RewardMachine

DOT_SUFFIXES = (".dot", ".gv")
dialect = click.option(
    "--dialect", type=click.Choice(["cgc", "icarte", "qrm", "neary"]), help="[default: told from the file's shape]"
)
target = click.argument("target", type=options.PATH, required=False)


@click.group()
def machine() -> None:
    """Check, draw, convert and learn machines."""


def _load(path: Path, dialect: str | None) -> "RewardMachine":
    from cgc_envs.machines.machine import RewardMachine

    return RewardMachine.load(path, dialect)


def _write(machine: "RewardMachine", out: Path) -> None:
    from cgc_envs.files import write_text

    write_text(out, machine.to_dot() if out.suffix.lower() in DOT_SUFFIXES else machine.to_text())
    options.tell(f"Wrote {out}.")


@machine.command()
@click.argument("file", type=options.PATH)
@click.option("--env", help="Also check the propositions against this world's.")
@click.option("--strict", is_flag=True, help="Exit with status 1 if there are faults.")
@dialect
@options.as_json
def check(file: Path, env: str | None, strict: bool, dialect: str | None, as_json: bool) -> int:
    """Validate a machine, and report unreachable states and edges that can never fire."""
    from cgc_envs.envs.registry import world_of
    from cgc_envs.machines.analysis import find_faults

    loaded = _load(file, dialect)
    if env:
        loaded.check_labels(world_of(env)[0].propositions)
    faults, edges = find_faults(loaded), len(loaded.definition.edges)
    record = {"states": len(loaded.states), "edges": edges, "propositions": list(loaded.propositions), "faults": faults}
    verdict = f"{len(faults)} to look at" if faults else "no faults"
    options.emit(
        as_json, record, "\n".join([*faults, f"{file}: {len(loaded.states):,} states, {edges:,} edges; {verdict}."])
    )
    return int(strict and bool(faults))


@machine.command()
@click.argument("file", type=options.PATH)
@target
@click.option("--out", type=options.PATH, help="A .png, .svg, .pdf or .dot file.  [default: FILE's name with .png]")
@dialect
@options.force
def show(file: Path, target: Path | None, out: Path | None, dialect: str | None, force: bool) -> None:
    """Draw a machine."""
    from cgc_envs.render.figures import draw_machine

    loaded, out = _load(file, dialect), out or target or file.with_suffix(".png")
    options.check_new(force, out)
    if out.suffix.lower() in DOT_SUFFIXES:
        return _write(loaded, out)
    draw_machine(loaded, out)
    options.tell(f"Wrote {out}.")


@machine.command()
@click.argument("file", type=options.PATH)
@target
@click.option("--out", type=options.PATH, help="A file in our format, or a .dot file.  [default: standard output]")
@dialect
@options.force
def convert(file: Path, target: Path | None, out: Path | None, dialect: str | None, force: bool) -> None:
    """Rewrite a machine of any dialect in our format."""
    loaded, out = _load(file, dialect), out or target
    options.check_new(force, out)
    if out is None:
        return click.echo(loaded.to_text(), nl=False)
    _write(loaded, out)


@machine.command()
@click.argument("source", metavar="ENV-or-DATA", required=False)
@click.option("--data", type=options.PATH, help="A label log or a .npz, in place of ENV.")
@click.option("--out", type=options.PATH, help="Write the machine here.  [default: standard output]")
@click.option("--max-states", type=options.COUNT, default=10, show_default=True, help="The paper's u_max.")
@click.option(
    "--steps", type=options.COUNT, default=200_000, show_default=True, help="Random steps to collect from ENV."
)
@click.option("--effort", type=float, default=1.0, show_default=True, help="A multiple of the usual search time.")
@options.seed
@options.env_arg
@options.force
@options.as_json
def learn(
    source: str | None,
    data: Path | None,
    out: Path | None,
    max_states: int,
    steps: int,
    effort: float,
    seed: int,
    env_args: dict[str, Any],
    force: bool,
    as_json: bool,
) -> None:
    """Learn a machine from traces (LRM)."""
    import cgc_envs
    from cgc_envs.collecting import collect_steps
    from cgc_envs.envs.registry import make
    from cgc_envs.machines import learning

    options.check_new(force, out)
    if source and (Path(source).is_file() or Path(source).suffix.lower() in (".csv", ".npz")):
        data, source = Path(source), None
    if data is not None:
        batches = [cgc_envs.Episodes.load(data)]
    elif source is not None:
        batches = collect_steps(make(source, **env_args), steps, seed)
    else:
        raise click.UsageError("name a world, or a file of data")
    traces = learning.traces_of(*batches)
    learned = learning.search(traces, max_states, seed, effort, progress_bar=True)
    record: dict[str, Any] = {
        "states": len(learned.machine.states),
        "score": learned.score,
        "machine": learned.machine.to_text(),
    }
    if source and not (task := cgc_envs.task_machine(source, **env_args)).counters:
        record["task_score"] = learning.score_machine(traces, task)
    if out:
        _write(learned.machine, out)
    beside = f"; the world's own machine scores {record['task_score']:.1f}" if "task_score" in record else ""
    heading = f"# {record['states']} states, score {learned.score:.1f} (lower is better){beside}"
    options.emit(as_json, record, heading if out else f"{heading}\n{record['machine']}")
