"""Stock SB3 on the Minigrid fetch task, in 100,000 steps with the explorer's included. Scores the last policy.

Run it from the repository's root: `python -m scripts.experiments.minigrid_fetch [CASE ...]`.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule

import cgc_envs
import examples.minigrid_fetch  # noqa: F401 (registers the environment)
from cgc_envs.wrappers import GuidedShaping, SubgoalObservation

STEPS, EPISODES, SEEDS, N_ENVS = 100_000, 500, range(5), 8
DQN_SETTINGS: dict[str, Any] = {
    "gamma": 0.8,
    "learning_rate": LinearSchedule(1e-3, 5e-5, 1),
    "batch_size": 128,
    "train_freq": 1,
    "target_update_interval": 800,
    "exploration_initial_eps": 0.3,
    "exploration_final_eps": 0.1,
    "exploration_fraction": 0.5,
    "policy_kwargs": {"net_arch": [128, 128], "optimizer_kwargs": {"fused": True}},
}
# Without shaping the reward is far off, so the baselines look further ahead and explore for longer.
UNGUIDED_DQN = DQN_SETTINGS | {"gamma": 0.97, "exploration_initial_eps": 1.0}
LSTM = {"lstm_hidden_size": 64}
UNGUIDED_LSTM = {"learning_rate": 1e-3, "batch_size": 512, "n_epochs": 4, "ent_coef": 0.01, "policy_kwargs": LSTM}
Make = Callable[[], gym.Env[Any, Any]]


def guided(seed: int, **arguments: Any) -> tuple[BaseAlgorithm, Make]:
    make = partial(gym.make, "MinigridFetch-v0", **arguments)
    data = cgc_envs.explore(make(), seed=seed)
    guide = cgc_envs.find_guidance(make(), data, problem="examples/minigrid_fetch.toml")
    envs = make_vec_env(lambda: GuidedShaping(SubgoalObservation(make(), guide), guide), N_ENVS, seed=100 * seed + 10)
    model = DQN("MlpPolicy", envs, seed=100 * seed + 10, **DQN_SETTINGS).learn(STEPS - data.steps - N_ENVS)
    return model, lambda: SubgoalObservation(make(), guide)


def unguided(seed: int, algorithm: Any, policy: str, settings: dict[str, Any]) -> tuple[BaseAlgorithm, Make]:
    def make() -> gym.Env[Any, Any]:  # one-hot already, as sb3-contrib's LSTM cannot take a MultiDiscrete
        return gym.wrappers.FlattenObservation(gym.make("MinigridFetch-v0"))

    model = algorithm(policy, make_vec_env(make, N_ENVS), seed=100 * seed + 10, **settings)
    return model.learn(STEPS), make


CASES = {
    "guided": guided,
    "missed": partial(guided, miss=0.3),
    "view": partial(guided, view_only=True),
    "corridor": partial(guided, layout="corridor"),
    "house": partial(guided, layout="house"),
    "dqn": partial(unguided, algorithm=DQN, policy="MlpPolicy", settings=UNGUIDED_DQN),
    "recurrent-ppo": partial(unguided, algorithm=RecurrentPPO, policy="MlpLstmPolicy", settings=UNGUIDED_LSTM),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    for case in sys.argv[1:] or CASES:
        for seed in SEEDS:
            model, make = CASES[case](seed)
            envs = make_vec_env(make, 50, seed=10**6 + 100 * seed)
            episodes = EPISODES if case not in ("dqn", "recurrent-ppo") else EPISODES // 5  # their episodes are long
            returns, lengths = map(np.array, evaluate_policy(model, envs, episodes, return_episode_rewards=True))
            print(f"{case}, seed {seed}: success {returns.mean():.3f}, {lengths.mean():.1f} steps", flush=True)
