"""Training a run, with validation and checkpoints."""

import importlib.util
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

import cgc_envs
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_envs.guidance.guide import Guide, MachineGuide
from cgc_sb3.runs.agent import make_learner, reading_checkpoint
from cgc_sb3.runs.defaults import DATA_EPISODES
from cgc_sb3.runs.evaluation import score
from cgc_sb3.runs.folder import PROGRESS_COLUMNS, Checkpoint, RunFolder, arena_for, check_unused
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.settings import Settings, seed_for

VALIDATIONS = 20
VALIDATION_EPISODES = 300
CHECKPOINT_SECONDS = 2.0


def train(
    env: str | None,
    out: PathLike,
    *,
    data: Episodes | PathLike | None = None,
    resume: bool = False,
    device: str = "cpu",
    progress_bar: bool = False,
    **options: Any,
) -> Checkpoint:
    """What `cgc train` does. `options` are the fields of `Settings`; with `resume`, those left out are the run's."""
    folder = RunFolder(out)
    if resume and folder.is_created:
        with folder.locked():
            stored = folder.settings()
            settings, checkpoint = _resumed_settings(folder, stored, env, options), folder.checkpoint() or Checkpoint()
            if checkpoint.finished and settings == stored:
                return checkpoint
            learner = make_learner(settings, arena_for(settings, folder.guide(settings)), device, checkpoint.steps)
            if checkpoint.learner:
                with reading_checkpoint(folder):
                    learner.load_state(checkpoint.learner)
            if settings != stored:
                checkpoint.finished = False
                folder.save(checkpoint)
                folder.extend(settings.steps or 0)
            return _train(folder, learner, checkpoint, progress_bar)

    def check_free() -> None:
        folder.check_only_begun() if resume else check_unused(out, "choose another folder, or carry on with --resume")

    check_free()
    if env is None:
        raise InputError("name the environment to train on" + f": there is no run in {out} to resume" * resume)
    settings = Settings(env, **options).completed()
    guide = _find_guide(settings, data)
    # Built first, so that every mistake shows before anything is written.
    learner = make_learner(settings, arena_for(settings, guide), device)
    check_free()
    with folder.locked():
        folder.create(settings, guide)
        return _train(folder, learner, Checkpoint(), progress_bar)


def _resumed_settings(folder: RunFolder, stored: Settings, env: str | None, options: dict[str, Any]) -> Settings:
    merged = {name: getattr(stored, name) | options.get(name, {}) for name in ("env_args", "hyperparameters")}
    for name in folder.record()["files"]:  # the run has its own copy, so compare contents
        given, copy = merged["env_args"][name], Path(stored.env_args[name])
        if (
            not isinstance(given, str | Path)
            or not Path(given).is_file()
            or Path(given).read_bytes() == copy.read_bytes()
        ):
            merged["env_args"][name] = stored.env_args[name]
    asked = replace(stored, env=env or stored.env, **options | merged).completed()
    for name, value in vars(asked).items():
        if value != getattr(stored, name) and not (name == "steps" and value > stored.steps):
            raise InputError(
                f"{folder.path} has {name}={getattr(stored, name)!r}, so it cannot be resumed with {value!r}"
            )
    return asked


def _find_guide(settings: Settings, data: Episodes | PathLike | None) -> Guide | None:
    if not settings.needs_data:
        if data is not None:
            raise InputError(f"--data is for --guide linear and branching, not for --guide {settings.guide}")
        return (
            None if settings.guide == "none" else MachineGuide(cgc_envs.task_machine(settings.env, **settings.env_args))
        )
    env = gym.make(settings.env, **settings.env_args)
    if data is None:
        data = cgc_envs.collect(env, DATA_EPISODES, seed_for("data", settings.seed))
    return cgc_envs.find_guidance(env, data, str(settings.guide))


def _train(folder: RunFolder, learner: Learner, checkpoint: Checkpoint, progress_bar: bool) -> Checkpoint:
    granule = learner.granule
    units = max(1, (learner.settings.steps or 0) // granule)  # whole granules, so as to stay within the budget
    stops = sorted({granule * -(-units * number // VALIDATIONS) for number in range(1, VALIDATIONS + 1)})
    chunk, envs = granule * max(1, learner.chunk // granule), dict[Any, Any]()
    episodes, save_at = [checkpoint.episodes], time.monotonic() + CHECKPOINT_SECONDS

    def save() -> float:
        began = time.monotonic()
        checkpoint.steps, checkpoint.learner, checkpoint.episodes = learner.steps, learner.state(), np.vstack(episodes)
        folder.save(checkpoint)
        # A large buffer is slow to write, so save no more often than keeps that to 3% of the time.
        return time.monotonic() + max(CHECKPOINT_SECONDS, 30 * (time.monotonic() - began))

    bar = tqdm(
        total=stops[-1], initial=learner.steps, unit="step", unit_scale=True, desc="Training", disable=not progress_bar
    )
    with bar, _tensorboard(folder.path) as board:
        for stop in stops:
            while learner.steps < stop:
                began, steps = time.monotonic(), min(chunk, stop - learner.steps)
                episodes.append(learner.advance(steps))
                checkpoint.seconds += time.monotonic() - began
                bar.update(steps)
                if learner.steps >= stop:
                    row = _validate(learner, checkpoint, envs)
                    bar.set_postfix_str(f"success {row['success_rate']:.2f}, {row['mean_steps']:.0f} steps")
                    for name in PROGRESS_COLUMNS[2:] if board else ():
                        board.add_scalar(f"validation/{name}", row[name], learner.steps)
                if time.monotonic() > save_at:
                    save_at = save()
        checkpoint.finished = True
        save()
    return checkpoint


def _validate(learner: Learner, checkpoint: Checkpoint, envs: dict[Any, Any]) -> dict[str, float]:
    """Add a point to the learning curve, and keep the policy if it is the best so far."""
    episodes = VALIDATION_EPISODES // (learner.settings.agents or 1)
    result = score(learner, episodes, seed_for("validation", learner.settings.seed), envs)
    checkpoint.progress = np.vstack(
        [checkpoint.progress, np.array([learner.steps, checkpoint.seconds, *result], float)]
    )
    rows = [dict(zip(PROGRESS_COLUMNS, row)) for row in checkpoint.progress.tolist()]
    # Ties go to the later policy, which has seen more of the rare cases.
    if (
        max(rows, key=lambda row: (row["success_rate"], row["mean_return"], -row["mean_steps"], row["step"]))
        is rows[-1]
    ):
        checkpoint.best, checkpoint.best_step = learner.policy(), learner.steps
    return rows[-1]


@contextmanager
def _tensorboard(path: Path) -> Iterator[Any]:
    if importlib.util.find_spec("tensorboard") is None:
        yield None
        return
    with closing(importlib.import_module("tensorboard.summary").Writer(str(path / "tensorboard"))) as writer:
        yield writer
