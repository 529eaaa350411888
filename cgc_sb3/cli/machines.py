"""Commands on machine files."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cgc_sb3.cli import options

if TYPE_CHECKING:
    from cgc_envs.machines.machine import RewardMachine

DOT_SUFFIXES = (".dot", ".gv")
ENV_ID = r"([\w:.-]+/)?[\w.-]+-v\d+"
dialect = click.option(
    "--dialect", type=click.Choice(["cgc", "icarte", "qrm", "neary"]), help="[default: told from the file's shape]"
)
given_machine = click.argument("file", metavar="FILE-or-FORMULA")
target = click.argument("target", type=options.PATH, required=False)


@click.group()
def machine() -> None:
    """Check, draw, convert, split and learn machines."""


def _load(file_or_formula: str, dialect: str | None) -> "RewardMachine":
    from cgc_envs.machines.given_task import as_machine

    return as_machine(file_or_formula, dialect=dialect)


def _names_environment(source: str) -> bool:
    return not os.path.isfile(source) and bool(re.fullmatch(ENV_ID, source))


def _machine_of(source: str, dialect: str | None, env_args: dict[str, Any]) -> "RewardMachine":
    """That of a file, a formula or an environment."""
    from cgc_sb3.environments import task_of

    if not _names_environment(source):
        options.refuse_given("on a file or a formula", "env_args")
        return _load(source, dialect)
    options.refuse_given("on a world", "dialect")
    if (task := task_of(source, env_args)) is None:
        raise click.ClickException(f"{source} has no task machine")
    return task


def write_machine(machine: "RewardMachine", out: Path) -> None:
    """Write a picture, DOT or our own format, as the file's name says."""
    if out.suffix.lower() in options.PICTURES:
        from cgc_envs.render.machine_picture import draw_machine

        draw_machine(machine, out)
    else:
        out.write_text(machine.to_dot() if out.suffix.lower() in DOT_SUFFIXES else machine.to_text(), encoding="utf-8")


def _one_output(target: Path | None, out: Path | None) -> Path | None:
    if target and out:
        raise click.UsageError(f"this takes one machine and one output, so {target} cannot go with --out")
    return target or out


@machine.command()
@given_machine
@click.option("--env", help="Also check the propositions against this environment's.")
@options.imports
@click.option("--strict", is_flag=True, help="Exit with status 1 if there are faults.")
@dialect
@options.as_json
def check(file: str, env: str | None, strict: bool, dialect: str | None, as_json: bool) -> int:
    """Validate a machine, and report unreachable states and edges that can never fire."""
    from cgc_envs.lookup import propositions_of
    from cgc_envs.machines.analysis import find_faults
    from cgc_sb3.environments import make

    loaded = _load(file, dialect)
    if env:
        loaded.check_labels(propositions_of(make(env, {})))
    faults, edges = find_faults(loaded), len(loaded.definition.edges)
    record = {"states": len(loaded.states), "edges": edges, "propositions": list(loaded.propositions), "faults": faults}
    verdict = f"{len(faults)} to look at" if faults else "no faults"
    options.emit(
        as_json, record, "\n".join([*faults, f"{file}: {len(loaded.states):,} states, {edges:,} edges; {verdict}."])
    )
    return int(strict and bool(faults))


@machine.command()
@click.argument("source", metavar="FILE-or-FORMULA-or-ENV")
@target
@click.option(
    "--out", type=options.PATH, help="A .png, .svg, .pdf or .dot file.  [default: beside FILE, or machine.png]"
)
@dialect
@options.env_arg
@options.imports
@options.force
def show(
    source: str, target: Path | None, out: Path | None, dialect: str | None, env_args: dict[str, Any], force: bool
) -> None:
    """Draw a machine, or an environment's task."""
    loaded, is_file = _machine_of(source, dialect, env_args), os.path.isfile(source)
    out = _one_output(target, out) or Path(source if is_file else "machine").with_suffix(".png")
    with options.output(out, force, (*options.PICTURES, *DOT_SUFFIXES)) as written:
        write_machine(loaded, written)
    options.tell(f"Wrote {out}.")


@machine.command()
@given_machine
@target
@click.option("--out", type=options.PATH, help="A file in our format, or a .dot file.  [default: standard output]")
@dialect
@options.force
def convert(file: str, target: Path | None, out: Path | None, dialect: str | None, force: bool) -> None:
    """Write a formula, or a machine of any dialect, in our format."""
    out, loaded = _one_output(target, out), _load(file, dialect)
    if out is None:
        return click.echo(loaded.to_text(), nl=False)
    with options.output(out, force) as written:
        write_machine(loaded, written)
    options.tell(f"Wrote {out}.")


@machine.command()
@click.argument("file", metavar="FILE-or-FORMULA-or-ENV")
@click.option("--agent", "agents", multiple=True, metavar="NAME=EVENT,...", help="What one agent sees. Repeatable.")
@options.env_arg
@options.imports
@click.option("--out", type=options.PATH, help="A folder for a sound split's NAME.rm.  [default: standard output]")
@dialect
@options.force
@options.as_json
def split(
    file: str,
    agents: tuple[str, ...],
    out: Path | None,
    dialect: str | None,
    env_args: dict[str, Any],
    force: bool,
    as_json: bool,
) -> int:
    """Project a team's machine onto each agent's events. Exits with status 1 if the split is not sound.

    A world with roles has its own events, and needs no --agent.
    """
    from cgc_envs.machines.projection import split_machine

    team, events = _machine_of(file, dialect, env_args), _events_by_agent(agents) or _roles_of(file, env_args)
    result = split_machine(team, events)
    machines = {agent: projection.machine for agent, projection in result.projections.items()}
    texts = {agent: share.to_text() for agent, share in machines.items()}
    lines = [f"# {agent}: {len(share.states):,} states" for agent, share in machines.items()]
    if result.counterexample:
        lines.append(f"Not sound: on `{' '.join(result.counterexample.trace)}`, {result.counterexample.cause}.")
    elif out:
        with ExitStack() as outputs:  # so that one file in the way stops them all
            for agent, share in machines.items():
                write_machine(share, outputs.enter_context(options.output(out / f"{agent}.rm", force)))
        lines.append(f"The split is sound. Wrote {out}.")
    else:
        lines = [*(f"{line}\n{text}" for line, text in zip(lines, texts.values())), "# The split is sound."]
    example = result.counterexample._asdict() if result.counterexample else None
    states = {agent: len(share.states) for agent, share in machines.items()}
    record = {"sound": result.is_sound, "counterexample": example, "states": states, "machines": texts}
    options.emit(as_json, record, "\n".join(lines))
    return int(not result.is_sound)


def _roles_of(source: str, env_args: dict[str, Any]) -> dict[str, list[str]]:
    from cgc_sb3.environments import full_id, has_roles, make

    if not _names_environment(source) or not has_roles(full_id(source)):
        raise click.UsageError("say what each agent sees, with --agent NAME=EVENT,...")
    return {agent: list(share.machine.propositions) for agent, share in make(source, env_args).projections.items()}


def _events_by_agent(agents: tuple[str, ...]) -> dict[str, list[str]]:
    events = {}
    for agent in agents:
        match = re.fullmatch(r"\s*([\w-]+)\s*=(.*)", agent)
        if not match:
            raise click.UsageError(f"--agent takes NAME=EVENT,... with letters and digits in NAME, not {agent!r}")
        if match[1] in events:
            raise click.UsageError(f"the agent {match[1]} is given twice")
        events[match[1]] = match[2].replace(",", " ").split()
    return events


@machine.command()
@click.argument("source", metavar="ENV-or-DATA", required=False)
@click.option("--data", type=options.PATH, help="A label log or a .npz, in place of ENV.")
@click.option("--out", type=options.PATH, help="Write the machine here.  [default: standard output]")
@click.option("--max-states", type=options.COUNT, default=10, show_default=True, help="The paper's u_max.")
@click.option("--steps", type=options.COUNT, default=200_000, show_default=True, help="Random steps to take in ENV.")
@click.option("--effort", type=float, default=1.0, show_default=True, help="A multiple of the usual search time.")
@options.seed
@options.env_arg
@options.imports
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
    from cgc_envs.machines import learning
    from cgc_sb3.environments import make, task_of

    if bool(source) == bool(data):
        raise click.UsageError("name either a world or a file of data")
    if source and (Path(source).is_file() or Path(source).suffix.lower() in (".csv", ".npz")):
        data, source = Path(source), None
    with options.output(out, force) as written:
        if source:
            traces = learning.traces_of(*collect_steps(make(source, env_args), steps, seed))
        else:
            options.refuse_given("on a file of data", "steps", "env_args")
            traces = learning.traces_of(cgc_envs.Episodes.load(str(data)))
        learned = learning.search(traces, max_states, seed, effort, progress_bar=True)
        if written:
            write_machine(learned.machine, written)
    text, n_states = learned.machine.to_text(), len(learned.machine.states)
    record = {"states": n_states, "score": learned.score, "machine": text}
    heading = f"# {n_states} states, score {learned.score:.1f} (lower is better)"
    task = task_of(source, env_args) if source else None
    if task is not None and not task.counters:
        record["task_score"] = learning.score_machine(traces, task)
        heading += f"; the world's own machine scores {record['task_score']:.1f}"
    options.emit(as_json, record, f"{heading}\nWrote {out}." if out else f"{heading}\n{text}")
