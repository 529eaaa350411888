"""`train`: starting a run, or carrying on with one."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cgc_envs
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, NoGuidanceError
from cgc_envs.files import PathLike
from cgc_envs.guidance.guide import Guide
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.given_task import Tasks
from cgc_sb3.agents.logged_experience import UnusableLogError
from cgc_sb3.environments import MakeEnv, full_id, has_roles, task_of
from cgc_sb3.runs.agent import restore_learner
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.checkpoint import Checkpoint
from cgc_sb3.runs.defaults import default_data
from cgc_sb3.runs.facts import facts_of, own_problem
from cgc_sb3.runs.folder import RunFolder, check_unused, comparable, data_digest, locked
from cgc_sb3.runs.loop import run_training
from cgc_sb3.runs.settings import Options, Settings, as_problem, complete, seed_for, with_stored_task

FOR_DATA = ("problem", "data_steps", "data_env_args", "prior")
"""The options that only a guide from data takes."""


def train(
    env: str | MakeEnv | None,
    out: PathLike,
    *,
    algo: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    task: Tasks | None = None,
    problem: Problem | PathLike | None = None,
    guide: str | None = None,
    shaping: str | None = None,
    counterfactual: bool | None = None,
    agents: int | None = None,
    env_args: dict[str, Any] | None = None,
    hyperparameters: dict[str, Any] | None = None,
    data: Episodes | PathLike | None = None,
    data_steps: int | None = None,
    data_env_args: dict[str, Any] | None = None,
    prior: str | None = None,
    miss: float | None = None,
    false_alarm: float | None = None,
    frames: int | None = None,
    resume: bool = False,
    resumable: bool = True,
    device: str = "cpu",
    progress_bar: bool = False,
) -> Checkpoint:
    """Train an agent, as `cgc train` does. Whatever is left out is the best known for that world and algorithm.

    :param env: Any ID that Gymnasium or PettingZoo has registered, or a function that makes a Gymnasium environment.
        It may be None when resuming.
    :param out: The run's folder, which is never overwritten.
    :param algo: A name from `cgc list`; by default the world's own, which is "dqn" for most, or "sac" for Box actions.
    :param steps: How long to train; for a team, in joint steps.
    :param seed: It decides the data, the training and the validation; 0 by default.
    :param task: What pays in the environment's place: a task's name, a machine, its file or a formula.
        Several, in a list or in a dict by name, take turns.
    :param problem: What is hidden in which places, or its file, in place of the environment's own.
    :param guide: What the agent is shown: "none", "task", or a "linear" or "branching" plan from data. If it is left
        out and the data fails the guide's checks, the run warns and takes "task".
    :param shaping: "none", "potential", "paper" or "progress".
    :param counterfactual: Also learn from each step under other machine states.
    :param agents: The size of a team.
    :param env_args: The environment's arguments, as for `gym.make`.
    :param hyperparameters: Changes to the algorithm's, by name.
    :param data: The observational data for a plan, or its file. By default the explorer logs it.
    :param data_steps: How many steps the explorer logs. By default it stops when it has enough.
    :param data_env_args: Changes to `env_args` for the explorer alone, as for data from another distribution.
    :param prior: "uniform" ignores what the data says of where things are.
    :param miss: The chance that a `sees_` label is missed, in the data and afterwards.
    :param false_alarm: The chance at each step that one holds for no reason.
    :param frames: Show the agent this many of its latest observations.
    :param resume: Carry on with the run in `out`, if there is one. Whatever is left out is then the run's, and
        whatever is given must agree with it, but for a larger `steps`.
    :param resumable: Write checkpoints on the way, and not only at the end. That takes about 3% of the time.
    :param device: A torch device.
    :param progress_bar: Show one on standard error.
    :return: The final checkpoint.
    """
    given: dict[str, Any] = {"algo": algo, "steps": steps, "guide": guide, "shaping": shaping}
    given |= {"agents": agents, "env_args": env_args, "hyperparameters": hyperparameters, "frames": frames}
    given |= {"data_steps": data_steps, "data_env_args": data_env_args or None, "prior": prior}
    given |= {"counterfactual": counterfactual, "task": task, "problem": problem}
    given |= {"miss": miss, "false_alarm": false_alarm}
    options = Options.parse({name: value for name, value in given.items() if value is not None})
    folder = RunFolder(out)
    if resume and folder.is_created:
        with locked(folder.path):
            folder.find_environment(env if callable(env) else None)
            if folder.code_has_changed:
                raise InputError(f"{folder.record.modules[0]} has changed since {out} began: restore it, or start anew")
            settings = _resumed_settings(folder, None if callable(env) else env, seed, options)
            _check_same_data(folder, data)
            return _resume(folder, settings, device, progress_bar, resumable)

    def check_free() -> None:
        if resume:
            folder.check_only_begun()
        else:
            check_unused(folder.path, "choose another folder, or carry on with --resume")

    check_free()
    if env is None:
        raise InputError(f"name the environment to train on: there is no run in {out} to resume")
    settings = complete(env, options, 0 if seed is None else seed)
    data, map_data = _logs_for(settings, _given_data(settings, data))
    refusal = None
    try:
        found = _find_guide(settings, data, map_data)
    except NoGuidanceError as error:
        if not _may_fall_back(options, settings):
            raise
        refusal = str(error)
        warnings.warn(f"Guiding by the task's machine alone, since {refusal}.", stacklevel=2)
        plainer = {name: Options.model_fields[name].default for name in FOR_DATA} | {"guide": "task"}
        settings = complete(settings.env, options.model_copy(update=plainer), settings.seed)
        found = _find_guide(settings, None, None)
    learner = learner_class(settings.algo)(settings, found, device)  # every mistake shows before anything is written
    if data is not None and settings.starts_from_log:
        with suppress(UnusableLogError):  # it then learns from its own steps alone
            learner.learn_from(data)
    with locked(folder.path):
        check_free()  # another process may have got there meanwhile
        folder.create(settings, found, [log for log in (data, map_data) if log is not None], refusal)
        del data, map_data  # they may be large
        return run_training(folder, learner, Checkpoint(), progress_bar, resumable)


def _given_data(settings: Settings, data: Episodes | PathLike | None) -> Episodes | None:
    if data is not None and not settings.needs_data:
        raise InputError(f"--data is for --guide linear and branching, not for --guide {settings.guide}")
    if data is not None and (settings.data_steps or settings.data_env_args):
        raise InputError("--data-steps and --data-env-arg tell the explorer what to log, so they cannot go with --data")
    if data is None or isinstance(data, Episodes):
        return data
    problem = as_problem(settings.problem) or own_problem(settings.stack.single())
    return Episodes.load(data) if problem is None else Episodes.load(data, problem.position_columns)


def _logs_for(settings: Settings, data: Episodes | None) -> tuple[Episodes | None, Episodes | None]:
    """The data for the guide, and any more for its map."""
    if not settings.needs_data:
        return None, None
    seed = seed_for("data", settings.seed)
    if data is None:
        return default_data(_with_problem(settings, settings.data_env_args), seed, settings.data_steps), None
    if data.positions is None and not data.observations:  # labels alone cannot tell progress
        return data, default_data(_with_problem(settings, {}), seed)
    return data, None


def _find_guide(settings: Settings, data: Episodes | None, map_data: Episodes | None) -> Guide | None:
    if settings.guide == "none":
        return None
    if data is None:
        team = {"n_agents": settings.agents} if has_roles(settings.env) else {}
        task = settings.stack.task or task_of(settings.env, settings.env_args | team)
        return cgc_envs.find_guidance(task)  # type: ignore[no-any-return]
    env = _with_problem(settings, {})
    return cgc_envs.find_guidance(env, data, settings.guide, map_data=map_data, prior=settings.prior)  # type: ignore[no-any-return]


def _may_fall_back(options: Options, settings: Settings) -> bool:
    """Whether the guide from data was only a default, and the task's machine can stand in for it."""
    is_needed = options.guide or options.shaping == "paper" or learner_class(settings.algo).default_guide
    return not is_needed and facts_of(settings.stack, None).has_task


def _with_problem(settings: Settings, changed_args: dict[str, Any]) -> Any:
    """The unguided environment, carrying the run's problem where the explorer and `find_guidance` look for one."""
    env = replace(settings.stack, env_args=settings.env_args | changed_args).single()
    if settings.problem is not None:
        env.problem = as_problem(settings.problem)
    return env


def _resumed_settings(folder: RunFolder, env: str | None, seed: int | None, options: Options) -> Settings:
    """The run's settings, once all that was given is seen to agree with them."""
    stored = folder.settings()
    if folder.record.refusal:  # the command that began it also had these, for the guide that was refused
        options = Options.parse(options.model_dump(exclude_unset=True, exclude=set(FOR_DATA)))
    options = with_stored_task(stored.env, options)
    values = learner_class(stored.algo).Hyperparameters.parse(stored.hyperparameters | options.hyperparameters)
    given = options.model_dump(exclude_unset=True)
    given |= {"env": env and full_id(env), "seed": seed, "env_args": stored.env_args | options.env_args}
    given["data_env_args"] = stored.data_env_args | options.data_env_args
    given["hyperparameters"] = values.model_dump(exclude_unset=True)
    asked = Settings.parse(dict(stored) | {name: value for name, value in given.items() if value is not None})
    has, extended = comparable(stored), stored.model_copy(update={"steps": max(stored.steps, asked.steps)})
    for name, value in comparable(asked).items():
        if name not in has:
            raise InputError(f"{folder.path} was trained without {name}, so it cannot be resumed with it")
        if value != has[name] and "\n" in f"{value}{has[name]}":  # a machine's or a problem's whole text
            raise InputError(f"{folder.path} has another {name}, or the same in another order: leave it out to resume")
        if value != has[name] and not (name == "steps" and value > stored.steps):
            raise InputError(f"{folder.path} has {name}={has[name]!r:.99}, so it cannot be resumed with {value!r:.99}")
    if stored.steps == 0 < extended.steps:
        raise InputError(f"{stored.algo} learns nothing, so it takes no --steps")
    return extended


def _check_same_data(folder: RunFolder, given: Episodes | PathLike | None) -> None:
    if folder.record.refusal or (data := _given_data(folder.settings(), given)) is None:
        return
    stored = folder.record.data_digest or folder.record.observational_steps  # format 1 has only the size
    if stored not in (data_digest(data), data.steps):
        raise InputError(f"{folder.path} found its guide from other data, so it cannot be resumed with this --data")


def _resume(folder: RunFolder, settings: Settings, device: str, progress_bar: bool, resumable: bool) -> Checkpoint:
    checkpoint = folder.checkpoint() or Checkpoint()
    learner = restore_learner(folder, settings, checkpoint, device=device)
    if checkpoint.finished and settings == folder.settings():
        return checkpoint
    if learner.has_memory and folder.was_trained_in_legs(checkpoint):
        checkpoint.best, checkpoint.best_step = {}, 0  # it was the best only with its memory cleared at subgoals
    return run_training(folder, learner, checkpoint, progress_bar, resumable)
