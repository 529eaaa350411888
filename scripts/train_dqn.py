"""Train SB3's DQN on Locked-Doors, in about fifteen seconds."""

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import LinearSchedule

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, SubgoalObservation

torch.set_num_threads(1)  # small networks train several times faster so

env = gym.make("cgc/LockedDoors-v0")
guide = cgc_envs.find_guidance(env, cgc_envs.explore(env, seed=0))
print(guide)

# Monitor goes inside the shaping, so that SB3 logs the task's own return.
env = GuidedShaping(SubgoalObservation(Monitor(env), guide), guide)
model = DQN(
    "MlpPolicy",
    env,
    gamma=0.7,
    learning_rate=LinearSchedule(2e-3, 1e-5, 1),
    batch_size=128,
    train_freq=8,
    target_update_interval=800,
    exploration_initial_eps=0.3,
    exploration_final_eps=0.1,
    policy_kwargs={"net_arch": [128, 128]},
    seed=0,
    device="cpu",
    verbose=1,
)
model.learn(50_000, log_interval=100)
model.save("dqn_locked_doors.zip")
guide.save("locked_doors_guide.npz")
