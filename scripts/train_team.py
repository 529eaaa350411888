"""Train two agents that share one DQN, and split Locked-Doors between them."""

import gymnasium as gym
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.utils import LinearSchedule

import cgc_envs
from cgc_envs.wrappers import GuidedShaping
from cgc_sb3 import team_vec_env

torch.set_num_threads(1)  # small networks train several times faster so

world = gym.make("cgc/LockedDoors-v0")
guide = cgc_envs.find_guidance(world, cgc_envs.explore(world, seed=0))


def make_team():
    return GuidedShaping(cgc_envs.parallel_env("cgc/LockedDoors-v0", n_agents=2), guide)


model = DQN(
    "MlpPolicy",
    team_vec_env(make_team, n_teams=8),
    gamma=0.9,
    learning_rate=LinearSchedule(1e-3, 0, 1),
    batch_size=128,
    train_freq=1,
    target_update_interval=800,
    exploration_initial_eps=0.3,
    exploration_final_eps=0.1,
    policy_kwargs={"net_arch": [128, 128]},
    seed=0,
    device="cpu",
)
model.learn(100_000)  # SB3 counts each agent's step, so this is 50,000 joint steps
model.save("dqn_team.zip")

evaluation = team_vec_env(make_team, n_teams=8)
evaluation.seed(1000)
returns, lengths = evaluate_policy(model, evaluation, 400, return_episode_rewards=True)
print(f"success {sum(returns) / len(returns):.2f}, {sum(lengths) / len(lengths):.1f} joint steps an episode")
