import gymnasium as gym
import numpy as np
import pytest
from mpe2 import simple_spread_v4
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO, HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from cgc_envs import InputError
from cgc_envs.wrappers import GuidedShaping
from cgc_sb3 import make_vec_env, team_vec_env
from cgc_sb3.vec_env import BatchVecEnv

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


def batch(*makers, kind=gym.vector.SyncVectorEnv, **arguments):
    return BatchVecEnv(kind(makers, autoreset_mode="Disabled", **arguments))


def test_each_row_gets_its_own_options():
    layouts = [{"apple": "red", "key1": "green", "key2": "blue"}, {"apple": "blue", "key1": "red", "key2": "red"}]
    env = make_vec_env(DOORS, 2, slip=0)
    env.set_options([{"layout": layout} for layout in layouts])
    env.reset()
    infos = [env.step(np.full(2, action))[3] for action in [2] * 4 + [0] * 6][-1]
    seen = [env.get_attr("propositions")[0].names(info["labels"]) for info in infos]
    assert "sees_apple" in seen[0] - seen[1] and {"sees_key1", "sees_key2"} <= seen[1] - seen[0]


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_attributes_and_methods_are_each_environments_own(kind):
    env = batch(*[lambda g=g: gym.make("Pendulum-v1", g=g) for g in (1.0, 9.0)], kind=kind)
    assert env.get_attr("g") == [1, 9] and env.get_attr("g", 1) == [9] and not env.has_attr("nothing")
    assert env.get_attr("action_space") == [env.action_space] * 2 and env.metadata["render_fps"] == 30
    env.set_attr("g", 5.0)
    assert env.env_method("get_wrapper_attr", "g") == [5, 5]
    if kind is gym.vector.SyncVectorEnv:
        env.set_attr("g", 2.0, indices=[1])
        assert [each.unwrapped.g for each in env.env.envs] == [5, 2]
    else:
        with pytest.raises(InputError, match="one by one"):
            env.set_attr("g", 2.0, indices=[1])
    env.close()


def test_skipped_task_rewards_are_refused(doors_guide):
    with pytest.raises(InputError, match="RepeatAction drops steps' task rewards"):
        batch(lambda: gym.wrappers.RepeatAction(GuidedShaping(gym.make(DOORS), doors_guide), 2))


def test_observations_are_never_written_over():
    env = batch(*[lambda: gym.make("CartPole-v1")] * 2, copy=False)
    first = env.reset()
    saved = first.copy()
    assert not np.array_equal(env.step(np.zeros(2, int))[0], saved) and np.array_equal(first, saved)


def test_a_tuples_last_observation_is_its_own_rows():
    env = batch(*[lambda: gym.make("Blackjack-v1")] * 4)
    env.seed(0)
    hands = list(zip(*env.reset()))
    assert [info["terminal_observation"] for info in env.step(np.zeros(4, int))[3]] == hands


def test_maskable_ppo_obeys_each_environments_mask():
    makers = [lambda n=n: ActionMasker(gym.make("cgc/TaxiAirports-v0"), lambda _: np.arange(4) == n) for n in (1, 3)]
    actions = (
        MaskablePPO("MlpPolicy", batch(*makers), n_steps=8, batch_size=16, n_epochs=1).learn(16).rollout_buffer.actions
    )
    assert actions.ravel().tolist() == [1] * 8 + [3] * 8


def test_hindsight_replay_asks_the_environment_for_rewards():
    env = batch(*[lambda: BitFlippingEnv(3)] * 2)
    model = DQN("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, buffer_size=100, learning_starts=50)
    assert set(model.learn(40).replay_buffer.sample(64).rewards.ravel().tolist()) == {-1, 0}


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_vec_monitor_finds_is_success_under_shaping(doors_guide):
    env = VecMonitor(
        make_vec_env(DOORS, 2, doors_guide, "progress", max_episode_steps=1), info_keywords=("is_success",)
    )
    env.reset()
    assert [info["episode"]["is_success"] for info in env.step(np.zeros(2, int))[3]] == [False, False]


def test_the_raw_last_observation_survives_vec_normalize():
    env = VecNormalize(make_vec_env("cgc/LetterWorld-v0", 2, max_episode_steps=1))
    env.reset()
    info = env.step(np.ones(2, int))[3][0]
    assert info["raw_terminal_observation"].tolist() == [0, 1, 4, 0, 0] != info["terminal_observation"].tolist()
