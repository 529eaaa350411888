import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from cgc_envs import InputError
from cgc_envs.envs.registry import world_ids
from cgc_sb3 import evaluate, train
from cgc_sb3.runs import training
from cgc_sb3.runs.agent import load_best
from cgc_sb3.runs.defaults import ALGORITHMS
from cgc_sb3.runs.folder import RunFolder
from cgc_sb3.runs.watching import episode_frames

TAXI = "TaxiAirports-v0"
NO_SENSE = {
    ("LetterWorld", "dqrm"): "counters",
    ("LetterWorld", "lrm-dqrm"): "nothing to learn",
    ("Office", "lrm-dqrm"): "nothing to learn",
}


def tiny(algo):
    if algo == "q":
        return {}
    if "ppo" in algo:
        return {"n_steps": 8, "batch_size": 64}
    return {"learning_starts": 64} | ({"trace_steps": 500, "search_effort": 0.001} if algo == "lrm-dqrm" else {})


@pytest.fixture
def few_validations(monkeypatch):
    monkeypatch.setattr(training, "VALIDATIONS", 2)
    monkeypatch.setattr(training, "VALIDATION_EPISODES", 10)


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("id", world_ids())
def test_every_algorithm_trains_resumes_evaluates_and_is_watched_on_every_world(id, algo, tmp_path, few_validations):
    options = {"algo": algo, "env_args": {"max_episode_steps": 40}, "hyperparameters": tiny(algo)}
    if reason := NO_SENSE.get((id[4:-3], algo)):
        with pytest.raises(InputError, match=reason):
            train(id, tmp_path / "run", steps=256, **options)
        assert not (tmp_path / "run").exists()
        return
    train(id, tmp_path / "run", steps=256, **options)
    train(None, tmp_path / "run", steps=512, resume=True)
    result = evaluate(tmp_path / "run", 5)
    assert result["train_steps"] == 512 and 0 < result["mean_steps"] <= 40
    assert next(episode_frames(tmp_path / "run", 1, 0, 2, str)).ndim == 3


@pytest.mark.parametrize("algo", ["dqn", "ppo", "recurrent-ppo"])
def test_teams_train_repeatably_and_count_joint_steps(algo, tmp_path, few_validations):
    first, second = (
        train(TAXI, tmp_path / name, algo=algo, agents=3, steps=400, hyperparameters=tiny(algo)) for name in "ab"
    )
    np.testing.assert_equal([first.best, first.episodes], [second.best, second.episodes])
    assert first.steps == 400 and first.learner["timesteps"] == 1200
    assert len(list(episode_frames(tmp_path / "a", 1, 0, 2, str))) > 2


@pytest.mark.parametrize(
    ("env", "options"),
    [(TAXI, {"algo": "dqrm"}), ("LetterWorld-v0", {"algo": "ddqn", "counterfactual": True}), (TAXI, {"algo": "ppo"})],
)
def test_a_checkpoint_restores_all_of_a_learner(env, options, tmp_path, few_validations):
    saved = train(env, tmp_path, steps=1024, **options).learner
    learner, _ = load_best(tmp_path)
    learner.load_state(saved)
    np.testing.assert_equal(learner.state(), saved)
    assert any(name.startswith("optimizer") for name in saved)


@pytest.fixture(scope="module")
def taxi_run(tmp_path_factory):
    train(TAXI, path := tmp_path_factory.mktemp("taxi") / "run", algo="q", counterfactual=True, steps=20_000)
    return path


def test_tabular_counterfactual_defaults_come_within_5_percent(taxi_run, tmp_path):
    train("LetterWorld-v0", tmp_path, algo="q", counterfactual=True, steps=20_000)
    for run, best in ((taxi_run, 5.6925), (tmp_path, 10)):
        result = evaluate(run, 5000)
        assert result["success_rate"] >= 0.99 and result["mean_success_steps"] <= 1.05 * best


def test_logs_hold_the_tasks_own_return(taxi_run):
    with (taxi_run / "episodes.csv").open() as file:
        assert {row["return"] for row in csv.DictReader(file)} <= {"0", "1"}
    assert list(taxi_run.glob("tensorboard/events*"))


def test_a_run_can_be_moved_away_from_its_inputs(data_folder, tmp_path, few_validations):
    shutil.copy(data_folder / "chain.map", tmp_path / "my.map")
    train("LockedDoors-v0", tmp_path / "a", algo="q", steps=100_000, env_args={"map": str(tmp_path / "my.map")})
    (tmp_path / "my.map").unlink()
    assert evaluate((tmp_path / "a").rename(tmp_path / "b"), 200)["mean_success_steps"] < 45


def test_nothing_is_overwritten(taxi_run, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in taxi_run.rglob("*") if path.is_file()}

    before = contents()
    with pytest.raises(InputError, match="already exists"):
        train(TAXI, taxi_run)
    with pytest.raises(InputError, match="seed=0, so it cannot be resumed with 1"):
        train(TAXI, taxi_run, resume=True, seed=1)
    with RunFolder(taxi_run).locked(), pytest.raises(InputError, match="another process"):
        train(TAXI, taxi_run, resume=True)
    assert train(TAXI, taxi_run, resume=True, algo="q").finished and contents() == before
    (tmp_path / "machine.rm").write_text("mine")
    with pytest.raises(InputError, match="not a run"):
        train(TAXI, tmp_path, resume=True)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("checkpoint.npz", lambda data: data[:-200], "checkpoint.npz: .*damaged"),
        ("guide.npz", lambda data: b"", "guide.npz: .*damaged"),
        ("run.json", lambda data: data[:50], "run.json is damaged"),
        ("run.json", lambda data: data.replace(b'"version": 1', b'"version": 2'), "format 2 is newer"),
        ("run.json", lambda data: data.replace(b'"cgc/Taxi', b'"this:cgc/Taxi'), "unknown environment ID"),
        (
            "run.json",
            lambda data: data.replace(b'"env_args": {}', b'"env_args": {"world": "this:s"}'),
            "unknown argument",
        ),
    ],
)
def test_damaged_and_hostile_runs(taxi_run, tmp_path, name, damage, message):
    run = shutil.copytree(taxi_run, tmp_path / "run")
    (run / name).write_bytes(damage((run / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        evaluate(run, 1)
    assert "this" not in sys.modules


def test_a_pickle_in_a_checkpoint_is_not_loaded(taxi_run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    run = shutil.copytree(taxi_run, tmp_path / "run")
    np.savez(run / "checkpoint.npz", header=np.array([Trap()]))
    with pytest.raises(InputError, match="damaged"):
        evaluate(run, 1)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("algo", "steps", "kills"), [("q", 30_000_000, 4), pytest.param("dqrm", 400_000, 20, marks=pytest.mark.learning)]
)
def test_a_killed_run_always_resumes(tmp_path, algo, steps, kills):
    code = "import sys, cgc_sb3.cli as c, cgc_sb3.runs.training as t; t.CHECKPOINT_SECONDS = 0; sys.exit(c.main())"
    run = RunFolder(tmp_path / "run")
    command = [
        sys.executable,
        "-c",
        code,
        "train",
        "LockedDoors-v0",
        "--algo",
        algo,
        "--steps",
        str(steps),
        "--resume",
        "--json",
        "--out",
        run.path,
    ]
    reached = [0]
    for delay in np.random.default_rng(0).uniform(0, 1.5, kills):
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
            if len(reached) > 1:
                process.stderr.read(1)  # all but the first are killed once they have begun to report
            time.sleep(delay)
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
        reached.append(checkpoint.steps if (checkpoint := run.checkpoint()) else 0)
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["train_steps"] == steps
    assert reached == sorted(reached) and evaluate(run.path, 200)["success_rate"] > 0.95
    assert (np.diff(run.checkpoint().episodes[:, 0]) >= 0).all() and len(
        run.checkpoint().progress
    ) == training.VALIDATIONS
