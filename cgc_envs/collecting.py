"""Collecting observational data from any labelled environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.envs.single import WorldEnv
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.positions import as_rows
from cgc_envs.lookup import propositions_of
from cgc_envs.wrappers.autoreset import stack
from cgc_envs.wrappers.reading import kept

MAX_ROWS = 200_000_000
MAX_EPISODE_STEPS = 1_000_000
MAX_MATRIX_ENTRIES = 256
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
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise InputError(f"collect needs a lone agent's environment, from gym.make or make_vec, not {env!r}")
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


def _vectors(obs: Any, size: int) -> dict[str, Array]:
    """A matrix for each part of a batch of observations that is a number, a tuple of them or a small array."""
    vectors = {}
    for key, part in obs.items() if isinstance(obs, dict) else [("", obs)]:
        pieces = part if isinstance(part, tuple) else (part,)
        if all(isinstance(piece, np.ndarray) and piece.dtype.kind in "biuf" for piece in pieces):
            largest = max(piece.ndim for piece in pieces)
            if largest <= (1 if pieces is part else 2) or (
                pieces is not part and largest == 3 and part.size <= MAX_MATRIX_ENTRIES * size
            ):
                vectors[key] = _compact(as_rows(part, size))
    return vectors


def _numeric_actions(actions: Any, space: gym.Space[Any], size: int) -> Array:
    """Composite actions are not logged: they get a row of no numbers."""
    return np.zeros((size, 0), np.int8) if space.shape is None else np.array(actions)


def _compact(values: Array) -> Array:
    if values.dtype.kind not in "iu" or not values.size:
        return values
    return values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())))


def _check_length(steps: int) -> None:
    if steps > MAX_EPISODE_STEPS:
        raise InputError(f"an episode passed {MAX_EPISODE_STEPS:,} steps: give the environment a TimeLimit")


def _play_one(env: Any, act: Act, seed: int | None, wanted: int) -> _Rows:
    obs, info = env.reset(seed=seed)
    space = env.observation_space
    keys = list(_vectors(stack(space, [obs]), 1))
    # Only the parts that are logged are held, so that images never pile up.
    space = gym.spaces.Dict({key: space[key] if key else space for key in keys})
    seen, labels, actions, rewards, over = [], [], list[Any](), [0.0], False
    while True:
        labels.append(info["labels"])
        seen.append({key: kept(obs[key] if key else obs) for key in keys})
        if over:
            break
        _check_length(len(actions))
        actions.append(act(obs, info, not actions))
        obs, reward, terminated, truncated, info = env.step(actions[-1])
        rewards.append(info.get("task_reward", reward))
        over = terminated or truncated
    taken = _numeric_actions([actions[0], *actions], env.action_space, len(labels))
    taken[0] = 0
    observations = _vectors(stack(space, seen), len(seen)) if keys else {}
    masks = propositions_of(env).array(labels)
    return _Rows(np.array([len(labels)]), masks, _compact(taken), np.array(rewards), observations)


def _play_batch(env: Any, act: Act, seed: int | None, wanted: int) -> _Rows:
    """One episode from each sub-environment. Taking whichever finish first would favour short episodes."""
    if env.metadata.get("autoreset_mode") is not gym.vector.AutoresetMode.NEXT_STEP:
        raise InputError("collect needs a vector environment in the default autoreset mode, next-step")
    obs, info = env.reset(seed=seed)
    size, space = env.num_envs, env.single_action_space
    live = np.arange(size) < wanted
    taken, rewards, ended = 0 * _numeric_actions(env.action_space.sample(), space, size), np.zeros(size), ~live
    steps: list[list[Array]] = []
    while True:
        parts = _vectors(obs, size)
        columns = [np.arange(size, dtype=np.int32), info["labels"], taken, rewards.astype(np.float32), *parts.values()]
        steps.append([column[live] for column in columns])
        live = live & ~ended
        if not live.any():
            break
        _check_length(len(steps))
        actions = act(obs, info, len(steps) == 1)
        obs, rewards, terminated, truncated, info = env.step(actions)
        rewards, ended = info.get("task_reward", rewards), terminated | truncated
        taken = _numeric_actions(actions, space, size)
    owners, *columns = (np.concatenate(column) for column in zip(*steps))
    order = np.argsort(owners.astype(np.min_scalar_type(size)), kind="stable")
    labels, taken, rewards, *observed = (column.take(order, axis=0) for column in columns)
    return _Rows(np.bincount(owners), labels, _compact(taken), rewards, dict(zip(parts, observed)))
