"""Bringing a run's agent back, and letting it act."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import InputError
from cgc_envs.files import PathLike
from cgc_sb3.environments import MakeEnv, is_world
from cgc_sb3.runs.algorithms import learner_class
from cgc_sb3.runs.checkpoint import Checkpoint
from cgc_sb3.runs.folder import CHECKPOINT, RECORD, RunFolder
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.settings import Settings


class Actor:
    """A learner's greedy policy over a batch, and the unshaped environments in which it acts.

    :param learner: It must not learn while this is in use.
    :param forgets_at_subgoals: Clear an LSTM whenever the subgoal changes, as well as at an episode's start.
    """

    def __init__(self, learner: Learner, forgets_at_subgoals: bool = False) -> None:
        self.learner, self.forgets_at_subgoals = learner, forgets_at_subgoals
        self.stack = learner.stack.unshaped()
        self._memory, self._subgoals = None, np.zeros(0)
        self._decided: dict[bytes, int] = {}
        self.remembers_decisions = is_world(self.stack.env_id) and not learner.has_memory
        """A world has few observations, and without memory each always gets the same action."""

    def act_where_live(self, obs: Any, starts: Array, live: Array) -> Array:
        """`act`, where only the `live` rows' actions count."""
        if not self.remembers_decisions:
            return self.act(obs, starts)
        actions = np.zeros(len(live), int)
        actions[live] = self.act(obs[live], starts[live])
        return actions

    def act(self, obs: Array, starts: Array) -> Array:
        """An action for each row. `starts` marks the rows whose episode has just begun."""
        if not self.remembers_decisions:
            if starts.all():  # perhaps a batch of another size
                self._memory = None
            if self.forgets_at_subgoals:
                starts = starts if starts.all() else starts | (obs[:, -1] != self._subgoals)
                self._subgoals = obs[:, -1].copy()
            actions, self._memory = self.learner.predict(obs, self._memory, starts)
            return actions
        keys = np.ascontiguousarray(obs).view(f"V{obs.shape[1] * obs.itemsize}").ravel().tolist()
        if new := {key: row for row, key in enumerate(keys) if key not in self._decided}:
            actions, _ = self.learner.predict(obs[list(new.values())], None, np.ones(len(new), bool))
            self._decided.update(zip(new, actions.tolist()))
        return np.array(list(map(self._decided.__getitem__, keys)))


class StoredAgent(NamedTuple):
    """One of a run's policies, ready to act."""

    actor: Actor
    checkpoint: Checkpoint
    policy: str
    """Which it is: "best" or "last"."""


def restore_learner(
    folder: RunFolder, settings: Settings, checkpoint: Checkpoint, best: bool = False, device: str = "cpu"
) -> Learner:
    """A run's learner as the checkpoint left it, or with `best` holding only the best policy."""
    learner_type = learner_class(settings.algo)
    if missing := learner_type.Hyperparameters().model_dump().keys() - settings.hyperparameters.keys():
        raise InputError(f"{folder.path / RECORD} is damaged: the key {min(missing)!r} is missing")
    learner = learner_type(settings, folder.guide(), device, checkpoint.steps)
    try:
        if best:
            learner.load_policy(checkpoint.best)
        elif checkpoint.learner:
            learner.load_state(checkpoint.learner)
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{folder.path / CHECKPOINT} is damaged, or does not fit the run's settings: {error!r:.200}"
        ) from error
    return learner


def load_policy(run: PathLike, last: bool = False, env: MakeEnv | None = None) -> StoredAgent:
    """A run's best policy. It is the last one if that is asked for, or if none has been validated yet."""
    folder = RunFolder(run)
    folder.find_environment(env)
    if folder.code_has_changed:  # that may be the very thing to evaluate
        warnings.warn(f"{folder.record.modules[0]} has changed since {folder.path} was trained", stacklevel=2)
    settings, checkpoint = folder.settings(), folder.checkpoint()
    if checkpoint is None or not checkpoint.learner:
        raise InputError(f"{run} has no checkpoint yet: carry on training with --resume")
    best = bool(checkpoint.best) and not last
    actor = Actor(restore_learner(folder, settings, checkpoint, best), folder.was_trained_in_legs(checkpoint))
    return StoredAgent(actor, checkpoint, "best" if best else "last")


class LoadedAgent(NamedTuple):
    """What `load_agent` gives."""

    model: Any
    """The SB3 model, or the `QLearning` agent."""
    env: Any
    """It shows what the agent was shown in training, and pays the task's own reward. A team's is a parallel one."""

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The model's `predict`, which takes SB3's arguments."""
        return self.model.predict(*args, **kwargs)


def load_agent(
    run: PathLike, last: bool = False, render_mode: str | None = None, env: MakeEnv | None = None
) -> LoadedAgent:
    """A run's agent and the environment that it acts in, as a pair that also has `predict`.

    :param run: The run's folder. Import whatever registers its environment first.
    :param last: Take the policy that training ended with, and not the one that did best in validation.
    :param render_mode: As for `gym.make`.
    :param env: The function that the run was trained on, if that happened in another process.
    """
    actor = load_policy(run, last, env).actor
    return LoadedAgent(actor.learner.model, actor.stack.single(render_mode))
