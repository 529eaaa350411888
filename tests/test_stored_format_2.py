"""Guides, runs and SB3 files of format 2 open, act the same and carry on."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN

from cgc_envs import load_guide
from cgc_envs.wrappers import GuidedShaping, NoisyLabels, SubgoalObservation
from cgc_sb3 import DQRM, evaluate, train
from cgc_sb3.runs import loop

STORED = Path(__file__).parent / "data" / "format-2"
SCORES = json.loads((STORED / "runs" / "scores.json").read_text())
FACTS = json.loads((STORED / "guides" / "facts.json").read_text())
ENVIRONMENTS = {
    "office": lambda: gym.make("cgc/Office-v0", slip=0.1),
    "letter-world": lambda: gym.make("cgc/LetterWorld-v0"),
    "point-mass": lambda: gym.make("PointMass-v0"),
    "doors": lambda: gym.make("cgc/LockedDoors-v0"),
    "doors-linear": lambda: gym.make("cgc/LockedDoors-v0"),
    "doors-noisy": lambda: NoisyLabels(gym.make("cgc/LockedDoors-v0"), 0.3, 0.02),
    "taxi-labels": lambda: gym.make("cgc/TaxiAirports-v0"),
}


def play(name, guide, mode, actions):
    """A row for each step: the observation, and then the shaped reward."""
    env = GuidedShaping(
        SubgoalObservation(ENVIRONMENTS[name](), guide), guide, 0.7 if mode == "progress" else 0.9, mode
    )
    env.reset(seed=0)
    rows = []
    for action in actions:
        obs, reward, terminated, truncated, _ = env.step(action)
        rows.append([*obs, reward])
        if terminated or truncated:
            env.reset()
    return np.array(rows)


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_a_guide_shows_and_shapes_the_same(name, is_saved_again, examples, tmp_path):
    guide = load_guide(STORED / "guides" / f"{name}.npz")
    if is_saved_again:
        guide.save(tmp_path / "guide.npz")
        guide = load_guide(tmp_path / "guide.npz")
    assert guide.expected_travel() == pytest.approx(FACTS[name]["expected_travel"])
    assert getattr(guide, "sequence", None) == FACTS[name]["sequence"]
    stored = np.load(STORED / "guides" / "steps.npz")
    actions = stored[f"{name}/actions"]
    np.testing.assert_allclose(play(name, guide, "progress", actions), stored[f"{name}/progress"], atol=1e-5)
    if guide.has_machine:
        np.testing.assert_allclose(play(name, guide, "potential", actions), stored[f"{name}/potential"], atol=1e-5)


@pytest.mark.parametrize("name", SCORES)
def test_a_run_acts_the_same_and_resumes(name, examples, tmp_path, monkeypatch):
    run = shutil.copytree(STORED / "runs" / name, tmp_path / "run")
    result = evaluate(run, 20)
    for key in ("success_rate", "mean_steps", "mean_return", "train_steps", "observational_steps"):
        assert result[key] == pytest.approx(SCORES[name][key], rel=0.05 if name in ("sac", "water-radar") else 1e-9)
    monkeypatch.setattr(loop, "VALIDATIONS", 1)
    monkeypatch.setattr(loop, "VALIDATION_EPISODES", 3)
    steps = result["train_steps"] + 160
    assert train(None, run, resume=True, steps=steps).steps == steps


@pytest.mark.filterwarnings("error:Could not deserialize")
@pytest.mark.parametrize(("name", "algorithm"), [("counterfactual-dqn", DQN), ("dqrm", DQRM)])
def test_an_sb3_file_that_holds_a_guide_opens_and_carries_on(name, algorithm):
    env = GuidedShaping(ENVIRONMENTS["office"](), load_guide(STORED / "guides" / "office.npz"))
    model = algorithm.load(STORED / "models" / f"{name}.zip", env)
    expected = np.load(STORED / "models" / "actions.npz")
    actions, _ = model.predict(expected[f"{name}/observations"], deterministic=True)
    assert actions.tolist() == expected[f"{name}/actions"].tolist()
    model.load_replay_buffer(STORED / "models" / f"{name}-buffer.pkl")
    assert model.replay_buffer.size() == 400
    before = model.policy.parameters_to_vector()
    model.learn(16, reset_num_timesteps=False)
    assert (model.policy.parameters_to_vector() != before).any()
