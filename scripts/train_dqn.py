"""Train SB3's DQN on Locked-Doors under policy-invariant shaping, in about half a minute."""

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import LinearSchedule

import cgc_envs
from cgc_envs.wrappers import GuidedShaping, RewardMachineObservation

torch.set_num_threads(1)  # small networks train several times faster so

env = gym.make("cgc/LockedDoors-v0")
data = cgc_envs.collect(env, episodes=1500, seed=0)
guide = cgc_envs.find_guidance(env, data)
print(guide)

# Monitor goes inside the shaping, so that SB3 logs the task's own return.
env = GuidedShaping(RewardMachineObservation(Monitor(env), guide.machine), guide, gamma=0.99)
model = DQN(
    "MlpPolicy",
    env,
    gamma=0.99,
    learning_rate=LinearSchedule(1e-3, 0, 1),
    batch_size=128,
    train_freq=16,
    target_update_interval=800,
    exploration_initial_eps=0.3,
    exploration_final_eps=0.1,
    policy_kwargs={"net_arch": [128, 128]},
    seed=0,
    device="cpu",
    verbose=1,
)
model.learn(200_000, log_interval=200)
model.save("dqn_locked_doors.zip")
guide.machine.save("dqn_locked_doors.rm")
