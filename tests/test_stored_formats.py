"""Files saved by a release must open, whole, in every later one."""

import shutil

import gymnasium as gym
import pytest

import cgc_envs
from cgc_sb3 import QLearning, evaluate, train


@pytest.fixture
def stored(data_folder):
    return data_folder / "format-1"


def test_machine(stored):
    assert cgc_envs.RewardMachine.load(stored / "letters.rm") == cgc_envs.task_machine("LetterWorld-v0")


def test_data(stored):
    data = cgc_envs.Episodes.load(stored / "data.npz")
    assert len(data) == 100 and data.observations[""].shape == (len(data.actions), 4)
    assert ((data.rewards == 1) == data.has_any(["got_traveller2"])).all()


def test_q_table(stored):
    agent = QLearning.load(stored / "q.npz", env := gym.make("cgc/Office-v0", task="coffee"))
    obs, _ = env.reset()
    for _ in range(15):
        obs, reward, *_ = env.step(agent.predict(obs)[0])
    assert reward == 1 and agent.num_timesteps == 30_000


def test_run(stored, tmp_path):
    run = shutil.copytree(stored / "run", tmp_path / "run")
    result = evaluate(run, 200)
    assert result["success_rate"] == 1 and result["mean_steps"] < 7
    assert train(None, run, resume=True, steps=4160).steps == 4160
