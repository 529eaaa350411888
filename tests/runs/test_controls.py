"""Each control really changes what it says."""

import numpy as np
import pytest

from cgc_sb3 import evaluate, train
from cgc_sb3.runs import loop
from cgc_sb3.runs.agent import restore_learner
from cgc_sb3.runs.folder import RunFolder


@pytest.fixture
def run_with(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "VALIDATIONS", 1)
    monkeypatch.setattr(loop, "VALIDATION_EPISODES", 2)

    def run(env, **controls):
        train(env, tmp_path / "run", steps=64, env_args={"max_episode_steps": 300}, **controls)
        return RunFolder(tmp_path / "run")

    return run


def test_a_uniform_prior_forgets_where_things_were(run_with):
    guide = run_with("LockedDoors-v0", prior="uniform").guide()
    marginals = guide.belief.marginals(guide.belief.ignorance)[:, :-1]
    assert np.ptp(marginals, axis=1).max() < 1e-6


def test_data_may_be_of_another_amount_and_distribution(run_with):
    folder = run_with("TaxiAirports-v0", data_steps=1500, data_env_args={"traveller1": [0, 0, 1]})
    assert evaluate(folder.path, 2)["observational_steps"] == 1500
    assert max(folder.guide().posterior["traveller1"].values()) > 0.9


def test_missed_sightings_reach_the_data(run_with):
    sensors = run_with("LockedDoors-v0", miss=0.3).guide().sensors
    assert all(0.15 < rates["miss"] < 0.45 for rates in sensors.rates.values()) and sensors.rates


def test_frames_are_stacked(run_with):
    folder = run_with("LockedDoors-v0", guide="none", frames=4)
    learner = restore_learner(folder, folder.settings(), folder.checkpoint())
    one_frame = learner.stack.single().unwrapped.observation_space
    assert np.prod(learner.model.observation_space.shape) == 4 * one_frame.shape[0]
