"""An experiment: worlds × methods × swept values × seeds, read from TOML."""

import functools
import itertools
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, field_validator

from cgc_envs.errors import InputError, check_choice, check_count
from cgc_envs.files import MEGABYTE, check_version, read_text
from cgc_envs.scoring import MAX_EPISODES
from cgc_sb3.environments import full_id, is_ours, parameters_of
from cgc_sb3.experiments.axes import PREFIXES, each_point
from cgc_sb3.experiments.job import Job, Logger, Module
from cgc_sb3.runs.defaults import DATA_EPISODES
from cgc_sb3.runs.schema import ONE_OR_MORE, Count, Fraction, Schema, Seed, lower_keys, one_of, whole_number
from cgc_sb3.runs.settings import EnvArgs, Options, Settings, complete
from cgc_sb3.user_modules import file_of, import_module

VERSION = 1
PAPERS = Path(__file__).parent / "papers"
MAX_RUNS = 100_000
METRICS = ("success_rate", "mean_steps", "mean_return", "training_return", "reward_per_step", "efficiency")
QUICK_STEPS, QUICK_SEEDS, QUICK_EPISODES = 10_000, 2, 100


class Figure(Schema):
    """A grid's `figure` table."""

    metric: Annotated[str, one_of("metric", METRICS)] = METRICS[0]
    title: str | None = None
    scale: Annotated[float, Field(gt=1e-100)] = 1.0
    optimum: float | None = None
    threshold: float | None = None
    size: Annotated[list[Annotated[float, Field(ge=1, le=50)]], Field(min_length=2, max_length=2)] | None = None
    """The width and the height, in inches."""
    panels: Annotated[int, whole_number(1, 2)] = 2
    """The second shows learning curves against seconds."""
    x: str | None = None
    """The swept value against which results are drawn."""


class LoggerOptions(Options):
    """A `logger` table: the agent whose episodes become the data."""

    episodes: Count = DATA_EPISODES
    epsilon: Fraction = 0.1


class RunOptions(Options):
    """What a grid may say of its runs: at the top, for one method, or under `quick`."""

    task: str | None = None
    tasks: list[str] | None = None
    """Several that take turns in one run. A list under `task` is swept instead."""
    problem: str | None = None
    data: str | None = None
    logger: LoggerOptions | None = None
    eval_env_args: EnvArgs = {}


class SweptOptions(RunOptions):
    """A list may stand in place of any plain setting. `each_point` takes the lists apart."""

    @field_validator(
        *(key for key in RunOptions.model_fields if key not in (*PREFIXES, "logger", "tasks")), mode="wrap"
    )
    @classmethod
    def _check_each(cls, value: Any, check: Any) -> Any:
        return list(map(check, value)) if isinstance(value, list) else check(value)


class Method(SweptOptions):
    """An entry of `algorithms`."""

    name: str | None = None
    worlds: Annotated[list[str], ONE_OR_MORE] | None = None
    """Run it on these of the grid's worlds alone."""
    quick: RunOptions = RunOptions()


def _method_table(entry: Any) -> Any:
    return {"algo": entry} if isinstance(entry, str) else entry


def _seed_list(seeds: Any) -> Any:
    return seeds if isinstance(seeds, list) else list(range(check_count("seeds", seeds, high=MAX_RUNS)))


class Grid(SweptOptions):
    """The whole file, but for `import`."""

    version: int = VERSION
    worlds: Annotated[list[str], ONE_OR_MORE]
    algorithms: Annotated[list[Annotated[Method, BeforeValidator(_method_table)]], ONE_OR_MORE]
    seeds: Annotated[list[Seed], BeforeValidator(_seed_list)] = [0, 1, 2, 3, 4]
    vary_with_seed: Annotated[list[str], ONE_OR_MORE] = []
    """Arguments of the environment that are given each run's seed, such as `map_seed`."""
    eval_episodes: Annotated[int, whole_number(1, MAX_EPISODES)] = 1000
    eval_policy: Annotated[str, one_of("policy", ("last", "best"))] | None = None
    figure: Figure = Figure()
    quick: RunOptions = RunOptions()


class Experiment(NamedTuple):
    """A grid, worked out."""

    jobs: list[Job]
    figure: Figure


def paper_names() -> list[str]:
    """The experiments that come with the library."""
    return sorted(path.stem for path in PAPERS.glob("*.toml"))


def load_experiment(
    name: str, seeds: int | None = None, quick: bool = False, modules: Sequence[str] = ()
) -> Experiment:
    """Read a grid, and refuse any mistake in it before anything is trained.

    :param name: One of `paper_names()`, or the path of a grid.
    :param seeds: Run seeds from 0 up to this number, in place of the grid's.
    :param quick: Give the short form.
    :param modules: Modules or files to import, here and on the workers, beside those that the grid names.
    """
    path = Path(name)
    if path.suffix.lower() != ".toml":
        check_choice("experiment", name, paper_names())
        path = PAPERS / f"{name}.toml"
    text = read_text(path, MEGABYTE)
    try:
        table = lower_keys(tomllib.loads(text))
        check_version("the grid", "grid", table.get("version", VERSION), VERSION)
        names = table.pop("import", [])
        grid = Grid.parse(table)
        carried = [_import(module, Path()) for module in modules] + _import_all(names, path.parent)
        full = _jobs(grid, path.parent, grid.seeds if seeds is None else _seed_list(seeds), quick=False)
        short = _jobs(grid, path.parent, _seed_list(seeds or QUICK_SEEDS), quick=True)
        if grid.figure.metric == "efficiency":
            for job in full:
                check_has_efficiency(job.settings.env)
        if grid.figure.x is not None:
            check_choice("swept value", grid.figure.x, swept_names(full))
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return Experiment([job._replace(modules=carried) for job in (short if quick else full)], grid.figure)


def check_has_efficiency(env_id: str) -> None:
    """Refuse an environment whose best reward per step cannot be worked out."""
    if not is_ours(env_id):
        raise InputError(f"efficiency needs the exact solver, which cannot read {env_id}: use reward_per_step")


def swept_names(jobs: list[Job]) -> list[str]:
    """The names of the values that these jobs sweep."""
    return list(dict.fromkeys(name for job in jobs for name in job.point))


def _import_all(names: Any, home: Path) -> list[Module]:
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"import must name a module or a file, or list several, not {names!r:.80}")
    return [_import(name, home) for name in names]


def _import(name: str, home: Path) -> Module:
    file = file_of(name, home)
    import_module(name := str(file or name))
    return Module(name, None if file is None else file.read_bytes())


def _jobs(grid: Grid, home: Path, seeds: list[int], quick: bool) -> list[Job]:
    if not 0 < len(grid.worlds) * len(grid.algorithms) * len(seeds) <= MAX_RUNS:
        raise InputError(
            f"worlds, algorithms and seeds must each list at least one, and make at most {MAX_RUNS:,} runs"
        )
    jobs: dict[Path, Job] = {}
    for env, method in itertools.product(grid.worlds, grid.algorithms):
        for world in method.worlds or ():
            check_choice("world of this grid", world, grid.worlds)
        if method.worlds is not None and env not in method.worlds:
            continue
        layers = [grid, method, RunOptions(steps=QUICK_STEPS), grid.quick, method.quick] if quick else [grid, method]
        for point, table in each_point(_merged(layers), full_id(env)):
            template = _job(env, method, RunOptions.parse(table), home)._replace(
                point=point, eval_episodes=QUICK_EPISODES if quick else grid.eval_episodes, eval_policy=grid.eval_policy
            )
            if len(jobs) + len(seeds) > MAX_RUNS:
                raise InputError(f"the grid makes more than {MAX_RUNS:,} runs")
            for seed in seeds:
                job = template._replace(settings=_seeded(template.settings, seed, grid), seeded=grid.vary_with_seed)
                if jobs.setdefault(job.folder, job) is not job:
                    raise InputError(
                        f"{job.folder} is listed twice: give each algorithm its own `name`, each seed and value once"
                    )
    if (grid.data or grid.logger) and not any(job.settings.needs_data for job in jobs.values()):
        raise InputError("no method uses the `data` or `logger`, which are for the guides linear and branching")
    return list(jobs.values())


def _seeded(settings: Settings, seed: int, grid: Grid) -> Settings:
    for name in grid.vary_with_seed:
        check_choice(f"argument of {settings.env}", name, parameters_of(settings.env))
        if name in settings.env_args:
            raise InputError(f"{name} varies with the seed, so `env_args` cannot give it too")
    env_args = settings.env_args | dict.fromkeys(grid.vary_with_seed, seed)
    return settings.model_copy(update={"seed": seed, "env_args": env_args})


def _merged(layers: Sequence[RunOptions]) -> dict[str, Any]:
    """Later layers win, and tables are merged key by key."""

    def merge(old: Any, new: Any) -> Any:
        if isinstance(old, dict) and isinstance(new, dict):
            return old | {key: merge(old.get(key), value) for key, value in new.items()}
        return new

    keys = set(RunOptions.model_fields)
    # Without `warnings`, pydantic would complain of each swept list.
    return functools.reduce(
        merge, (layer.model_dump(include=keys, exclude_unset=True, warnings=False) for layer in layers)
    )


def _job(env: str, method: Method, options: RunOptions, home: Path) -> Job:
    """The job for seed 0. `home` is the grid's folder, to which its paths are relative."""
    files: dict[str, bytes] = {}

    def carried(value: Any) -> Any:
        if not isinstance(value, str) or not os.path.isfile(home / value):
            return value
        files[str(home / value)] = (home / value).read_bytes()
        return str(home / value)

    def completed(chosen: Options) -> Settings:
        env_args = {name: carried(value) for name, value in (options.env_args | chosen.env_args).items()}
        data_env_args = {name: carried(value) for name, value in chosen.data_env_args.items()}
        changes: dict[str, Any] = {
            "env_args": env_args,
            "data_env_args": data_env_args,
            "task": carried(chosen.task or options.task),
        }
        if options.tasks is not None:  # these are read here, and travel as one machine
            if changes["task"]:
                raise InputError("`task` and `tasks` are two ways to name the task: give one")
            changes["task"] = [str(home / task) if os.path.isfile(home / task) else task for task in options.tasks]
        changes["problem"] = chosen.problem and home / str(chosen.problem)
        return complete(env, chosen.model_copy(update=changes))

    settings, data, logger = completed(options), None, None
    if options.data is not None and options.logger is not None:
        raise InputError("`data` and `logger` are two sources of the same data: give one")
    if (options.data or options.logger) and (settings.data_steps or settings.data_env_args):
        raise InputError("`data_steps` and `data_env_args` are for the explorer, so not for `data` or a `logger`")
    if not settings.needs_data and (method.data or method.logger):
        raise InputError(f"`data` and `logger` are for the guides linear and branching, not for {settings.guide}")
    if options.data is not None and not os.path.isfile(home / options.data):
        raise InputError(f"{home / options.data}: no such file")
    if options.logger is not None:
        if options.logger.agents is not None:
            raise InputError("a `logger` is a lone agent, so it takes no `agents`")
        logger = Logger(completed(options.logger), options.logger.episodes, options.logger.epsilon)
    if settings.needs_data:
        data = logger or carried(options.data)
    if eval_env_args := {name: carried(value) for name, value in options.eval_env_args.items()}:
        settings.stack.with_arguments(eval_env_args)
    return Job(settings.algo if method.name is None else method.name, settings, data, files, eval_env_args)
