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
from cgc_sb3.runs.agent import Actor, load_best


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
    learner, _ = load_best(run)
    if full_id(env_id) != learner.settings.env or learner.settings.agents is not None:
        raise InputError(f"{run} is not a lone agent's run on {env_id}: it was trained on {learner.settings.env}")
    actor, rng, size = (
        Actor(learner),
        np.random.default_rng([seed, 1]),
        min(check_count("episodes", episodes), BATCH_SIZE),
    )
    arena = replace(actor.arena, env_args=actor.arena.env_args | env_args)
    env = arena.batch(size, autoreset_mode="NextStep")
    if env.single_observation_space != actor.arena.batch(1).single_observation_space:
        raise InputError(f"with these arguments the observations no longer fit the agent in {run}")
    check_fraction("epsilon", epsilon)

    def act(obs: Array, info: dict[str, Any], at_reset: bool) -> Array:
        return np.where(
            rng.random(size) < epsilon, rng.integers(env.single_action_space.n, size=size), actor(obs, info, at_reset)
        )

    data = record(env, act, episodes, seed, on_episodes)
    width = replace(arena, guide=None).batch(1).single_observation_space.shape[0]  # the world's part of an observation
    return replace(data, observations={"": data.observations[""][:, :width]})
