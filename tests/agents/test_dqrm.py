import copy
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch as th

import cgc_envs
from cgc_envs import InputError
from cgc_envs.wrappers import Labels, RewardMachineTask, SubgoalObservation
from cgc_sb3 import DQRM, DoubleDQN, make_vec_env

DOORS, OFFICE = "cgc/LockedDoors-v0", "cgc/Office-v0"


def dqrm(env, **more):
    return DQRM("MlpPolicy", env, **{"gamma": 0.9, "buffer_size": 40_000, "learning_starts": 10**6, "seed": 0} | more)


def rewards_of(model):
    return set(np.round(model._sample_batch(2000).rewards.double().numpy(), 4))


def test_it_skips_heads_in_which_a_step_is_impossible():
    env = make_vec_env("TwoKeys-v0", 64, cgc_envs.find_guidance(gym.make("cgc/TwoKeys-v0")), "none")
    batch, states = dqrm(env).learn(40_000)._sample_batch(4000), env.get_attr("machine")[0].states
    obs = batch.next_observations.numpy()[batch.heads.steps]
    both_keys_north = (obs[:, 0] < 5) & obs[:, 3:5].all(axis=1)
    assert {states[head] for head in batch.heads.before[both_keys_north]} == {"unknown", "two_north"}
    assert np.bincount(batch.heads.steps).max() >= 4


def test_where_nothing_is_hidden_every_open_head_learns():
    batch = dqrm(gym.make(OFFICE)).learn(5)._sample_batch(3)
    assert np.bincount(batch.heads.steps).tolist() == [4, 4, 4]


def test_it_recomputes_the_papers_bonus_for_each_head(linear_guide):
    batch = dqrm(make_vec_env(DOORS, 32, linear_guide, "paper", 0.9)).learn(32_000)._sample_batch(20_000)
    rewards, heads = batch.rewards.double().numpy().round(4), batch.heads.before
    assert set(rewards[heads == 1]) == {0, 0.27} and not rewards[(heads == 0) | (heads == 2)].any()
    paid_steps = batch.heads.steps[(heads == 1) & (rewards > 0)]
    assert (batch.observations[paid_steps, -1] != 1).any()  # also from steps taken under other heads


def test_it_follows_set_env_or_refuses_and_changes_nothing(linear_guide):
    def doors(shaping):
        return make_vec_env(DOORS, 2, linear_guide, shaping, 0.9)

    model = dqrm(doors("progress")).learn(100)
    assert min(rewards_of(model)) < 0
    model.set_env(unshaped := doors("none"))
    assert rewards_of(model) == {0} and model.learn(100).replay_buffer.size() == 104
    with pytest.raises(InputError, match=r"lack action, cell.*replay_buffer\.reset"):
        model.set_env(doors("progress"))
    assert model.env is unshaped and model.replay_buffer.size() == 104
    model.replay_buffer.reset()
    model.set_env(doors("progress"))
    assert min(rewards_of(model.learn(100))) < 0


def test_steps_of_another_machine_are_refused(tmp_path):
    def office(label):
        return gym.make(OFFICE, task=cgc_envs.RewardMachine.from_text(f"initial s\ns -> t : {label}\nt -> s : true"))

    model = dqrm(office("a")).learn(100)
    model.save_replay_buffer(tmp_path / "buffer")
    with pytest.raises(InputError, match="another machine"):
        model.set_env(office("b"))
    with pytest.raises(InputError, match="another machine"):
        dqrm(office("b")).load_replay_buffer(tmp_path / "buffer")
    with pytest.raises(InputError, match="holds 1 environments"):
        dqrm(gym.make(OFFICE)).load_replay_buffer(tmp_path / "buffer")


@pytest.mark.parametrize("algorithm", [DoubleDQN, DQRM])
@pytest.mark.parametrize("with_env", [True, False])
def test_sb3s_save_and_load(algorithm, with_env, linear_guide, tmp_path):
    def make():
        return make_vec_env(DOORS, 1, linear_guide, "progress")

    options = {"handle_timeout_termination": False}
    model = algorithm("MlpPolicy", make(), buffer_size=500, learning_starts=20, replay_buffer_kwargs=options).learn(60)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    model.q_net.save(tmp_path / "network")
    assert b"Relabeller" not in zipfile.ZipFile(tmp_path / "model.zip").read("data")
    assert b"cgc_envs.guidance" not in (tmp_path / "buffer.pkl").read_bytes()
    loaded = algorithm.load(tmp_path / "model", env=make() if with_env else None)
    assert not loaded.replay_buffer.handle_timeout_termination
    loaded.load_replay_buffer(tmp_path / "buffer")
    obs = th.tensor(np.array([model.observation_space.sample() for _ in range(20)]))
    th.testing.assert_close(loaded.q_net(obs), model.q_net(obs))
    th.testing.assert_close(type(model.q_net).load(tmp_path / "network")(obs), model.q_net(obs))
    if not with_env:
        loaded.set_env(make())
    assert loaded.learn(60).replay_buffer.size() == 120 and not th.equal(loaded.q_net(obs), model.q_net(obs))
    assert next(iter(loaded.policy.optimizer.state.values()))["step"] == 2 * model._n_updates


def test_a_copy_of_its_buffer_replays_the_same(linear_guide):
    buffer = dqrm(make_vec_env(DOORS, 4, linear_guide, "progress", render_mode="rgb_array")).learn(400).replay_buffer
    batches = [np.random.seed(0) or each.sample_heads(50, 0.9) for each in (buffer, copy.deepcopy(buffer))]
    th.testing.assert_close(*batches)


def test_labels_past_63_bits_and_reward_functions():
    machine = cgc_envs.MachineBuilder("a").edge("a", "b", "p69", lambda *step: 2).edge("b", "a", "p63", 1).build()
    lake = gym.make("FrozenLake-v1")
    env = Labels(lake, lambda o, a, cell, i: {1: "p69", 4: "p63"}.get(cell), [f"p{number}" for number in range(70)])
    assert rewards_of(dqrm(RewardMachineTask(env, machine)).learn(300)) == {0, 1, 2}


def test_a_timeout_ends_the_return_if_the_buffer_is_told_so():
    options = {"handle_timeout_termination": False}
    model = dqrm(gym.make(OFFICE, max_episode_steps=1), replay_buffer_kwargs=options).learn(20)
    assert not model._sample_batch(50).discounts.any()


def test_it_refuses_what_it_cannot_replay(linear_guide):
    cases = {
        "counters": lambda: dqrm(gym.make("cgc/LetterWorld-v0")),
        "shown a machine": lambda: dqrm(gym.make(DOORS)),
        r"RewardMachineObservation\(env, guide.machine\)": lambda: dqrm(
            SubgoalObservation(gym.make(DOORS), linear_guide)
        ),
        "gamma is 0.99 and DQRM's is 0.9": lambda: dqrm(make_vec_env(DOORS, 2, linear_guide, "potential", 0.99)),
        "lone agent": lambda: dqrm(make_vec_env(OFFICE, 1, n_agents=2)),
        "n-step": lambda: dqrm(gym.make(OFFICE), n_steps=3),
    }
    for message, make in cases.items():
        with pytest.raises(InputError, match=message):
            make()
