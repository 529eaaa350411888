"""Commands on runs."""

import shlex
import warnings
from pathlib import Path
from typing import Any

import click

from cgc_sb3.cli import options
from cgc_sb3.runs.algorithms import algorithm_files
from cgc_sb3.runs.defaults import DEFAULT_DATA, GUIDES, PRIORS, SHAPINGS


@click.command()
@click.option("--out", type=options.PATH, default="runs/demo", show_default=True)
@options.seed
@options.as_json
def demo(out: Path, seed: int, as_json: bool) -> None:
    """Run the main job on Locked-Doors, from data to a watched episode."""
    from cgc_sb3.runs.demo import run_demo

    warnings.filterwarnings("ignore", "The data is too thin")  # the report says so
    record = run_demo(out, seed, options.tell if as_json else click.echo)
    if as_json:
        options.emit(as_json, record, "")


@click.command()
@click.argument("env", required=False)
@click.option("--out", type=options.PATH, metavar="RUN", help="The run's folder.  [default: runs/ENV-ALGO-SEED]")
@click.option("--algo", metavar="NAME", help=f"{', '.join(algorithm_files())}.  [default: mostly dqn or sac]")
@click.option("--steps", type=options.COUNT, help="Training steps; for a team, joint steps.")
@click.option("--seed", type=options.SEED, help="[default: 0]")
@click.option("--task", "tasks", multiple=True, metavar="T", help="A name, machine file or formula. Repeatable.")
@click.option("--problem", type=options.PATH, help="A file that says what is hidden in which places.")
@click.option("--guide", type=click.Choice(GUIDES), help="What the agent is shown.")
@click.option("--shaping", type=click.Choice(SHAPINGS), help="legs is another spelling of progress.")
@click.option("--data", type=options.PATH, help=f"Observational data.  [default: {DEFAULT_DATA}]")
@click.option("--data-steps", type=options.COUNT, help="Explore for this long.  [default: until it has enough]")
@options.assignments("--data-env-arg", "data_env_args", "An argument for the explorer's environment alone.")
@click.option("--prior", type=click.Choice(PRIORS), help="uniform ignores what the data says of where things are.")
@click.option("--miss", type=float, help="The chance that a sighting is missed.")
@click.option("--false-alarm", type=float, help="The chance of a false sighting at each step.")
@click.option("--frames", type=int, metavar="N", help="Show the agent its last N observations.")
@click.option("--counterfactual", is_flag=True, default=None, help="Also learn from steps under other machine states.")
@click.option("--agents", type=int, metavar="N", help="The size of a team. Worlds with roles are teams without it.")
@click.option("--resume", is_flag=True, help="Carry on from the last checkpoint.")
@click.option("--device", default="cpu", show_default=True)
@options.assignments("--set", "hyperparameters", "A hyperparameter, such as gamma=0.95. Repeatable.")
@options.env_arg
@options.imports
@options.as_json
def train(env: str | None, out: Path | None, tasks: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Train an agent. Whatever is left out is the best known for that world and algorithm."""
    from cgc_sb3.runs import training
    from cgc_sb3.runs.folder import RunFolder
    from cgc_sb3.runs.settings import Options, complete

    given["task"] = list(tasks) if len(tasks) > 1 else next(iter(tasks), None)
    if out is None:
        if env is None:
            raise click.UsageError("name an environment, or a run to carry on with --resume --out RUN")
        algo = given["algo"] or complete(env, Options.parse({"env_args": given["env_args"]})).algo
        out = Path("runs", f"{env.rpartition('/')[2]}-{algo}-{given['seed'] or 0}")
    try:
        checkpoint = training.train(env, out, progress_bar=True, **given)
    except KeyboardInterrupt:
        options.tell(f"\nCarry on from the last checkpoint by adding --resume --out {shlex.quote(str(out))}")
        raise
    logged = RunFolder(out).observational_steps
    imports = [word for module in RunFolder(out).record.modules for word in ("--import", module)]
    record = {"run": str(out), "train_steps": checkpoint.steps, "observational_steps": logged}
    text = (
        f"{out} is trained: {checkpoint.steps:,} steps in {checkpoint.seconds:.1f} s, "
        f"after {logged:,} observational steps. Next: cgc eval {shlex.join([str(out), *imports])}"
    )
    options.emit(as_json, record | {"seconds": checkpoint.seconds, "best_step": checkpoint.best_step}, text)


@click.command("eval")
@click.argument("run", type=options.PATH)
@click.option("--episodes", type=options.COUNT, default=1000, show_default=True)
@options.seed
@options.last
@options.env_arg
@options.imports
@options.as_json
def evaluate(run: Path, episodes: int, seed: int, last: bool, env_args: dict[str, Any], as_json: bool) -> None:
    """Score a run's greedy policy on the task's own reward."""
    from cgc_sb3.runs import evaluation

    result = evaluation.evaluate(run, episodes, seed, last, env_args)
    lines = [f"{name:<20}{_shown(value)}" for name, value in result.items() if name != "tasks"]
    for task, score in result.get("tasks", {}).items():
        lines.append(f"{task:<19} " + ", ".join(f"{name} {_shown(value)}" for name, value in score.items()))
    options.emit(as_json, result, "\n".join(lines))


def _shown(value: Any) -> Any:
    if value is None:
        return "-"
    return round(value, 4) if isinstance(value, float) else value


@click.command()
@click.argument("run", type=options.PATH)
@click.option("--video", type=options.PATH, help="Write a .gif or .mp4 instead of opening a window.")
@click.option("--episodes", type=options.COUNT, default=1, show_default=True)
@click.option("--max-steps", type=options.COUNT, default=300, show_default=True, help="Cut each episode off here.")
@options.seed
@options.last
@options.imports
@options.force
@options.style
def watch(
    run: Path, video: Path | None, episodes: int, max_steps: int, seed: int, last: bool, force: bool, **style: Any
) -> None:
    """Watch a run's agent."""
    from cgc_envs.render.style import Style
    from cgc_envs.render.video import write_video
    from cgc_sb3.runs.watching import episode_frames, frame_rate, show

    frames = episode_frames(run, episodes, seed, max_steps, click.echo, last, Style(**style))
    if video is None:
        return show(frames, str(run), frame_rate(run))
    with options.output(video, force, (".gif", ".mp4")) as file:
        write_video(file, frames, frame_rate(run))
    click.echo(f"Wrote {video}.")


COMMANDS = (demo, train, evaluate, watch)
