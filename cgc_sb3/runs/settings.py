"""A run's settings: what the user chose, what the defaults add, and the rules for which go together."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pydantic import AfterValidator

from cgc_envs.envs.registry import world_of
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.given_task import as_machine
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.tabular.world import MAX_AGENTS
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.environments import MakeEnv, display_name, full_id, has_roles, is_ours, is_world
from cgc_sb3.runs import defaults
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.facts import WorldFacts, facts_of
from cgc_sb3.runs.schema import Count, Fraction, Schema, Seed, Size, lower_keys, one_of, whole_number

PURPOSES = ("data", "training", "validation", "evaluation")


def seed_for(purpose: str, *seeds: int) -> int:
    """Separate random streams, so that evaluation never meets the episodes that trained or chose the agent."""
    return int(np.random.SeedSequence([PURPOSES.index(purpose), *seeds]).generate_state(1)[0])


def _as_stored(value: Any) -> Any:
    """An environment's argument as it will be read back, so that a resumed run finds it unchanged."""
    if isinstance(value, RewardMachine):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        raise InputError(f"{value} is too large")
    try:
        return json.loads(json.dumps(value, default=lambda array: array.tolist(), allow_nan=False))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"a run stores numbers, text, lists, files and machines, not {value!r:.80}") from None


Steps = Annotated[int, whole_number(0, 10**12)]
GuideName = Annotated[str, one_of("guide", defaults.GUIDES)]
ShapingName = Annotated[
    str, one_of("shaping", defaults.SHAPINGS), AfterValidator(lambda name: "progress" if name == "legs" else name)
]
TeamSize = Annotated[int, whole_number(1, 64)]
EnvArgs = dict[str, Annotated[Any, AfterValidator(_as_stored)]]


class Controls(Schema):
    """Ways to weaken the method or its inputs, as `train` explains. By default none applies."""

    prior: Annotated[str, one_of("prior", defaults.PRIORS)] = "data"
    data_steps: Count | None = None
    data_env_args: EnvArgs = {}
    miss: Fraction = 0.0
    false_alarm: Fraction = 0.0
    frames: Annotated[int, whole_number(1, 64)] = 1


class Options(Controls):
    """What a user may choose, as `train` explains. None leaves the choice to the defaults."""

    algo: str | None = None
    steps: Steps | None = None
    guide: GuideName | None = None
    shaping: ShapingName | None = None
    counterfactual: bool | None = None
    agents: TeamSize | None = None
    task: Any = None
    problem: Any = None
    env_args: EnvArgs = {}
    hyperparameters: Annotated[dict[str, Any], AfterValidator(lower_keys)] = {}


class Settings(Controls):
    """All that defines a run, with nothing left open. With a team, `steps` are joint steps."""

    env: str
    algo: str
    steps: Steps
    seed: Seed
    guide: GuideName
    shaping: ShapingName
    counterfactual: bool
    agents: Size | None
    env_args: EnvArgs
    hyperparameters: dict[str, Any]
    task: str | None = None
    """A machine in our format. A world takes its task in `env_args` instead."""
    problem: dict[str, Any] | None = None
    """The keys of a problem file, with its task as a machine in our format."""

    @property
    def needs_data(self) -> bool:
        """Whether the guide is found from observational data."""
        return self.guide in ("linear", "branching")

    @property
    def starts_from_log(self) -> bool:
        return self.needs_data and bool(self.hyperparameters.get("start_from_log"))

    @property
    def stack(self) -> EnvStack:
        """The environment, before any guide."""
        task = _machine(self.task)
        return EnvStack(self.env, self.env_args, miss=self.miss, false_alarm=self.false_alarm, task=task)


def _machine(task: Any) -> RewardMachine | None:
    if isinstance(task, str) and "\n" in task:
        return RewardMachine.from_text(task)
    return None if task is None else as_machine(task)


def as_problem(problem: Any) -> Problem | None:
    """A problem, from itself, its file, or the form in which `Settings` holds it."""
    if isinstance(problem, dict):
        return Problem.from_dict(problem | {"task": _machine(problem.get("task"))})
    if isinstance(problem, str | Path):
        return Problem.load(problem)
    if problem is not None and not isinstance(problem, Problem):
        raise InputError(f"expected a problem or the path of its file, not {problem!r:.80}")
    return problem


def _world_task(env_id: str, options: Options) -> Any:
    """Several tasks stay a list if all have names. Any others become one machine, which the run keeps as a file."""
    if not isinstance(options.task, list | tuple | dict):
        return options.task
    named = world_of(env_id, **options.env_args)[0].tasks()
    is_named = not isinstance(options.task, dict) and all(task in named for task in map(str, options.task))
    return options.task if is_named else as_machine(options.task, named)


def with_stored_task(env_id: str, options: Options) -> Options:
    """The options with their task and their problem in the forms that `Settings` holds."""
    changes: dict[str, Any] = {}
    if (problem := as_problem(options.problem)) is not None:
        changes["problem"] = _as_stored(problem.to_dict()) | {"task": problem.task.to_text()}
    if options.task is not None and is_ours(env_id):
        if "task" in options.env_args:
            raise InputError("the task is given twice, once as an argument of the environment")
        changes |= {"task": None, "env_args": options.env_args | {"task": _as_stored(_world_task(env_id, options))}}
    elif (machine := _machine(options.task)) is not None:
        if machine.reward_functions:
            raise InputError("a run stores no code, so a task with reward functions must be part of the environment")
        changes["task"] = machine.to_text()
    return options.model_copy(update=changes)


def tuned_for(env_id: str) -> defaults.Tuned:
    if has_roles(env_id):
        return defaults.Tuned("roles", env_id)
    return defaults.Tuned(env_id if is_ours(env_id) else "other-environments")


def _algorithm(asked: str | None, tuned: defaults.Tuned, world: WorldFacts) -> str:
    if asked is not None:
        stand_in = learner_class(asked).stand_in_for_floats
        return stand_in if stand_in and world.has_floats else asked
    if issubclass(world.actions, spaces.Discrete):
        return tuned.algorithm
    return "sac" if issubclass(world.actions, spaces.Box) else "ppo"


def _check_controls(settings: Settings, world: WorldFacts) -> None:
    if (settings.data_steps or settings.data_env_args or settings.prior != "data") and not settings.needs_data:
        raise InputError(
            f"--prior, --data-steps and --data-env-arg are not for --guide {settings.guide}: it has no data"
        )
    if settings.prior != "data" and not world.hides_things:
        raise InputError(f"{settings.env} hides no things, so there is no prior to choose")
    if settings.data_env_args:
        replace(settings.stack, env_args=settings.env_args | settings.data_env_args).single().close()
    if settings.problem is not None and not settings.needs_data:
        raise InputError(f"--problem is for --guide linear and branching, not for --guide {settings.guide}")
    if settings.frames > 1 and (settings.agents or settings.counterfactual):
        raise InputError("--frames is for a lone agent, without --counterfactual")


def _check_guide(settings: Settings, world: WorldFacts) -> None:
    guide, shaping, name = settings.guide, settings.shaping, display_name(settings.env)
    if settings.needs_data and not world.takes_data and not is_ours(settings.env):
        raise InputError(f"--guide {guide} needs a --problem or a --task, since {name} has none of its own")
    if settings.needs_data and not world.takes_data:
        cause = "hides something that is no thing in a place" if world.hides_state else "has no one fixed map"
        raise InputError(f"{name} {cause}, so data cannot guide it: use --guide task")
    if guide == "linear" and not world.hides_things:
        raise InputError(f"--guide linear needs things hidden in places, which {name} does not have")
    if guide == "task" and not world.has_task:
        raise InputError(f"{name} has no task machine for --guide task")
    if shaping != "none" and guide == "none":
        raise InputError(f"--shaping {shaping} needs a guide")
    if shaping == "paper" and not settings.needs_data:
        raise InputError("--shaping paper needs subgoals, which only --guide linear and branching have")


def complete(env: str | MakeEnv, options: Options, seed: int = 0) -> Settings:
    """Fill in whatever `options` leave open with the best known value, and refuse what does not go together."""
    env = full_id(env)
    options, name = with_stored_task(env, options), display_name(env)
    stack = EnvStack(env, options.env_args, n_agents=options.agents, task=_machine(options.task))
    if options.agents and is_world(env):
        check_count("agents", options.agents, high=MAX_AGENTS)
    world = facts_of(stack, as_problem(options.problem))
    tuned = tuned_for(env)
    algo = _algorithm(options.algo, tuned, world)
    learner = learner_class(algo)
    guide = options.guide or learner.default_guide or defaults.default_guide(world)
    shaping = options.shaping or tuned.shaping(guide, learner)
    task = options.env_args.get("task")
    tasks = task if isinstance(task, list) else [task]
    case = {"algo": [algo, learner.family], "guide": [guide], "shaping": [shaping], "task": tasks}
    values = tuned.settings(
        case
        | {
            "team": [bool(options.agents or world.team_size)],
            "continuous": [world.is_continuous],
            "hidden": [world.hides_things],
        }
    )
    steps, weakness = values.pop("steps", learner.default_steps) * world.n_tasks, values.pop("weakness", None)
    if options.agents and not has_roles(env):
        steps *= defaults.TEAM_BUDGET
    settings = Settings(
        env=env,
        algo=algo,
        steps=steps if options.steps is None else options.steps,
        seed=check_count("seed", seed, low=0, high=2**128),
        guide=guide,
        shaping=shaping,
        counterfactual=bool(options.counterfactual),
        agents=options.agents or world.team_size,
        task=options.task,
        problem=options.problem,
        env_args=options.env_args,
        **{control: getattr(options, control) for control in Controls.model_fields},
        hyperparameters=learner.Hyperparameters.parse(values).changed(options.hyperparameters).model_dump(),
    )
    if learner.default_steps:
        check_count("steps", settings.steps)
    _check_controls(settings, world)
    _check_guide(settings, world)
    learner.check(settings, world)
    if weakness and options.guide is None:
        raise InputError(f"{algo} does not learn {name}: {weakness}. To run it as a baseline, add --guide {guide}")
    return settings
