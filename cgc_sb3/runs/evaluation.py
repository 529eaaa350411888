"""Greedy episodes, scored on the task's own reward."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.errors import check_count
from cgc_envs.files import PathLike
from cgc_sb3.environments import MakeEnv, is_world
from cgc_sb3.runs.agent import Actor, load_policy
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.settings import seed_for

BATCH_SIZE = 1000
OTHER_BATCH_SIZE = 10
"""For an environment that is no `World`: each copy is stepped on its own, and may be large."""
MAX_EPISODES = 10_000_000


class Totals(NamedTuple):
    """An entry for each row's episode."""

    lengths: Array
    returns: Array
    successes: Array
    """NaN where the environment has not said."""


class Score(NamedTuple):
    """Means over episodes."""

    success_rate: float | None
    """None if the environment does not report success."""
    mean_steps: float
    """A failed episode counts at its full length."""
    mean_success_steps: float | None
    mean_return: float


def play(env: Any, actor: Actor, seed: int) -> Iterator[Totals]:
    """One episode in each row. Yields the totals so far, after the reset and after each step."""
    obs, _ = env.reset(seed=seed)
    live, starts = np.ones((2, env.num_envs), bool)
    lengths, returns, successes = totals = Totals(*np.zeros((3, env.num_envs)))
    successes[:] = np.nan
    yield totals
    while True:
        # Rows that have finished idle on unscored: favouring whichever finish first would bias the result.
        if actor.remembers_decisions:
            actions = np.zeros(env.num_envs, int)
            actions[live] = actor.act(obs[live], starts[live])
        else:
            actions = actor.act(obs, starts)
        obs, rewards, terminated, truncated, info = env.step(actions)
        starts = terminated | truncated
        lengths += live
        returns += live * rewards
        if "is_success" in info:
            successes[live] = (starts & (info["is_success"] > 0))[live]
        live &= ~starts
        yield totals
        if not live.any():
            return
        if starts.any():
            obs, _ = env.reset(options={"reset_mask": starts})


def score(actor: Actor, episodes: int, seed: int, envs: dict[Any, Any] | None = None) -> Score:
    """Play that many episodes. `envs` keeps the environments from one call to the next."""
    envs, batches = {} if envs is None else envs, []
    batch_size = BATCH_SIZE if is_world(actor.stack.env_id) else OTHER_BATCH_SIZE
    for first in range(0, episodes, batch_size):
        size = min(batch_size, episodes - first)
        if (key := (actor.stack.guide, size)) not in envs:
            envs[key] = actor.stack.batch(size)
        *_, totals = play(envs[key], actor, seed + first)
        batches.append(np.array(totals)[:, :: actor.stack.n_agents or 1])
    lengths, returns, successes = np.hstack(batches)
    succeeded = successes > 0
    rate = None if np.isnan(successes).all() else float(succeeded.mean())
    steps_to_success = float(lengths[succeeded].mean()) if succeeded.any() else None
    return Score(rate, float(lengths.mean()), steps_to_success, float(returns.mean()))


def evaluate(
    run: PathLike,
    episodes: int = 1000,
    seed: int = 0,
    last: bool = False,
    env_args: dict[str, Any] | None = None,
    env: MakeEnv | None = None,
) -> dict[str, Any]:
    """Score a run's greedy policy on episodes that neither trained nor chose it, as `cgc eval` does.

    :param run: The run's folder.
    :param episodes: How many to play.
    :param seed: It picks the episodes.
    :param last: Score the policy that training ended with, and not the one that did best in validation.
    :param env_args: Changes to the environment's arguments, to see how the agent copes with them.
    :param env: The function that the run was trained on, if that happened in another process.
    :return: The fields of `Score`, which `policy` it was, and the steps that it took to get it.
    """
    check_count("episodes", episodes, high=MAX_EPISODES)
    seed = seed_for("evaluation", check_count("seed", seed, low=0))
    actor, checkpoint, policy = load_policy(run, last, env)
    if env_args:
        actor.stack = actor.stack.with_arguments(env_args)
    return {
        **score(actor, episodes, seed)._asdict(),
        "episodes": episodes,
        "policy": policy,
        "train_steps": checkpoint.steps,
        "best_step": checkpoint.best_step,
        "observational_steps": RunFolder(run).observational_steps,
        "finished": checkpoint.finished,
    }
