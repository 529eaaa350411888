"""Watch the agent that train_dqn.py saved."""

import gymnasium as gym
from stable_baselines3 import DQN

import cgc_envs
from cgc_envs.wrappers import SubgoalObservation

guide = cgc_envs.load_guide("locked_doors_guide.npz")
env = SubgoalObservation(gym.make("cgc/LockedDoors-v0", render_mode="human"), guide)
model = DQN.load("dqn_locked_doors.zip", device="cpu")

obs, _ = env.reset(seed=1)
steps, done = 0, False
while not done:
    action, _ = model.predict(obs, deterministic=True)
    obs, reward, terminated, truncated, info = env.step(action)
    steps, done = steps + 1, terminated or truncated
print(f"{steps} steps, success: {info['is_success']}")
env.close()
