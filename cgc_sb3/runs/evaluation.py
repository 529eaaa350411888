"""Greedy episodes, scored on the task's own reward."""

from typing import Any

import numpy as np

from cgc_envs.errors import check_count
from cgc_envs.files import PathLike
from cgc_envs.lookup import find_attribute
from cgc_envs.scoring import MAX_EPISODES, Totals, play, report
from cgc_sb3.environments import MakeEnv, is_ours
from cgc_sb3.runs.agent import Actor, load_policy
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.settings import seed_for

BATCH_SIZE = 1000
OTHER_BATCH_SIZE = 10
"""For an environment that is no `World`: each copy is stepped on its own, and may be large."""


def play_episodes(actor: Actor, episodes: int, seed: int, envs: dict[Any, Any] | None = None) -> Totals:
    """That many episodes. `envs` keeps the environments from one call to the next."""
    envs, batches = {} if envs is None else envs, []
    batch_size = BATCH_SIZE if is_ours(actor.stack.env_id) else OTHER_BATCH_SIZE
    for first in range(0, episodes, batch_size):
        size = min(batch_size, episodes - first)
        if (key := (actor.stack.guide, size)) not in envs:
            envs[key] = actor.stack.batch(size)
        *_, totals = play(envs[key], actor.act_where_live, seed + first)
        batches.append(by_team(totals, envs[key]))
    return Totals(*np.hstack(batches))


def by_team(totals: Totals, env: Any) -> Totals:
    """A team's episode lasts until its last agent's does, and returns their mean. A lone agent is a team of one."""
    size = find_attribute(env, "team_size") or 1
    lengths, returns, successes, tasks = (column.reshape(-1, size) for column in totals)
    # An agent may leave before the team's machine accepts. Without a machine, each must succeed for itself.
    together = np.fmax if find_attribute(env, "machine_pays") else np.fmin
    return Totals(lengths.max(axis=1), returns.mean(axis=1), together.reduce(successes, axis=1), tasks[:, 0])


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
    :return: The fields of `Score`, which `policy` it was, and the steps that it took to get it. Where several
        tasks take turns, `tasks` has the same fields for each.
    """
    check_count("episodes", episodes, high=MAX_EPISODES)
    seed = seed_for("evaluation", check_count("seed", seed, low=0))
    actor, checkpoint, policy = load_policy(run, last, env)
    if env_args:
        actor.stack = actor.stack.with_arguments(env_args)
    envs: dict[Any, Any] = {}
    totals = play_episodes(actor, episodes, seed, envs)
    names = find_attribute(next(iter(envs.values())), "task_names")
    facts = {"policy": policy, "train_steps": checkpoint.steps, "best_step": checkpoint.best_step}
    facts |= {"observational_steps": RunFolder(run).observational_steps, "finished": checkpoint.finished}
    return report(totals, names, facts)
