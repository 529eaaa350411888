import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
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
