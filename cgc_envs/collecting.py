"""Logging a random agent, or a given policy, on any labelled environment."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from cgc_envs.data.episodes import Episodes
from cgc_envs.envs.single import WorldEnv
from cgc_envs.errors import InputError, check_count
from cgc_envs.lookup import propositions_of
from cgc_envs.recording import Recording, Rows, as_episodes, joined, vector_rows
from cgc_envs.wrappers.info import Info
from cgc_envs.wrappers.vector.batches import stack

MAX_BYTES = 1_500_000_000
MAX_EPISODE_STEPS = 1_000_000
BATCH_SIZE = 2048
BATCH_ROWS = 4_000_000
SAMPLE_EPISODES = 10
"""The size of a log is judged from at least this many episodes."""
STEPS_BETWEEN_CHECKS = 1000

Act = Callable[[Any, Info, bool], Any]
"""`act(obs, info, at_reset)`."""


def collect(
    env: Any,
    episodes: int = 1500,
    seed: int | None = None,
    policy: Any = None,
    on_episodes: Callable[[int], object] | None = None,
) -> Episodes:
    """Log whole episodes. `explore` needs far fewer steps to show the same.

    :param env: A labelled Gymnasium environment, single or vector.
    :param episodes: How many to log.
    :param seed: Fixes the environment's draws and the random actions, however the episodes are batched.
    :param policy: A function of the observation, or an SB3 model. By default actions are random.
    :param on_episodes: Called with the number of episodes that have just been logged, as for a progress bar.
    """
    if not isinstance(env, gym.Env | gym.vector.VectorEnv):
        raise InputError(f"collect needs a lone agent's environment, single or vector, not a {type(env).__name__}")
    return record(env, None if policy is None else _actor(policy), episodes, seed, on_episodes)


def collect_steps(env: gym.Env[Any, Any], steps: int, seed: int) -> list[Episodes]:
    """Batches of a random agent's episodes, with at least that many steps in all."""
    limit, batches = (env.spec and env.spec.max_episode_steps) or steps, list[Episodes]()
    seeds = np.random.default_rng(seed)
    while steps > 0:
        batches.append(collect(env, -(-steps // limit), int(seeds.integers(2**32))))
        steps -= batches[-1].steps
    return batches


def record(
    env: Any, act: Act | None, episodes: int, seed: int | None, on_episodes: Callable[[int], object] | None = None
) -> Episodes:
    """`collect`, with the actions from `act`, or random ones if that is None."""
    log = _Log(env, check_count("episodes", episodes))
    # Each episode has a seed of its own. The first is drawn, so that nearby seeds share no episodes.
    first_seed = int(np.random.default_rng(None if seed is None else check_count("seed", seed, low=0)).integers(2**30))
    while (done := len(log.lengths)) < episodes:
        if act is None and done == SAMPLE_EPISODES and _is_bare_world(env):
            env = _vector_form(env, min(episodes - done, BATCH_SIZE, BATCH_ROWS * done // log.rows))
        play = _play_batch if isinstance(env, gym.vector.VectorEnv) else _play_one
        play(env, act, first_seed + done, log)
        if on_episodes is not None:
            on_episodes(len(log.lengths) - done)
    return as_episodes(log.parts, log.lengths, log.propositions)


class _Log:
    """The finished episodes, and the limits on their size."""

    def __init__(self, env: Any, episodes: int) -> None:
        self.propositions, self.episodes, self.rows = propositions_of(env), episodes, 0
        self.parts: list[Rows] = []
        self.lengths: list[int] = []

    def add(self, rows: Rows, lengths: list[int]) -> None:
        self.check_size(rows, sum(lengths), len(lengths))
        self.parts.append(rows)
        self.lengths += lengths
        self.rows += sum(lengths)

    def check_size(self, sample: Rows, new_rows: int, new_episodes: int) -> None:
        """Refuse as soon as the episodes begun, finished or not, show that all of them would not fit."""
        judged_from = max(len(self.lengths) + new_episodes, min(SAMPLE_EPISODES, self.episodes))
        limit = int(MAX_BYTES / sample.bytes_per_row)
        if (self.rows + new_rows) / judged_from * self.episodes > limit:
            raise InputError(
                f"{self.episodes:,} episodes would pass the limit of {limit:,} steps ({MAX_BYTES / 1e9:g} GB): "
                "collect fewer, or shorter ones"
            )


def _check_length(steps: int) -> None:
    if steps > MAX_EPISODE_STEPS:
        raise InputError(f"an episode passed {MAX_EPISODE_STEPS:,} steps: give the environment a TimeLimit")


def _play_one(env: gym.Env[Any, Any], act: Act | None, seed: int, log: _Log) -> None:
    episode, next_check = Recording(env, log.propositions, seed), 10 * STEPS_BETWEEN_CHECKS
    random_actions = _random_actions(env.action_space, seed)
    while not episode.is_over:
        _check_length(episode.steps)
        episode.step(next(random_actions) if act is None else act(episode.obs, episode.info, episode.steps == 0))
        if episode.steps == next_check:
            log.check_size(episode.rows(), episode.steps, 1)
            next_check *= 2
    log.add(episode.rows(), [episode.steps + 1])


def _play_batch(env: Any, act: Act | None, seed: int, log: _Log) -> None:
    """One episode from each sub-environment. Taking whichever finish first would favour short episodes."""
    if env.metadata.get("autoreset_mode") is not gym.vector.AutoresetMode.NEXT_STEP:
        raise InputError("collect needs a vector environment in the default autoreset mode, next-step")
    space, wanted = env.single_action_space, min(env.num_envs, log.episodes - len(log.lengths))
    random_actions = [_random_actions(space, seed + row) for row in range(env.num_envs)]
    obs, info = env.reset(seed=seed)
    live = np.arange(wanted)
    no_actions = np.zeros((env.num_envs, *(space.shape or ())), np.uint8)
    nothing = np.zeros(env.num_envs)
    steps, owners = [vector_rows(env, no_actions, obs, nothing, nothing, info).take(live)], [live]
    while len(live):
        _check_length(len(steps) - 1)
        actions = _next_batch(space, random_actions) if act is None else act(obs, info, len(steps) == 1)
        obs, rewards, terminated, truncated, info = env.step(actions)
        steps.append(vector_rows(env, actions, obs, rewards, terminated, info).take(live))
        owners.append(live)
        live = live[~(terminated | truncated)[live]]
        if len(steps) % STEPS_BETWEEN_CHECKS == 0:
            log.check_size(steps[-1], sum(map(len, owners)), wanted)
    owner_of_row = np.concatenate(owners, dtype=np.min_scalar_type(wanted), casting="unsafe")
    log.add(joined(steps).take(np.argsort(owner_of_row, kind="stable")), np.bincount(owner_of_row).tolist())


def _is_bare_world(env: Any) -> bool:
    return type(env) is gym.wrappers.TimeLimit and type(env.env) is WorldEnv and env.render_mode is None


def _vector_form(env: Any, size: int) -> Any:
    """It gives the very same episodes, many times faster."""
    from cgc_envs.envs.vector import WorldVectorEnv  # loads numba

    return WorldVectorEnv(env.env.world, size, env._max_episode_steps)


def _random_actions(space: gym.Space[Any], episode_seed: int) -> Iterator[Any]:
    rng = np.random.default_rng([episode_seed, 1])  # with the environment's seed, actions would echo its draws
    if isinstance(space, gym.spaces.Discrete):
        blocks = (rng.integers(space.start, space.start + space.n, 256).tolist() for _ in itertools.count())
        return itertools.chain.from_iterable(blocks)
    own_space = copy.deepcopy(space)
    own_space.seed(int(rng.integers(2**31)))
    return (own_space.sample() for _ in itertools.count())


def _next_batch(space: gym.Space[Any], streams: list[Iterator[Any]]) -> Any:
    if isinstance(space, gym.spaces.Discrete):
        return np.fromiter(map(next, streams), np.int64)  # many times faster than stacking
    return stack(space, list(map(next, streams)))


def _actor(policy: Any) -> Act:
    if not hasattr(policy, "predict"):
        if not callable(policy):
            raise InputError(f"policy must be a function of the observation, or an SB3 model, not {policy!r}")
        return lambda obs, info, at_reset: policy(obs)
    memory = None

    def predict(obs: Any, info: Info, at_reset: bool) -> Any:
        nonlocal memory
        action, memory = policy.predict(obs, state=None if at_reset else memory)
        return action[()]

    return predict
