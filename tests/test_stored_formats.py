"""Files saved by a release must open, whole, in every later one."""

import json
import shutil
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import cgc_envs
from cgc_sb3 import QLearning, evaluate, train
from cgc_sb3.runs import loop
from cgc_sb3.runs.agent import load_policy
from cgc_sb3.runs.folder import RunFolder

SCORES = json.loads((Path(__file__).parent / "data" / "format-1" / "runs" / "scores.json").read_text())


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


@pytest.mark.parametrize("name", SCORES)
def test_every_algorithms_run_acts_the_same_and_resumes(name, stored, tmp_path, monkeypatch):
    run, expected = shutil.copytree(stored / "runs" / name, tmp_path / "run"), SCORES[name]
    with np.load(stored / "actions.npz") as arrays:
        obs, actions = arrays[f"{name}/observations"].astype(int), arrays[f"{name}/actions"]
    assert load_policy(run).actor.act(obs, np.ones(len(obs), bool)).tolist() == actions.tolist()
    result, rate = evaluate(run, 300 if name == "team" else 1000), expected["success_rate"]
    assert result["success_rate"] == pytest.approx(rate, abs=4 * (rate * (1 - rate) / 800) ** 0.5)
    assert result["mean_steps"] == pytest.approx(expected["mean_steps"], rel=0.06 if rate == 1 else 0.2)
    assert result["train_steps"] == expected["train_steps"]

    monkeypatch.setattr(loop, "VALIDATION_EPISODES", 20)
    episodes = RunFolder(run).log.read()
    assert train(None, run, resume=True, steps=expected["train_steps"] + 1024).steps == expected["train_steps"] + 1024
    record = json.loads((run / "run.json").read_text())
    assert record["version"] == 3 and record["settings"]["shaping"] != "legs"
    assert np.array_equal(RunFolder(run).log.read()[: len(episodes)], episodes)
    assert evaluate(run, 100)["success_rate"] >= rate - 0.2


def test_an_lstm_that_was_trained_in_legs_forgets_at_each_subgoal_until_it_is_resumed(stored, tmp_path):
    run = shutil.copytree(stored / "runs" / "recurrent-ppo", tmp_path / "run")

    def rows_cleared():
        actor = load_policy(run).actor
        with mock.patch.object(actor.learner, "predict", wraps=actor.learner.predict) as predict:
            actor.act(np.array([[0, 0, 0, 0, 0], [0, 0, 0, 0, 0]]), np.ones(2, bool))
            actor.act(np.array([[0, 1, 0, 0, 0], [0, 1, 0, 0, 1]]), np.zeros(2, bool))
        return predict.call_args.args[2].tolist()

    assert rows_cleared() == [False, True]
    assert train(None, run, resume=True, steps=31_232, shaping="legs").best_step == 31_232
    assert rows_cleared() == [False, False]


@pytest.mark.parametrize(
    ("other", "name"),
    [("q/seed-1", "checkpoint.npz"), ("q/seed-1", "guide.npz"), ("linear/seed-0", "guide.npz")],
)
def test_another_runs_part_is_refused(other, name, stored, tmp_path):
    runs = stored / "experiment" / "taxiairports-v0"
    run = shutil.copytree(runs / "q" / "seed-0", tmp_path / "run")
    shutil.copy(runs / other / name, run)
    with pytest.raises(cgc_envs.InputError, match="another run"):
        evaluate(run, 1)


def test_an_experiment_plots_and_restarts_without_training(stored, tmp_path, cgc):
    out = shutil.copytree(stored / "experiment", tmp_path / "out")
    assert cgc("plot", out, "--metric", "training_return")[0] == 0
    with mock.patch("cgc_sb3.experiments.job.train") as trained:
        status, _, err = cgc("reproduce", stored / "grid.toml", "--out", out, "--jobs", 1)
    assert status == 0 and not trained.called, err
    old, new = ((folder / "results.csv").read_text().splitlines() for folder in (stored / "experiment", out))
    assert new == [f"{old[0]},policy", *(f"{row},best" for row in old[1:])]
    assert (out / "curves.csv").read_text() == (stored / "experiment" / "curves.csv").read_text()


def test_format_2(data_folder, tmp_path, cgc):
    out = shutil.copytree(data_folder / "format-2" / "experiment", tmp_path / "out")
    run = out / "office-v0" / "q" / "seed-0"
    assert evaluate(run, 2, last=True)["mean_success_steps"] == 15
    assert cgc("plot", out, "--metric", "reward_per_step")[0] == 0
    assert train(None, run, resume=True, steps=21_000).steps == 21_000
