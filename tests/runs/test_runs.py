import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch

import cgc_envs
from cgc_envs import InputError
from cgc_envs.envs.registry import suite_ids, world_ids
from cgc_sb3 import evaluate, train
from cgc_sb3.runs import defaults, loop, training
from cgc_sb3.runs.agent import Actor, restore_learner
from cgc_sb3.runs.algorithms import algorithm_files, learner_class
from cgc_sb3.runs.folder import RunFolder, locked
from cgc_sb3.runs.sb3_learner import Sb3Learner
from cgc_sb3.runs.settings import Options, complete
from cgc_sb3.runs.tables import EpisodeLog
from cgc_sb3.runs.watching import episode_frames

TAXI = "TaxiAirports-v0"
NO_SENSE = {
    ("LetterWorld", "dqrm"): "counters",
    ("LetterWorld", "lrm-dqrm"): "nothing to learn",
    ("Office", "lrm-dqrm"): "nothing to learn",
    ("Warehouse", "dqrm"): "states of a finite machine",
    ("Craft", "lrm-dqrm"): "nothing to learn",
}


def tiny(algo):
    if not issubclass(learner_class(algo), Sb3Learner):
        return {}
    if "ppo" in algo:
        return {"n_steps": 8, "batch_size": 64}
    return {"learning_starts": 64} | ({"trace_steps": 500, "search_effort": 0.001} if algo == "lrm-dqrm" else {})


@pytest.fixture
def few_validations(monkeypatch):
    monkeypatch.setattr(loop, "VALIDATIONS", 2)
    monkeypatch.setattr(loop, "VALIDATION_EPISODES", 10)


FOR_ROLES, WITH_OPTIONS = ("dqprm", "iql", "central-q"), ("hrm", "deep-hrm")
LONE = [name for name in algorithm_files() if name not in ("sac", "td3", "follow", *FOR_ROLES, *WITH_OPTIONS)]
PAIRINGS = [(id, algo) for id in world_ids() for algo in LONE]
PAIRINGS += [(f"cgc/{name}-v0", algo) for name in ("Office", "Cookie", "LetterWorld") for algo in WITH_OPTIONS]
PAIRINGS += [("cgc/Water-v0", algo) for algo in ("dqn", "ddqn", "dqrm", "hrm", "q", "ppo", "dqprm")]
PAIRINGS += [("cgc/Rendezvous-v0", algo) for algo in (*FOR_ROLES, "dqn", "ppo", "q")]
NO_SENSE |= {("Cookie", algo): "machine that pays" for algo in WITH_OPTIONS}
NO_SENSE |= {("LetterWorld", algo): "counters" for algo in WITH_OPTIONS}
NO_SENSE |= {("Water", "q"): "whole numbers", ("Water", "dqprm"): "with roles", ("Rendezvous", "q"): "a team cannot"}


@pytest.mark.parametrize(("id", "algo"), PAIRINGS)
def test_every_algorithm_trains_resumes_evaluates_and_is_watched_on_every_world(id, algo, tmp_path, few_validations):
    options = {"algo": algo, "env_args": {"max_episode_steps": 40}, "hyperparameters": tiny(algo)}
    if id in ("cgc/Water-v0", "cgc/Rendezvous-v0"):
        options["hyperparameters"] = tiny("dqn" if algo == "hrm" else algo)
        options["hyperparameters"] |= {"n_envs": 16} if options["hyperparameters"] else {}
    if algo == "lrm-dqrm":
        options["guide"] = "none"  # which runs it even where it does not learn
    elif algo in (*WITH_OPTIONS, *FOR_ROLES) or id == "cgc/Cookie-v0":
        options["guide"] = "task"
    if reason := NO_SENSE.get((id[4:-3], algo)):
        with pytest.raises(InputError, match=reason):
            train(id, tmp_path / "run", steps=256, **options)
        assert not (tmp_path / "run").exists()
        return
    first = train(id, tmp_path / "run", steps=256, **options)
    second = train(None, tmp_path / "run", steps=512, resume=True)
    assert not all(np.array_equal(array, second.learner[name]) for name, array in first.learner.items())
    assert second.progress[:, 0].tolist() == [128, 256, 512]
    assert evaluate(tmp_path / "run", 5)["train_steps"] == 512
    assert next(episode_frames(tmp_path / "run", 1, 0, 2, str)).ndim == 3


@pytest.mark.parametrize("algo", ["dqn", "ppo", "recurrent-ppo"])
def test_teams_train_repeatably_and_count_joint_steps(algo, tmp_path, few_validations):
    first, second = (
        train(TAXI, tmp_path / name, algo=algo, agents=3, steps=400, hyperparameters=tiny(algo)) for name in "ab"
    )
    np.testing.assert_equal(first.learner, second.learner)
    logs = [RunFolder(tmp_path / name).log.read() for name in "ab"]
    assert len(logs[0]) > 0 and np.array_equal(*logs)
    assert first.steps == 400 and first.learner["timesteps"] == 1200
    assert len(list(episode_frames(tmp_path / "a", 1, 0, 2, str))) > 2


@pytest.mark.parametrize(
    ("env", "options"),
    [(TAXI, {"algo": "dqrm"}), ("LetterWorld-v0", {"algo": "ddqn", "counterfactual": True}), (TAXI, {"algo": "ppo"})],
)
def test_a_checkpoint_restores_all_of_a_learner(env, options, tmp_path, few_validations):
    """The models themselves are compared, since whatever `state` left out would be missing from both states."""
    with mock.patch.object(training, "run_training", wraps=loop.run_training) as run_training:
        train(env, tmp_path, steps=1024, **options)
    folder, trained = RunFolder(tmp_path), run_training.call_args.args[1].model
    restored = restore_learner(folder, folder.settings(), folder.checkpoint()).model
    assert restored.num_timesteps == trained.num_timesteps == 1024
    torch.testing.assert_close(restored.policy.state_dict(), trained.policy.state_dict(), rtol=0, atol=0)
    moments = [model.policy.optimizer.state_dict()["state"] for model in (restored, trained)]
    assert moments[0]
    torch.testing.assert_close(*moments, rtol=0, atol=0)
    if hasattr(trained, "replay_buffer"):
        for model in (restored, trained):  # the same draws from the same buffer make the same update
            model.set_random_seed(0)
            model.train(5, 64)
        torch.testing.assert_close(restored.policy.state_dict(), trained.policy.state_dict())


@pytest.mark.parametrize("resumable", [False, True])
def test_only_a_resumable_run_saves_on_the_way(resumable, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with mock.patch.object(RunFolder, "save", autospec=True, side_effect=RunFolder.save) as save:
        assert train(TAXI, tmp_path, algo="q", steps=2000, resumable=resumable).finished
    assert (save.call_count > 1) == resumable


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
        rows = list(csv.DictReader(file))
    assert all(row["return"] == row["success"] for row in rows)
    assert 20_000 - 50 < sum(int(row["length"]) for row in rows) == int(rows[-1]["step"]) <= 20_000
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
    with locked(taxi_run), pytest.raises(InputError, match="another process"):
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
        ("run.json", lambda data: data.replace(b'"version": 3', b'"version": 4'), "format 4 is newer"),
        ("run.json", lambda data: data.replace(b'"seed": 0,', b""), "'seed' is missing"),
        ("run.json", lambda data: data.replace(b'"gamma": 0.9,', b""), "'gamma' is missing"),
        ("run.json", lambda data: data.replace(b'"gamma": 0.9', b'"gamma": "x"'), "gamma must be a number"),
        ("run.json", lambda data: data.replace(b'"algo": "q"', b'"algo": "..this"'), "unknown algorithm"),
        ("run.json", lambda data: data.replace(b'"cgc/Taxi', b'"this:cgc/Taxi'), "is not registered"),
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
    ("algo", "steps", "kills"), [("q", 10_000_000, 3), pytest.param("dqrm", 400_000, 20, marks=pytest.mark.learning)]
)
def test_a_killed_run_always_resumes(tmp_path, algo, steps, kills):
    code = "import sys, cgc_sb3.cli as c, cgc_sb3.runs.loop as t; t.CHECKPOINT_SECONDS = 0; sys.exit(c.main())"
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
    assert (np.diff(run.log.read()[:, 0]) >= 0).all() and len(run.checkpoint().progress) == loop.VALIDATIONS


@pytest.mark.parametrize("name", ["checkpoint.npz", "guide.npz"])
def test_another_runs_part_is_refused(taxi_run, tmp_path, name, few_validations):
    train(TAXI, tmp_path, algo="q", counterfactual=True, steps=100, seed=1)
    shutil.copy(taxi_run / name, tmp_path)
    for action in (lambda: evaluate(tmp_path, 1), lambda: train(None, tmp_path, steps=30_000, resume=True)):
        with pytest.raises(InputError, match="another run"):
            action()


def test_resuming_takes_the_same_inputs_and_refuses_others(tmp_path, write, few_validations):
    machine = "initial s\naccepting z\ns -> z : {}; reward 1"
    train(
        "Office-v0",
        office := tmp_path / "office",
        algo="q",
        steps=100,
        env_args={"task": write("a.rm", machine.format("mail"))},
    )
    assert (
        train(None, office, resume=True, steps=200, env_args={"task": write("b.rm", machine.format("mail"))}).steps
        == 200
    )
    for task in (write("c.rm", machine.format("coffee")), "missing.rm"):
        with pytest.raises(InputError, match=r"--env-arg task=.*cannot be resumed"):
            train(None, office, resume=True, env_args={"task": task})
    data, other = (cgc_envs.collect(gym.make(f"cgc/{TAXI}"), 200, seed) for seed in (0, 1))
    train(TAXI, taxi := tmp_path / "taxi", algo="q", steps=100, data=data)
    data.save(tmp_path / "data.npz")
    assert train(TAXI, taxi, resume=True, steps=200, data=tmp_path / "data.npz").steps == 200
    for options, message in [
        ({"data": other}, "other data"),
        ({"data": "missing.npz"}, "no such file"),
        ({"device": "gpu"}, "device"),
        ({"steps": 50}, "steps=200"),
        ({"hyperparameters": {"gamma": 0.5}}, "gamma=0.9"),
    ]:
        with pytest.raises(InputError, match=message):
            train(None, taxi, resume=True, **options)


def test_last_is_the_final_policy_and_the_default_is_the_best(taxi_run, tmp_path):
    folder = RunFolder(shutil.copytree(taxi_run, tmp_path / "run"))
    checkpoint = folder.checkpoint()
    checkpoint.learner["values"] *= -1
    folder.save(checkpoint, folder.settings())
    best, last = evaluate(folder.path, 50), evaluate(folder.path, 50, last=True)
    assert (best["policy"], best["success_rate"], last["policy"]) == ("best", 1, "last") and last["success_rate"] < 0.5


def test_a_policy_that_never_finishes_gets_only_short_trials(tmp_path):
    with mock.patch.object(loop, "play_episodes", wraps=loop.play_episodes) as score:
        train(TAXI, tmp_path, algo="q", guide="none", steps=20, env_args={"max_episode_steps": 1})
    assert [call.args[1] for call in score.call_args_list] == [loop.TRIAL_EPISODES] * loop.VALIDATIONS


@pytest.mark.parametrize("id", world_ids())
def test_remembered_actions_are_the_learners_own(id):
    learner = learner_class("dqn")(complete(id, Options(guide="none")), None)
    actor, env, starts = Actor(learner), learner.stack.batch(8, autoreset_mode="NextStep"), np.zeros(8, bool)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(30):
        obs = env.step(env.action_space.sample())[0]
        assert actor.act(obs, starts).tolist() == learner.predict(obs, None, starts)[0].tolist()


def test_the_episode_log_gives_back_its_rows_and_is_cut_at_a_checkpoint(tmp_path):
    log, rows = EpisodeLog(tmp_path / "log.csv"), np.array([[7, 7, -0.125, 0], [19, 12, 1e-7, 1], [10**12, 3, 0, 0]])
    log.start()
    for part in (rows[:1], rows[:0], rows[1:]):
        log.append(part)
    assert np.array_equal(log.read(), rows)
    log.path.write_bytes(log.path.read_bytes()[:-3])
    assert np.array_equal(log.read(), rows[:2])
    log.cut_after(10**12)
    assert log.path.read_text() == "step,length,return,success\n7,7,-0.125,0\n19,12,1e-07,1\n"
    log.cut_after(18)
    assert np.array_equal(log.read(), rows[:1])


def test_the_episode_log_writes_every_step_as_python_would(tmp_path):
    log, steps = EpisodeLog(tmp_path / "log.csv"), [*range(2100), 10_000, 1_000_007, 10**12]
    log.start()
    log.append(np.column_stack([steps, np.ones((len(steps), 3))]))
    assert log.path.read_text().splitlines()[1:] == [f"{step},1,1,1" for step in steps]


def test_clear_spellings_are_understood():
    options = Options(
        shaping="legs", steps=1e4, hyperparameters={"buffer_size": 1e6, "net_arch": 64, "learning_rate": 0.01}
    )
    settings = complete(TAXI, options)
    assert (settings.shaping, settings.steps) == ("progress", 10_000)
    values = [settings.hyperparameters[name] for name in ("buffer_size", "net_arch", "final_learning_rate")]
    assert values == [1_000_000, [64], pytest.approx(0.001)]


def test_every_tuned_entry_is_valid_and_applies_to_something():
    names = {name: {name, learner_class(name).family} for name in algorithm_files() if name != "follow"}
    for path in defaults.TUNED.rglob("*.toml"):
        is_general = path.stem in ("every-world", "other-environments", "roles")
        assert is_general or f"{path.parent.name}/{path.stem}" in suite_ids()
        for entry in tomllib.loads(path.read_text())["tuned"]:
            when = {key: set(np.atleast_1d(names)) for key, names in entry.pop("when").items()}
            assert when.keys() <= {"algo", "guide", "shaping", "task", "team", "hidden", "continuous"}
            assert when.get("shaping", set()) <= set(defaults.SHAPINGS[:4])
            assert when.get("guide", set()) <= set(defaults.GUIDES)
            assert when.get("algo", set()) <= set().union(*names.values())
            matching = [name for name in names if when.get("algo", names[name]) & names[name]]
            values = {key: value for key, value in entry.items() if key not in ("steps", "weakness")}
            assert matching and all(learner_class(name).Hyperparameters.parse(values, path) for name in matching)


def test_a_pairing_that_does_not_learn_is_refused_unless_asked_for_as_a_baseline():
    with pytest.raises(InputError, match=r"lrm-dqrm does not learn cgc/LockedDoors-v0: .* add --guide none"):
        complete("LockedDoors-v0", Options(algo="lrm-dqrm"))
    assert complete("LockedDoors-v0", Options(algo="lrm-dqrm", guide="none")).guide == "none"
