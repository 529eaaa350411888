"""A run's settings: what the user chose, what the defaults add, and the rules for which go together."""

import json
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator

from cgc_envs.envs.registry import full_id, world_of
from cgc_envs.errors import InputError, check_count
from cgc_envs.machines.machine import RewardMachine
from cgc_sb3.runs import defaults
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.schema import Count, Fraction, Schema, Seed, lower_keys, one_of, whole_number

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


GuideName = Annotated[str, one_of("guide", defaults.GUIDES)]
ShapingName = Annotated[
    str, one_of("shaping", defaults.SHAPINGS), AfterValidator(lambda name: "progress" if name == "legs" else name)
]
TeamSize = Annotated[int, whole_number(1, 8)]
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
    steps: Count | None = None
    guide: GuideName | None = None
    shaping: ShapingName | None = None
    counterfactual: bool | None = None
    agents: TeamSize | None = None
    env_args: EnvArgs = {}
    hyperparameters: Annotated[dict[str, Any], AfterValidator(lower_keys)] = {}


class Settings(Controls):
    """All that defines a run, with nothing left open. With a team, `steps` are joint steps."""

    env: str
    algo: str
    steps: Count
    seed: Seed
    guide: GuideName
    shaping: ShapingName
    counterfactual: bool
    agents: TeamSize | None
    env_args: EnvArgs
    hyperparameters: dict[str, Any]

    @property
    def needs_data(self) -> bool:
        """Whether the guide is found from observational data."""
        return self.guide in ("linear", "branching")


class WorldFacts(NamedTuple):
    """What the defaults and the rules need to know of an environment."""

    takes_data: bool
    """Whether a guide can be found for it from data."""
    hides_things: bool
    """Whether its problem names things that are hidden in places."""
    has_task: bool
    machine_pays: bool
    """Whether its task machine pays the reward, and so is already shown to the agent."""
    hides_state: bool


def _facts_of(env_id: str, env_args: dict[str, Any]) -> WorldFacts:
    world, task = world_of(env_id, **env_args)
    if task is not None:
        task.check_labels(world.propositions)
    hides_things = world.problem() is not None and task is None
    return WorldFacts(
        takes_data=hides_things or (task is not None and bool(task.accepting) and not world.hides_state),
        hides_things=hides_things,
        has_task=task is not None or bool(world.tasks()),
        machine_pays=task is not None,
        hides_state=world.hides_state,
    )


def _check_controls(settings: Settings, world: WorldFacts) -> None:
    if (settings.data_steps or settings.data_env_args or settings.prior != "data") and not settings.needs_data:
        raise InputError(
            f"--prior, --data-steps and --data-env-arg are not for --guide {settings.guide}: it has no data"
        )
    if settings.prior != "data" and not world.hides_things:
        raise InputError(f"{settings.env} hides no things, so there is no prior to choose")
    if settings.data_env_args:
        world_of(settings.env, **settings.env_args | settings.data_env_args)
    if settings.frames > 1 and (settings.agents or settings.counterfactual):
        raise InputError("--frames is for a lone agent, without --counterfactual")


def complete(env: str, options: Options, seed: int = 0) -> Settings:
    """Fill in whatever `options` leave open with the best known value, and refuse what does not go together."""
    env, algo = full_id(env), options.algo or "dqn"
    world, learner = _facts_of(env, options.env_args), learner_class(algo)
    guide = options.guide or learner.default_guide or defaults.default_guide(world)
    shaping = options.shaping or defaults.default_shaping(guide, learner.linear_shaping)
    tuned = defaults.tuned_settings(env, (algo, learner.family), shaping)
    steps = tuned.pop("steps", learner.default_steps) * (2 if options.agents else 1)
    settings = Settings(
        env=env,
        algo=algo,
        steps=options.steps or steps,
        seed=check_count("seed", seed, low=0, high=2**128),
        guide=guide,
        shaping=shaping,
        counterfactual=bool(options.counterfactual),
        agents=options.agents,
        env_args=options.env_args,
        **{name: getattr(options, name) for name in Controls.model_fields},
        hyperparameters=learner.Hyperparameters.parse(tuned).changed(options.hyperparameters).model_dump(),
    )
    _check_controls(settings, world)
    if settings.needs_data and not world.takes_data:
        raise InputError(
            f"{env} hides something that is no thing in a place, so data cannot guide it: use --guide task"
        )
    if guide == "linear" and not world.hides_things:
        raise InputError(f"--guide linear needs things hidden in places, which {env} does not have")
    if guide == "task" and not world.has_task:
        raise InputError(f"{env} has no task machine for --guide task")
    if shaping != "none" and guide == "none":
        raise InputError(f"--shaping {shaping} needs a guide")
    if shaping in ("paper", "progress") and not settings.needs_data:
        raise InputError(f"--shaping {shaping} needs subgoals, which only --guide linear and branching have")
    learner.check(settings, world)
    return settings
