"""Stock PPO on the continuous point mass, with and without guidance, in the same number of steps.

Run it from the repository's root: `python -m scripts.experiments.point_mass`.
"""

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import cgc_envs
import examples.point_mass  # noqa: F401 (registers the environment)
from cgc_envs.wrappers import GuidedShaping

ID, STEPS = "PointMass-v0", 60_000


def success_rate(seed: int, is_guided: bool) -> float:
    steps, envs = STEPS, make_vec_env(ID, 8)
    gamma = 0.8 if is_guided else 0.99
    if is_guided:
        data = cgc_envs.explore(gym.make(ID), seed=seed)
        guide = cgc_envs.find_guidance(gym.make(ID), data)
        steps = STEPS - data.steps
        envs = make_vec_env(lambda: GuidedShaping(gym.make(ID), guide, gamma, "progress"), 8)
    network = {"activation_fn": torch.nn.ReLU, "net_arch": [128, 128]}
    settings = {"n_steps": 128, "batch_size": 256, "gamma": gamma, "policy_kwargs": network}
    model = PPO("MlpPolicy", envs, 1e-3, seed=100 * seed + 10, **settings).learn(steps)
    return float(evaluate_policy(model, make_vec_env(ID, 20, seed=10**6), 100)[0])


if __name__ == "__main__":
    torch.set_num_threads(1)
    for is_guided in (True, False):
        print("guided" if is_guided else "unguided", [success_rate(seed, is_guided) for seed in range(3)], flush=True)
