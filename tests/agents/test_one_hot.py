import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs

from cgc_sb3.agents.one_hot import OneHot


@pytest.mark.parametrize("skips_last", [False, True])
@pytest.mark.parametrize("start", [[0, 0, 0], [-2, 5, 1]])
def test_arrays_and_tensors_get_sb3s_one_hots(start, skips_last):
    space = spaces.MultiDiscrete([3, 2, 4], start=start, seed=0)
    obs, encoder = np.array([space.sample() for _ in range(30)]), OneHot(space, skips_last)
    expected = preprocess_obs(th.tensor(obs - start), spaces.MultiDiscrete(space.nvec)).numpy()
    if skips_last:
        expected[:, -4:] = 0
    assert np.array_equal(encoder.of_array(obs), expected)
    assert np.array_equal(encoder.of_tensor(th.tensor(obs).float()).numpy(), expected)
