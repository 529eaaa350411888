import dataclasses

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_envs import InputError, collecting
from cgc_envs.envs.single import WorldEnv
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers import Labels


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["batched", "step by step"])
def test_collected_rows_are_consecutive_steps(wrap):
    env = wrap(gym.make("cgc/TaxiAirports-v0"))
    data = cgc_envs.collect(env, 50, seed=3)
    assert np.array_equal(data.labels, cgc_envs.collect(env, 50, seed=3).labels) and len(data) == 50
    cells, grid = list(map(tuple, data.observations[""][:, :2].tolist())), env.unwrapped.world.grid
    for row, cell in enumerate(cells):
        assert cell == ((2, 0) if row in data.starts else grid.neighbours[cells[row - 1]][data.actions[row]])
    assert np.array_equal(data.rewards > 0, data.has_any(["got_traveller2"])) and np.diff(data.starts).max() == 51


def test_collecting_with_a_policy_on_continuous_observations():
    env = Labels(gym.make("CartPole-v1"), lambda o, a, obs, i: ["right"] * bool(obs[1] > 0.1), ["right"])
    data = cgc_envs.collect(env, 3, seed=0, policy=lambda obs: 1)
    assert data.has_any(["right"]).sum() == data.steps and data.observations[""].shape == (data.steps + 3, 4)


@pytest.mark.parametrize("batched", [False, True])
def test_collecting_with_composite_actions(batched):
    def make():
        space = gym.spaces.Tuple([gym.spaces.Discrete(4), gym.spaces.Box(0, 1, (2,))])
        return gym.wrappers.TransformAction(gym.make("cgc/TaxiAirports-v0"), lambda action: action[0], space)

    data = cgc_envs.collect(gym.vector.SyncVectorEnv([make] * 3) if batched else make(), 5, seed=0)
    assert len(data) == 5 and data.actions.shape == (data.steps + 5, 0)


def assert_same(first, second):
    np.testing.assert_equal(dataclasses.asdict(first), dataclasses.asdict(second))


@pytest.mark.parametrize("id", [id for id in gym.registry if id.startswith("cgc/")])
def test_the_fast_path_gives_the_plain_paths_episodes(id, monkeypatch):
    monkeypatch.setattr(collecting, "BATCH_SIZE", 8)
    has_task = find_attribute(gym.make(id), "machine") is not None
    env = gym.make(id, max_episode_steps=120, **({"task": None} if has_task else {}))
    batches = []
    data = cgc_envs.collect(env, 30, seed=5, on_episodes=batches.append)
    assert_same(data, cgc_envs.collect(gym.Wrapper(env), 30, seed=5))
    assert max(batches) == 8 or not isinstance(env.unwrapped, WorldEnv)


@pytest.mark.parametrize("id", ["MinigridFetch-v0", "PointMass-v0", "cgc/Office-v0"])
def test_a_vector_environment_gives_the_same_episodes_and_positions(examples, id):
    data = cgc_envs.collect(gym.make(id, max_episode_steps=40), 7, seed=1)
    assert_same(data, cgc_envs.collect(gym.make_vec(id, 3, max_episode_steps=40), 7, seed=1))
    if id == "MinigridFetch-v0":
        assert np.array_equal(data.positions, data.observations[""][:, :3])
    else:
        assert data.positions is None


def test_nearby_seeds_share_no_episodes():
    logs = [cgc_envs.collect(gym.make("cgc/Cookie-v0", max_episode_steps=30), 5, seed) for seed in (0, 1)]
    assert len(np.unique(np.concatenate([data.actions.reshape(5, -1) for data in logs]), axis=0)) == 10


@pytest.mark.parametrize("batched", [False, True])
def test_rewards_keep_their_fractions(batched):
    def make():
        return gym.wrappers.TransformReward(gym.make("cgc/TaxiAirports-v0"), lambda reward: 0.9 if reward else 0)

    data = cgc_envs.collect(gym.vector.SyncVectorEnv([make] * 3) if batched else make(), 9, seed=0)
    assert np.unique(data.rewards).tolist() == pytest.approx([0, 0.9])


@pytest.mark.parametrize("batched", [False, True])
def test_a_log_that_would_not_fit_is_refused_early(batched):
    env, taken = gym.make("cgc/Cookie-v0", max_episode_steps=900_000), []
    env = gym.wrappers.TransformReward(env, lambda reward: taken.append(reward) or reward)
    with pytest.raises(InputError, match="200,000 episodes would pass the limit"):
        cgc_envs.collect(gym.vector.SyncVectorEnv([lambda: env]) if batched else env, 200_000)
    assert len(taken) <= 10_000
