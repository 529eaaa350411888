"""Greedy episodes, scored on the task's own reward."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import check_count
from cgc_envs.files import PathLike
from cgc_sb3.runs.agent import Actor, load_policy
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.settings import seed_for

BATCH_SIZE = 1000
MAX_EPISODES = 10_000_000


class Totals(NamedTuple):
    """An entry for each row's episode."""

    lengths: Array
    returns: Array
    successes: Array


class Score(NamedTuple):
    """Means over episodes."""

    success_rate: float
    mean_steps: float
    """A failed episode counts at its full length."""
    mean_success_steps: float | None
    mean_return: float


def play(env: Any, actor: Actor, seed: int) -> Iterator[Totals]:
    """One episode in each row. Yields the totals so far, after the reset and after each step."""
    obs, _ = env.reset(seed=seed)
    live, starts = np.ones((2, env.num_envs), bool)
    lengths, returns, successes = totals = Totals(*np.zeros((3, env.num_envs)))
    yield totals
    while True:
        # Rows that have finished idle on unscored: favouring whichever finish first would bias the result.
        asked = slice(None) if actor.learner.has_memory else live
        actions = np.zeros(env.num_envs, int)
        actions[asked] = actor.act(obs[asked], starts[asked])
        obs, rewards, terminated, truncated, info = env.step(actions)
        starts = terminated | truncated
        lengths += live
        returns += live * rewards
        successes += live & starts & info.get("is_success", False)
        live &= ~starts
        yield totals
        if not live.any():
            return
        if starts.any():
            obs, _ = env.reset(options={"reset_mask": starts})


def score(actor: Actor, episodes: int, seed: int, envs: dict[Any, Any] | None = None) -> Score:
    """Play that many episodes. `envs` keeps the environments from one call to the next."""
    envs, batches = {} if envs is None else envs, []
    for first in range(0, episodes, BATCH_SIZE):
        size = min(BATCH_SIZE, episodes - first)
        if (key := (actor.stack.guide, size)) not in envs:
            envs[key] = actor.stack.batch(size)
        *_, totals = play(envs[key], actor, seed + first)
        batches.append(np.array(totals)[:, :: actor.stack.n_agents or 1])
    lengths, returns, successes = np.hstack(batches)
    successful = float(lengths[successes > 0].mean()) if successes.any() else None
    return Score(float(successes.mean()), float(lengths.mean()), successful, float(returns.mean()))


def evaluate(run: PathLike, episodes: int = 1000, seed: int = 0, last: bool = False) -> dict[str, Any]:
    """Score a run's greedy policy on episodes that neither trained nor chose it, as `cgc eval` does.

    :param run: The run's folder.
    :param episodes: How many to play.
    :param seed: It picks the episodes.
    :param last: Score the policy that training ended with, and not the one that did best in validation.
    :return: The fields of `Score`, which `policy` it was, and the steps that it took to get it.
    """
    check_count("episodes", episodes, high=MAX_EPISODES)
    seed = seed_for("evaluation", check_count("seed", seed, low=0))
    actor, checkpoint, policy = load_policy(run, last)
    return {
        **score(actor, episodes, seed)._asdict(),
        "episodes": episodes,
        "policy": policy,
        "train_steps": checkpoint.steps,
        "best_step": checkpoint.best_step,
        "observational_steps": RunFolder(run).observational_steps,
        "finished": checkpoint.finished,
    }
