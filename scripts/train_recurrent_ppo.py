"""Train sb3-contrib's RecurrentPPO on Locked-Doors."""

import gymnasium as gym
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule

import cgc_envs
from cgc_sb3 import make_vec_env

torch.set_num_threads(1)  # small networks train several times faster so

world = gym.make("cgc/LockedDoors-v0")
guide = cgc_envs.find_guidance(world, cgc_envs.explore(world, seed=0))
model = RecurrentPPO(
    "MlpLstmPolicy",
    make_vec_env("cgc/LockedDoors-v0", 16, guide, shaping="progress"),
    gamma=0.5,
    learning_rate=LinearSchedule(4e-3, 1e-5, 1),
    n_steps=32,
    batch_size=256,
    n_epochs=4,
    gae_lambda=0.5,
    ent_coef=0.3,
    policy_kwargs={"lstm_hidden_size": 64, "net_arch": [128, 128]},
    seed=0,
    device="cpu",
)
model.learn(200_000)
model.save("recurrent_ppo_locked_doors.zip")

evaluation = make_vec_env("cgc/LockedDoors-v0", 16, guide, seed=1000)
returns, lengths = evaluate_policy(model, evaluation, 208, return_episode_rewards=True)
print(f"success {sum(returns) / len(returns):.2f}, {sum(lengths) / len(lengths):.1f} steps an episode")
