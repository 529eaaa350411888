"""Train SB3's DQN on Locked-Doors, in about fifteen seconds."""

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor

import cgc_envs
import cgc_sb3
from cgc_envs.wrappers import GuidedShaping, SubgoalObservation

env = gym.make("cgc/LockedDoors-v0")
data = cgc_envs.explore(env, seed=0)
guide = cgc_envs.find_guidance(env, data)
print(guide)

# Monitor goes inside the shaping, so that SB3 logs the task's own return.
env = GuidedShaping(SubgoalObservation(Monitor(env), guide), guide)
model = cgc_sb3.make_agent("dqn", env, data, seed=0, verbose=1)
model.learn(10_000, log_interval=20)
model.save("dqn_locked_doors.zip")
guide.save("locked_doors_guide.npz")
