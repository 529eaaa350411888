import gymnasium as gym
import numpy as np
import pytest
from mpe2 import simple_spread_v4
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO

from cgc_sb3 import make_vec_env, team_vec_env

DOORS = "cgc/LockedDoors-v0"


@pytest.mark.parametrize("n_agents", [None, 2])
def test_a_timeout_keeps_its_final_observation_and_labels(n_agents):
    env = make_vec_env(DOORS, 3, n_agents=n_agents, seed=0, slip=0, max_episode_steps=2)
    env.reset()
    obs, _, dones, infos = [env.step(np.zeros(env.num_envs, int)) for _ in range(2)][-1]
    names = env.get_attr("propositions")[0].names
    assert dones.all() and (obs[:, :2] == (8, 9)).all() and len(infos) == 3 * (n_agents or 1)
    for info, reset_info in zip(infos, env.reset_infos):
        assert info["TimeLimit.truncated"] and info["terminal_observation"][:2].tolist() == [6, 9]
        assert (names(info["labels"]), names(reset_info["labels"]), info["episode"]) == (
            {"red"},
            {"hall"},
            {"r": 0, "l": 2},
        )


def test_a_seed_repeats_a_team_run(doors_guide):
    def weights(seed):
        model = PPO(
            "MlpPolicy", make_vec_env(DOORS, 2, doors_guide, "legs", n_agents=2), n_steps=32, n_epochs=1, seed=seed
        )
        return model.learn(256).policy.parameters_to_vector()

    assert np.array_equal(weights(0), weights(0)) and not np.array_equal(weights(0), weights(1))


def test_any_parallel_environment():
    env = team_vec_env(lambda: simple_spread_v4.parallel_env(N=3, max_cycles=4), 2)
    assert [episode["l"] for episode in PPO("MlpPolicy", env, n_steps=8, batch_size=48).learn(48).ep_info_buffer] == [
        4
    ] * 12


def test_stock_recurrent_ppo_takes_our_spaces():
    model = RecurrentPPO("MlpLstmPolicy", gym.make("cgc/Office-v0"), n_steps=8, batch_size=8, n_epochs=1).learn(8)
    assert type(model.observation_space.sample()) is np.ndarray and model.num_timesteps == 8
