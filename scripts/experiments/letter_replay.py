"""Steps until stock DQN is within 5% of Letter World's best episode length, without and with counterfactual replay.

Both get the same settings, with many updates a step, so that samples are the limit and not updates.
"""

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DQN

import cgc_envs
from cgc_sb3 import CounterfactualReplayBuffer

ID, BUDGET, INTERVAL, EPISODES = "cgc/LetterWorld-v0", 6000, 100, 2000
REPLAY = {
    "replay_buffer_class": CounterfactualReplayBuffer,
    "replay_buffer_kwargs": {"machine": cgc_envs.task_machine(ID)},
}


def mean_length(model, envs):
    """A failed episode counts at the step limit."""
    (obs, _), lengths = envs.reset(seed=10_000), np.full(EPISODES, 500)
    for step in range(1, 80):
        obs, _, terminated, _, _ = envs.step(model.predict(obs, deterministic=True)[0])
        lengths[terminated] = np.minimum(lengths[terminated], step)
        if step == 7 and (lengths == 500).all():  # half of all episodes can end by now
            break
    return lengths.mean()


def steps_needed(seed, **replay):
    model = DQN(
        "MlpPolicy", gym.make(ID), learning_rate=1e-3, buffer_size=BUDGET, learning_starts=50, batch_size=64,
        gamma=0.9, train_freq=1, gradient_steps=6, target_update_interval=5, exploration_initial_eps=0.2,
        exploration_final_eps=0.2, policy_kwargs={"optimizer_kwargs": {"fused": True}}, seed=seed, device="cpu",
        **replay,
    )  # fmt: skip
    envs = gym.make_vec(ID, EPISODES)
    while model.num_timesteps < BUDGET:
        if mean_length(model.learn(INTERVAL, reset_num_timesteps=False), envs) <= 10.5:
            return model.num_timesteps
    return float("inf")


torch.set_num_threads(1)
for name, replay in (("plain", {}), ("counterfactual", REPLAY)):
    steps = [steps_needed(seed, **replay) for seed in range(10)]
    print(f"{name}: median {np.median(steps):.0f}; by seed {steps}", flush=True)
