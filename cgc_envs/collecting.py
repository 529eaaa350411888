"""Collecting observational data from any labelled environment."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.envs.single import WorldEnv
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.episodes import Episodes
from cgc_envs.wrappers.lookup import propositions_of
from cgc_envs.wrappers.reading import kept

MAX_ROWS = 200_000_000
MAX_EPISODE_STEPS = 1_000_000
BATCH_SIZE = 2048

Act = Callable[[Any, dict[str, Any], bool], Any]
"""`act(obs, info, at_reset)`."""


class _Rows(NamedTuple):
    lengths: Array
    labels: Array
    actions: Array
    rewards: Array
    observations: dict[str, Array]


def collect(
    env: Any,
    episodes: int = 1500,
    seed: int | None = None,
    policy: Any = None,
    on_episodes: Callable[[int], object] = int,
) -> Episodes:
    """Log episodes of a random agent, or of `policy`: a function of the observation, or an SB3 model."""
    check_count("episodes", episodes, high=MAX_ROWS)
    if policy is None and (batched := _batched_twin(env, episodes)) is not None:
        env = batched
    return record(env, _actor(env, policy, seed), episodes, seed, on_episodes)


def collect_steps(env: gym.Env[Any, Any], steps: int, seed: int) -> list[Episodes]:
    """Batches of a random agent's episodes, with at least that many steps in all."""
    limit, batches = (env.spec and env.spec.max_episode_steps) or steps, list[Episodes]()
    seeds = np.random.default_rng(seed)
    while steps > 0:
        batches.append(collect(env, -(-steps // limit), int(seeds.integers(2**32))))
        steps -= batches[-1].steps
    return batches


def record(env: Any, act: Act, episodes: int, seed: int | None, on_episodes: Callable[[int], object] = int) -> Episodes:
    propositions = propositions_of(env)
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise InputError(f"collect needs a Gymnasium environment, not {env}; a team learns from a lone agent's data")
    play = _play_batch if isinstance(env, gym.vector.VectorEnv) else _play_one
    parts, done, rows = list[_Rows](), 0, 0
    while done < episodes:
        parts.append(part := play(env, act, None if parts else seed, episodes - done))
        done, rows = done + len(part.lengths), rows + len(part.labels)
        on_episodes(len(part.lengths))
        if rows * episodes / done > MAX_ROWS and done >= 10:
            raise InputError(f"{episodes:,} episodes would pass the limit of {MAX_ROWS:,} steps: collect fewer")
    lengths, labels, actions, rewards = (np.concatenate(column) for column in list(zip(*parts))[:4])
    masks = np.unique(labels)
    return Episodes(
        [frozenset(propositions.names(mask)) for mask in masks],
        masks.searchsorted(labels).astype(np.int32),
        np.append(0, lengths.cumsum()),
        {key: np.concatenate([part.observations[key] for part in parts]) for key in parts[0].observations},
        actions,
        rewards.astype(np.float32),
    )


def _batched_twin(env: Any, episodes: int) -> Any:
    """The vector form of one of our worlds, if nothing but a time limit is wrapped around it."""
    if type(env) is not gym.wrappers.TimeLimit or type(env.env) is not WorldEnv or env.spec is None:
        return None
    from cgc_envs.envs.vector import WorldVectorEnv  # loads numba

    return WorldVectorEnv(env.env.world, min(episodes, BATCH_SIZE), env.spec.max_episode_steps)


def _actor(env: Any, policy: Any, seed: int | None) -> Act:
    if policy is None:
        # A seed of its own: the environment's would make the actions echo its draws.
        rng, space = np.random.default_rng(None if seed is None else [seed, 1]), env.action_space
        if isinstance(space, gym.spaces.MultiDiscrete):
            return lambda obs, info, at_reset: space.start + (rng.random(space.shape) * space.nvec).astype(np.int64)
        space.seed(int(rng.integers(2**32)))
        return lambda obs, info, at_reset: space.sample()
    if not hasattr(policy, "predict"):
        return lambda obs, info, at_reset: policy(obs)
    memory = None

    def predict(obs: Any, info: dict[str, Any], at_reset: bool) -> Any:
        nonlocal memory
        action, memory = policy.predict(obs, state=None if at_reset else memory)
        return action[()]

    return predict


def _vectors(obs: Any, leading: int) -> Iterator[tuple[str, Array]]:
    """The parts of stacked observations that are numbers or vectors."""
    for key, part in obs.items() if isinstance(obs, dict) else [("", obs)]:
        if isinstance(part, np.ndarray | np.number | int | float) and np.ndim(part) <= leading + 1:
            yield key, np.asarray(part)


def _compact(values: Array) -> Array:
    if values.dtype.kind not in "iu":
        return values
    return values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())))


def _check_length(steps: int) -> None:
    if steps > MAX_EPISODE_STEPS:
        raise InputError(f"an episode passed {MAX_EPISODE_STEPS:,} steps: give the environment a TimeLimit")


def _play_one(env: Any, act: Act, seed: int | None, wanted: int) -> _Rows:
    obs, info = env.reset(seed=seed)
    keys = [key for key, _ in _vectors(obs, 0)]
    seen: dict[str, list[Any]] = {key: [] for key in keys}
    labels, actions, rewards, over = [], list[Any](), [0.0], False
    while True:
        labels.append(info["labels"])
        for key in keys:
            seen[key].append(kept(obs[key] if key else obs))
        if over:
            break
        _check_length(len(actions))
        actions.append(act(obs, info, not actions))
        obs, reward, terminated, truncated, info = env.step(actions[-1])
        rewards.append(info.get("task_reward", reward))
        over = terminated or truncated
    taken = np.array([actions[0], *actions] if np.asarray(actions[0]).dtype != object else [0] * len(labels))
    taken[0] = 0
    observations = {key: _compact(np.reshape(rows, (len(labels), -1))) for key, rows in seen.items()}
    return _Rows(
        np.array([len(labels)]), propositions_of(env).array(labels), _compact(taken), np.array(rewards), observations
    )


def _play_batch(env: Any, act: Act, seed: int | None, wanted: int) -> _Rows:
    """One episode from each sub-environment. Taking whichever finish first would favour short episodes."""
    if env.metadata.get("autoreset_mode") is not gym.vector.AutoresetMode.NEXT_STEP:
        raise InputError("collect needs a vector environment in the default autoreset mode, next-step")
    obs, info = env.reset(seed=seed)
    live = np.arange(env.num_envs) < wanted
    actions, rewards, ended = np.zeros_like(env.action_space.sample()), np.zeros(env.num_envs), ~live
    steps: list[list[Array]] = []
    while True:
        parts = dict(_vectors(obs, 1))
        columns = [np.arange(env.num_envs, dtype=np.int32), info["labels"], actions, rewards.astype(np.float32)]
        steps.append([column[live] for column in columns] + [_compact(part[live]) for part in parts.values()])
        live = live & ~ended
        if not live.any():
            break
        _check_length(len(steps))
        actions = np.asarray(act(obs, info, len(steps) == 1))
        obs, rewards, terminated, truncated, info = env.step(actions)
        rewards, ended = info.get("task_reward", rewards), terminated | truncated
    owners, *columns = (np.concatenate(column) for column in zip(*steps))
    order = np.argsort(owners.astype(np.min_scalar_type(env.num_envs)), kind="stable")
    labels, actions, rewards, *observed = (column.take(order, axis=0) for column in columns)
    observations = {key: values.reshape(len(labels), -1) for key, values in zip(parts, observed)}
    return _Rows(np.bincount(owners), labels, _compact(actions), rewards, observations)
