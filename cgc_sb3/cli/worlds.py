"""Commands on worlds and data."""

from pathlib import Path
from typing import Any

import click

from cgc_sb3.cli import options
from cgc_sb3.cli.machines import write_machine
from cgc_sb3.runs.algorithms import algorithm_files, describe_algorithm
from cgc_sb3.runs.defaults import DATA_EPISODES, default_data


@click.command("list")
@options.imports
@options.as_json
def list_all(as_json: bool) -> None:
    """List the worlds and the algorithms."""
    from cgc_envs.envs.registry import suite_ids, world_of

    worlds = {id: (world_of(id)[0].__doc__ or "").partition("\n")[0] for id in suite_ids()}
    algorithms = {name: describe_algorithm(name) for name in algorithm_files()}
    sections = {"Worlds": worlds, "Algorithms": algorithms}
    text = "\n\n".join(
        "\n".join([title, *(f"  {name:<21}{about}" for name, about in part.items())])
        for title, part in sections.items()
    )
    options.emit(as_json, {"worlds": list(worlds), "algorithms": list(algorithms)}, text)


@click.command()
@click.argument("env")
@options.env_arg
@options.imports
@options.as_json
def solve(env: str, env_args: dict[str, Any], as_json: bool) -> None:
    """Compute a world's exact reference values."""
    import cgc_envs
    from cgc_sb3.environments import our_id

    solution = cgc_envs.solve(our_id(env, "solved"), **env_args)
    text = "No policy is sure to complete this task, so it has no best number of steps."
    if solution.best_steps is not None:
        text = (
            f"Best:             {solution.best_steps:.4f} steps, with return {solution.best_return:.4g}\n"
            f"Full information: {solution.full_information_steps:.4f} steps"
        )
    text += (
        f"\nWithin the step limit, at best: success {solution.max_success_rate:.4f}, return {solution.max_return:.4f}"
    )
    options.emit(as_json, vars(solution), text)


@click.command()
@click.argument("env")
@click.option("--episodes", type=options.COUNT, default=DATA_EPISODES, show_default=True)
@click.option("--out", type=options.PATH, required=True, help="A .npz or .csv file.")
@click.option("--explore", is_flag=True, help="Log the explorer, which seeks what it has not seen.")
@click.option("--steps", type=options.COUNT, help="Explore for this long.  [default: until it has enough]")
@click.option("--policy", type=options.PATH, metavar="RUN", help="Log this run's agent instead of a random one.")
@click.option("--epsilon", type=float, default=0.1, show_default=True, help="How often that agent acts at random.")
@options.seed
@options.env_arg
@options.imports
@options.force
@options.as_json
def collect(
    env: str,
    episodes: int,
    out: Path,
    explore: bool,
    steps: int | None,
    policy: Path | None,
    epsilon: float,
    seed: int,
    env_args: dict[str, Any],
    force: bool,
    as_json: bool,
) -> None:
    """Log episodes as observational data."""
    from tqdm import tqdm

    import cgc_envs
    from cgc_sb3.environments import make

    if explore:
        options.refuse_given("with --explore, which takes --steps", "episodes", "policy", "epsilon")
    else:
        options.refuse_given("without --explore: give --episodes", "steps")
    if policy is None:
        options.refuse_given("without --policy: the agent always acts at random", "epsilon")
    bar = tqdm(total=episodes, unit="episode", desc="Collecting", delay=1)
    with bar, options.output(out, force, (".npz", ".csv")) as file:
        if explore:
            data = cgc_envs.explore(make(env, env_args), steps, seed)
        elif policy is None:
            data = cgc_envs.collect(make(env, env_args), episodes, seed, on_episodes=bar.update)
        else:
            from cgc_sb3.runs.collecting import collect_from_run

            data = collect_from_run(policy, env, env_args, episodes, seed, epsilon, bar.update)
        data.save(file)
    record = {"episodes": len(data), "steps": data.steps, "out": str(out)}
    options.emit(as_json, record, f"Wrote {len(data):,} episodes ({data.steps:,} steps) to {out}.")


@click.command()
@click.argument("problem", metavar="ENV-or-PROBLEM.toml")
@click.option(
    "--data", type=options.PATH, help="A .npz from `cgc collect`, or a label log. For a world it may be left out."
)
@click.option("--problem", "problem_file", type=options.PATH, help="What is hidden in ENV, in place of its own.")
@click.option(
    "--method", type=click.Choice(["exact", "sampled"]), default="exact", help="sampled is the paper's Algorithm 1."
)
@click.option("--plan", type=click.Choice(["branching", "linear"]), default="branching", show_default=True)
@click.option("--out", type=options.PATH, metavar="MACHINE", help="Write the plan's machine.")
@click.option("--picture", type=options.PATH, help="Draw the posterior and the plan as .png, .svg or .pdf.")
@options.seed
@options.env_arg
@options.imports
@options.force
@options.as_json
def findse(
    problem: str,
    data: Path | None,
    problem_file: Path | None,
    method: str,
    plan: str,
    out: Path | None,
    picture: Path | None,
    seed: int,
    env_args: dict[str, Any],
    force: bool,
    as_json: bool,
) -> None:
    """Infer where things are, and find the best sequence of places."""
    import warnings

    import cgc_envs
    from cgc_envs.guidance.report import describe, summarise
    from cgc_sb3.environments import make

    is_file = problem.lower().endswith(".toml") or Path(problem).is_file()
    if is_file and (data is None or env_args or problem_file):
        raise click.ClickException("a problem file needs --data, and takes no --env-arg or --problem")
    source: Any = problem if is_file else make(problem, env_args)
    if problem_file:
        source.problem = cgc_envs.Problem.load(problem_file)
    with (
        options.output(out, force) as machine_file,
        options.output(picture, force, options.PICTURES) as picture_file,
        warnings.catch_warnings(action=None if as_json else "ignore"),  # the text has the same notes
    ):
        guide = cgc_envs.find_guidance(source, data or default_data(source, seed), plan, method, seed=seed)
        if not guide.problem.things:
            raise click.ClickException(f"{problem} hides nothing, so there is no sequence of places to find")
        if picture_file:
            from cgc_envs.render.guide_picture import draw_guide

            draw_guide(guide, picture_file)
        if machine_file:
            write_machine(guide.machine, machine_file)
        summary = summarise(guide)
    options.emit(as_json, summary, describe(summary))


@click.command()
@click.argument("env")
@click.option("--seed", type=options.SEED)
@options.env_arg
@options.imports
@options.style
def play(env: str, seed: int | None, env_args: dict[str, Any], **style: Any) -> None:
    """Play a world with the arrow keys."""
    from cgc_envs.render.style import Style
    from cgc_sb3.runs.playing import play_by_hand

    play_by_hand(env, env_args, seed, click.echo, Style(**style))


COMMANDS = (list_all, solve, collect, findse, play)
