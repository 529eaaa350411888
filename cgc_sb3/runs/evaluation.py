"""Greedy episodes, scored on the task's own reward."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import check_count
from cgc_envs.files import PathLike
from cgc_sb3.runs.agent import Actor, load_best
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.learner import Learner
from cgc_sb3.runs.settings import seed_for

BATCH_SIZE = 1000
MAX_EPISODES = 10_000_000


class Score(NamedTuple):
    success_rate: float
    mean_steps: float
    """A failed episode counts at its full length."""
    mean_success_steps: float | None
    mean_return: float


def play(env: Any, actor: Actor, seed: int) -> Iterator[tuple[Array, Array, Array]]:
    """One episode in each row. Yields the lengths, returns and successes so far, after the reset and each step."""
    obs, info = env.reset(seed=seed)
    live, fresh = np.ones(env.num_envs, bool), np.ones(env.num_envs, bool)
    lengths, returns, successes = np.zeros((3, env.num_envs))
    yield lengths, returns, successes
    while True:
        obs, rewards, terminated, truncated, info = env.step(actor(obs, info, fresh))
        fresh = terminated | truncated
        lengths += live
        returns += live * info.get("task_reward", rewards)
        successes += live & fresh & info["is_success"]
        live &= ~fresh
        yield lengths, returns, successes
        if not live.any():
            return
        if fresh.any():  # these rows play on unscored, since favouring whichever finish first would bias the result
            obs, _ = env.reset(options={"reset_mask": fresh})


def score(learner: Learner, episodes: int, seed: int, envs: dict[Any, Any] | None = None) -> Score:
    """`envs` keeps the environments from one call to the next."""
    envs, results = {} if envs is None else envs, []
    for first in range(0, episodes, BATCH_SIZE):
        actor, size = Actor(learner), min(BATCH_SIZE, episodes - first)
        if (key := (actor.arena.guide, size)) not in envs:
            envs[key] = actor.arena.batch(size)
        *_, last = play(envs[key], actor, seed + first)
        results.append(np.array(last)[:, :: learner.arena.n_agents or 1])
    lengths, returns, successes = np.hstack(results)
    successful = float(lengths[successes > 0].mean()) if successes.any() else None
    return Score(float(successes.mean()), float(lengths.mean()), successful, float(returns.mean()))


def evaluate(run: PathLike, episodes: int = 1000, seed: int = 0) -> dict[str, Any]:
    """Score a run's best policy on episodes that neither trained nor chose it."""
    check_count("episodes", episodes, high=MAX_EPISODES)
    learner, checkpoint = load_best(run)
    traces = learner.settings.hyperparameters.get("trace_steps", 0)
    return {
        **score(learner, episodes, seed_for("evaluation", check_count("seed", seed, low=0)))._asdict(),
        "episodes": episodes,
        "train_steps": checkpoint.steps,
        "best_step": checkpoint.best_step,
        "observational_steps": RunFolder(run).record().get("observational_steps", traces),
        "finished": checkpoint.finished,
    }
