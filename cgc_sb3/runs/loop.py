"""The training loop: learning, with pauses to validate and to save."""

import importlib.util
import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cgc_envs.scoring import Score, score
from cgc_sb3.environments import is_ours
from cgc_sb3.runs.agent import Actor
from cgc_sb3.runs.checkpoint import PROGRESS_COLUMNS, Checkpoint
from cgc_sb3.runs.evaluation import play_episodes
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.settings import Settings, seed_for

VALIDATIONS = 20
VALIDATION_EPISODES = 300
SHORT_RUN = 100_000
"""A run of fewer steps validates on a third of those, or validating would take longer than learning."""
OTHER_VALIDATION_EPISODES = 20
"""For an environment that is none of our worlds, and steps far more slowly."""
TRIAL_EPISODES = 16
CHECKPOINT_SECONDS = 2.0


def run_training(
    folder: RunFolder, learner: Learner, checkpoint: Checkpoint, progress_bar: bool, resumable: bool
) -> Checkpoint:
    """Train from the checkpoint to the end of the run, and keep the checkpoint and the folder up to date."""
    multiple = learner.step_multiple
    # Rounded down, so as to stay within the budget.
    updates = max(1, learner.settings.steps // multiple) if learner.settings.steps else 0
    stops = sorted({multiple * math.ceil(updates * number / VALIDATIONS) for number in range(1, VALIDATIONS + 1)})
    stretch, envs = multiple * max(1, learner.steps_between_saves // multiple), dict[Any, Any]()

    def save() -> float:
        began = time.monotonic()
        checkpoint.steps, checkpoint.learner = learner.steps, learner.state()
        checkpoint.finished = learner.steps >= stops[-1]
        folder.save(checkpoint, learner.settings)
        # A large buffer is slow to write, so save no more often than keeps that to 3% of the time.
        return time.monotonic() + max(CHECKPOINT_SECONDS, 30 * (time.monotonic() - began))

    folder.rewind_log(checkpoint)
    if not updates:  # a run with no training has one point on its curve
        _validate(learner, checkpoint, envs)
    is_extended = learner.steps and learner.settings.steps > folder.record.settings.steps
    if is_extended or (resumable and not learner.steps and learner.settings.starts_from_log):
        save()  # so that the longer budget, or the log's experience, outlives a kill
    save_at = time.monotonic() + CHECKPOINT_SECONDS
    bar = tqdm(
        desc="Training", total=stops[-1], initial=learner.steps, unit_scale=True, disable=not (progress_bar and updates)
    )
    with bar, _tensorboard(folder.path) as board:
        for stop in stops:
            while learner.steps < stop:
                began, steps = time.monotonic(), min(stretch, stop - learner.steps)
                episodes = learner.advance(steps)
                checkpoint.seconds += time.monotonic() - began
                folder.log.append(episodes)
                bar.update(steps)
                if learner.steps >= stop:
                    row = _validate(learner, checkpoint, envs)
                    shown = "mean_return" if math.isnan(row["success_rate"]) else "success_rate"
                    bar.set_postfix_str(f"{shown} {row[shown]:.2f}, {row['mean_steps']:.0f} steps")
                    for name in Score._fields if board else ():
                        board.add_scalar(f"validation/{name}", row[name], learner.steps)
                if resumable and time.monotonic() > save_at:
                    save_at = save()
        save()
    return checkpoint


def _validate(learner: Learner, checkpoint: Checkpoint, envs: dict[Any, Any]) -> dict[str, float]:
    """Add a point to the learning curve, and keep the policy if it is the best so far."""
    actor, seed = Actor(learner), seed_for("validation", learner.settings.seed)
    rows = [dict(zip(PROGRESS_COLUMNS, row)) for row in checkpoint.progress.tolist()]
    team_size, episodes, result = learner.settings.agents or 1, _validation_episodes(learner.settings), None
    # Failures are the longest episodes, so a policy that has not been succeeding first gets a short trial.
    if episodes > 2 * TRIAL_EPISODES and (not rows or not rows[-1]["success_rate"] > 0):
        result = score(play_episodes(actor, math.ceil(TRIAL_EPISODES / team_size), seed, envs))
    if result is None or result.success_rate:
        result = score(play_episodes(actor, math.ceil(episodes / team_size), seed, envs))
    checkpoint.progress = np.vstack(
        [checkpoint.progress, np.array([learner.steps, checkpoint.seconds, *result], float)]
    )
    latest = dict(zip(PROGRESS_COLUMNS, checkpoint.progress[-1].tolist()))
    # Ties go to the later policy, which has seen more of the rare cases.
    if all(_merit(latest) >= _merit(row) for row in rows if row["step"] == checkpoint.best_step):
        checkpoint.best, checkpoint.best_step = learner.policy(), learner.steps
    return latest


def _validation_episodes(settings: Settings) -> int:
    if not is_ours(settings.env):
        return OTHER_VALIDATION_EPISODES
    return math.ceil(VALIDATION_EPISODES / 3) if settings.steps < SHORT_RUN else VALIDATION_EPISODES


def _merit(row: dict[str, float]) -> tuple[float, ...]:
    return np.nan_to_num(row["success_rate"]), row["mean_return"], -row["mean_steps"]


@contextmanager
def _tensorboard(path: Path) -> Iterator[Any]:
    if importlib.util.find_spec("tensorboard") is None:
        yield None
        return
    with closing(importlib.import_module("tensorboard.summary").Writer(str(path / "tensorboard"))) as writer:
        yield writer
