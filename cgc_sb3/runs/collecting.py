"""Logging a run's episodes as observational data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from cgc_envs.arrays import Array
from cgc_envs.collecting import BATCH_SIZE, record
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_count, check_fraction
from cgc_envs.files import PathLike
from cgc_sb3.environments import full_id, is_world
from cgc_sb3.runs.agent import load_policy
from cgc_sb3.runs.evaluation import OTHER_BATCH_SIZE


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
    batch_size = BATCH_SIZE if is_world(actor.stack.env_id) else OTHER_BATCH_SIZE
    rng, size = np.random.default_rng([seed, 1]), min(check_count("episodes", episodes), batch_size)
    actor.stack = actor.stack.with_arguments(env_args)
    env, unguided = actor.stack.batch(size, autoreset_mode="NextStep"), replace(actor.stack, guide=None).batch(1)
    shape = unguided.single_observation_space.shape
    if not isinstance(env.single_action_space, spaces.Discrete) or shape is None or len(shape) != 1:
        raise InputError("--policy needs Discrete actions and flat observations: else use cgc_envs.collect(policy=)")

    def act(obs: Array, info: dict[str, Any], at_reset: bool) -> Array:
        explores, random_actions = rng.random(size) < epsilon, rng.integers(env.single_action_space.n, size=size)
        return np.where(explores, random_actions, actor.act(obs, np.full(size, at_reset)))

    data = record(env, act, episodes, seed, on_episodes)
    return replace(data, observations={"": data.observations[""][:, : shape[0]]})  # without the guide's part
