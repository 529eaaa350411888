"""`follow`: acting by a guide alone."""

from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.map_guide import MapGuide
from cgc_envs.lookup import find_attribute, has_teammates, step_limit_of
from cgc_envs.scoring import MAX_EPISODES, STEP_LIMIT, Totals, play, report
from cgc_envs.wrappers.advice import GuideAdvice, advised_actions
from cgc_envs.wrappers.info import IS_SUCCESS, TASK, TASK_REWARD


def follow(env: Any, guide: MapGuide, episodes: int = 100, seed: int | None = None) -> dict[str, Any]:
    """Act by a guide alone, with no learner, and score that on the task's own reward.

    >>> import cgc_envs
    >>> env = gym.make("cgc/Office-v0")
    >>> follow(env, cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0)), episodes=3)["mean_steps"]
    29.0

    :param env: A labelled Gymnasium environment with Discrete actions, single or vector.
    :param guide: From `find_guidance`, with data that has positions and actions.
    :param episodes: How many to play.
    :param seed: Fixes the environment's draws, and the choice between equally good actions.
    :return: The keys of `cgc_sb3.evaluate`.
    """
    if not isinstance(env, gym.Env | gym.vector.VectorEnv) or has_teammates(env):
        raise InputError(f"follow needs a lone agent's environment, single or vector, not a {type(env).__name__}")
    check_count("episodes", episodes, high=MAX_EPISODES)
    seed = None if seed is None else check_count("seed", seed, low=0)
    if isinstance(env, gym.Env):
        limited = env if step_limit_of(env) else gym.wrappers.TimeLimit(env, STEP_LIMIT)
        advised = GuideAdvice(limited, guide)
        totals = np.transpose([_play_one(advised, None if episode else seed) for episode in range(episodes)])
    else:
        totals = _play_batches(GuideAdvice(env, guide), episodes, seed)  # type: ignore[arg-type]
    facts = {"policy": "last", "train_steps": 0, "best_step": 0, "observational_steps": guide.data_steps}
    return report(Totals(*totals), find_attribute(env, "task_names"), facts | {"finished": True})


def _play_one(env: GuideAdvice, seed: int | None) -> tuple[float, ...]:
    """An episode's entries of `Totals`."""
    obs, info = env.reset(seed=seed)
    task = info[TASK] if find_attribute(env, "task_names") else 0
    length = 0
    total = 0.0
    terminated = truncated = False
    while not (terminated or truncated):
        action = int(advised_actions(obs, env.observation_space, env.action_space))
        obs, reward, terminated, truncated, info = env.step(action)
        length += 1
        total += info.get(TASK_REWARD, float(reward))
    return length, total, float(info.get(IS_SUCCESS, np.nan)), task


def _play_batches(env: Any, episodes: int, seed: int | None) -> Any:
    """(entries of `Totals`, episodes)."""

    def act(obs: Any, starts: Any, live: Any) -> Any:
        return advised_actions(obs, env.single_observation_space, env.single_action_space)

    if env.metadata.get("autoreset_mode") is gym.vector.AutoresetMode.SAME_STEP:
        raise InputError("follow needs a vector environment whose autoreset mode is next-step or disabled")
    batches = []
    for first in range(0, episodes, env.num_envs):
        *_, totals = play(env, act, None if seed is None else seed + first)
        batches.append(totals)
    return np.hstack(batches)[:, :episodes]
