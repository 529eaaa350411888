"""Logging a run's episodes as observational data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.collecting import BATCH_SIZE, record
from cgc_envs.data.episodes import Episodes
from cgc_envs.envs.registry import full_id
from cgc_envs.errors import InputError, check_count, check_fraction
from cgc_envs.files import PathLike
from cgc_sb3.runs.agent import load_policy


def collect_from_run(
    run: PathLike,
    env_id: str,
    env_args: dict[str, Any],
    episodes: int,
    seed: int,
    epsilon: float,
    on_episodes: Callable[[int], object] = int,
) -> Episodes:
    """Log a run's ε-greedy episodes, in its own world with `env_args` changed."""
    check_fraction("epsilon", epsilon)
    actor = load_policy(run).actor
    if full_id(env_id) != actor.stack.env_id or actor.stack.n_agents is not None:
        raise InputError(f"{run} is not a lone agent's run on {env_id}: it was trained on {actor.stack.env_id}")
    rng, size = np.random.default_rng([seed, 1]), min(check_count("episodes", episodes), BATCH_SIZE)
    stack = replace(actor.stack, env_args=actor.stack.env_args | env_args)
    env = stack.batch(size, autoreset_mode="NextStep")
    if env.single_observation_space != actor.stack.batch(1).single_observation_space:
        raise InputError(f"with these arguments the observations no longer fit the agent in {run}")

    def act(obs: Array, info: dict[str, Any], at_reset: bool) -> Array:
        explores, random_actions = rng.random(size) < epsilon, rng.integers(env.single_action_space.n, size=size)
        return np.where(explores, random_actions, actor.act(obs, np.full(size, at_reset)))

    data = record(env, act, episodes, seed, on_episodes)
    width = replace(stack, guide=None).batch(1).single_observation_space.shape[0]  # the world's part of an observation
    return replace(data, observations={"": data.observations[""][:, :width]})
