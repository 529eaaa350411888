"""Building a run's learner, and letting it act."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.runs.folder import CHECKPOINT, Checkpoint, RunFolder, arena_for
from cgc_sb3.runs.learner import Learner, TabularLearner
from cgc_sb3.runs.settings import Settings


def make_learner(settings: Settings, arena: EnvStack, device: str = "cpu", resumed_at: int = 0) -> Learner:
    if settings.algo == "q":
        return TabularLearner(settings, arena, device, resumed_at)
    from cgc_sb3.runs.deep_learner import DeepLearner  # loads torch
    from cgc_sb3.runs.lrm_learner import LrmLearner

    return (LrmLearner if settings.algo == "lrm-dqrm" else DeepLearner)(settings, arena, device, resumed_at)


@contextmanager
def reading_checkpoint(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{folder.path / CHECKPOINT} is damaged, or does not fit the run's settings: {error!r:.200}"
        ) from error


def load_best(run: PathLike) -> tuple[Learner, Checkpoint]:
    """A run's learner, holding the policy that did best on the validation episodes."""
    folder = RunFolder(run)
    settings, checkpoint = folder.settings(), folder.checkpoint()
    if checkpoint is None or not checkpoint.best:
        raise InputError(f"{run} has no checkpoint yet: carry on training with --resume")
    learner = make_learner(settings, arena_for(settings, folder.guide(settings)))
    with reading_checkpoint(folder):
        learner.load_policy(checkpoint.best)
    return learner, checkpoint


class Actor:
    """A learner's greedy policy over a batch. It clears an LSTM wherever training did."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._memory = learner, None
        self._decided: dict[bytes, int] = {}
        needs_legs = learner.has_memory and learner.arena.shaping == "legs"
        self.arena = learner.arena if needs_legs else replace(learner.arena, shaping="none")

    def __call__(self, obs: Array, info: dict[str, Any], fresh: Array | bool) -> Array:
        if self._learner.has_memory:
            starts = np.broadcast_to(info.get("leg_ended", False) | fresh, len(obs)).copy()
            actions, self._memory = self._learner.predict(obs, self._memory, starts)
            return actions
        # Without memory the same observation always gets the same action, so the network is asked only once.
        keys = np.ascontiguousarray(obs).view(f"V{obs.shape[1] * obs.itemsize}").ravel().tolist()
        if new := [row for row, key in enumerate(keys) if key not in self._decided]:
            actions, _ = self._learner.predict(obs[new], None, np.ones(len(new), bool))
            self._decided.update(zip((keys[row] for row in new), actions.tolist()))
        return np.array([self._decided[key] for key in keys])
