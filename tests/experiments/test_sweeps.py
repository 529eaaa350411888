import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from joblib.externals.loky import reusable_executor

from cgc_envs import InputError
from cgc_sb3 import train
from cgc_sb3.experiments.curves import summarise_seeds
from cgc_sb3.experiments.grid import load_experiment, paper_names
from cgc_sb3.experiments.sweep import run_sweep
from cgc_sb3.runs import defaults
from cgc_sb3.runs.folder import RunFolder

GRID = """
worlds = ["Office-v0"]
seeds = 3
steps = 30_000
eval_episodes = 5
figure = { metric = "reward_per_step" }
algorithms = ["q", { name = "=own task", algo = "q", counterfactual = true, env_args = { task = "task.rm" } }]
"""
OWN_WORLD = """
import cgc_envs
from cgc_envs.worlds.office import Office

cgc_envs.register_world("mine/Shift-v0", Office, 500)
"""


@pytest.fixture
def grid(write):
    write("task.rm", "initial s\naccepting z\ns -> z : mail; reward 1")
    return write("grid.toml", GRID)


def numbers(out):
    return {
        path.relative_to(out): path.read_text() for name in ("episodes.csv", "result.json") for path in out.rglob(name)
    }


def kill_a_worker_midway(out, worker_ids):
    def wait_and_kill():
        deadline = time.monotonic() + 120
        while not list(out.rglob("result.json")) and time.monotonic() < deadline:
            time.sleep(0.01)
        os.kill(worker_ids()[0], signal.SIGKILL)

    (thread := threading.Thread(target=wait_and_kill)).start()
    return thread


def test_serial_joblib_and_dask_agree_even_when_a_worker_is_killed(grid, tmp_path, write, monkeypatch):
    monkeypatch.setitem(gym.registry, "mine/Shift-v0", None)  # so that it is gone afterwards
    del gym.registry["mine/Shift-v0"]
    write("shift_world.py", OWN_WORLD)
    experiment = load_experiment(str(write("grid.toml", 'import = "shift_world"' + GRID.replace("Office", "Shift"))))
    for name in ("task.rm", "shift_world.py"):
        (tmp_path / name).unlink()  # workers get their files from the job
    assert run_sweep(experiment, tmp_path / "serial", 1) == {}
    killer = kill_a_worker_midway(tmp_path / "joblib", lambda: list(reusable_executor._executor._processes))
    assert run_sweep(experiment, tmp_path / "joblib", 2) == {}
    killer.join()
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=str(tmp_path), **local) as cluster:
        killer = kill_a_worker_midway(tmp_path / "dask", lambda: [nanny.pid for nanny in cluster.workers.values()])
        assert run_sweep(experiment, tmp_path / "dask", scheduler=cluster.scheduler_address) == {}
        killer.join()
    assert numbers(tmp_path / "serial") == numbers(tmp_path / "joblib") == numbers(tmp_path / "dask")
    assert len(set(numbers(tmp_path / "serial").values())) >= 6


def test_a_failed_run_loses_no_other_and_a_restart_skips_the_finished(grid, tmp_path, cgc, write):
    def fail_on_own_task(env, env_args, **options):
        if env_args:
            raise InputError("out of luck")
        return train(env, env_args=env_args, **options)

    command = "reproduce", grid, "--out", tmp_path / "out", "--jobs", 1, "--seeds", 2, "--json"
    with mock.patch("cgc_sb3.experiments.job.train", fail_on_own_task):
        status, out, err = cgc(*command)
    assert status == 1 and len(json.loads(out)["failed"]) == 2 and "out of luck" in err
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("result.json")}
    assert cgc(*command)[0] == 0 and len(written) == 2
    assert written == {path: path.stat().st_mtime_ns for path in written}
    with (tmp_path / "out" / "curves.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["method"] for row in rows} == {"q", "'=own task"} and all(
        float(r["low"]) <= float(r["iqm"]) + 1e-12 for r in rows
    )
    write("grid.toml", GRID.replace("30_000", "20_000"))
    assert "was run with other settings" in cgc(*command)[2]


def test_the_interquartile_mean_and_its_interval():
    centre, low, high = summarise_seeds(np.array([[0, 1], [2, 1], [4, 1], [100, 1]]))
    assert centre.tolist() == [3, 1] and low[0] < 3 < high[0] and low[1] == high[1] == 1


@pytest.mark.parametrize("name", paper_names())
def test_the_papers_experiments_are_valid(name):
    assert len(load_experiment(name).jobs) > len(load_experiment(name, quick=True).jobs) >= 4


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("scripts/*/*.toml")), ids=lambda path: path.name)
def test_the_grids_behind_the_results_are_valid(path):
    assert load_experiment(str(path)).jobs


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "did you mean 'seeds'"),
        ('["q"', '["q", "q"', "listed twice"),
        ('["q"', '["dqnn"', "did you mean 'dqn'"),
        ("counterfactual = true", 'counterfactual = "false"', "counterfactual must be a valid boolean"),
        ("counterfactual = true", 'agents = "2"', "agents must be a whole number from 1 to 64, not '2'"),
        ("seeds = 3", "quick = { step = 1 }", "quick: unknown key 'step'; did you mean 'steps'"),
        ("seeds = 3", "quick = { hyperparameters = { gama = 1 } }", "did you mean 'gamma'"),
        ("seeds = 3", "logger = { epsilom = 1 }", "did you mean 'epsilon'"),
        ("seeds = 3", "logger = { hyperparameters = { gama = 1 } }", "did you mean 'gamma'"),
        ("seeds = 3", 'logger = {}\ndata = "task.rm"', "give one"),
        ("seeds = 3", 'data = "task.rm"\nguide = "task"', "no method uses"),
        ("seeds = 3", "seeds = []", "at least one"),
        ("seeds = 3", "seeds = 12345678901234567890123", "seeds must be a whole number"),
        ("seeds = 3", 'eval_policy = "lats"', "did you mean 'last'"),
        ("seeds = 3", "env_args = { max_episode_steps = 2027-01-01 }", "a run stores"),
        ("seeds = 3", "miss = [0, 2]", "miss must be a number from 0 to 1, not 2"),
        ("seeds = 3", "env_args = { slip = [] }", "slip must list at least one"),
        ("seeds = 3", "env_args = { slip = [0.1, 0.1] }", "listed twice"),
        ("seeds = 3", "eval_env_args = { slop = [0.1] }", "did you mean 'slip'"),
        ("seeds = 3", 'eval_env_args = { task = "patrol" }', "no longer fit"),
        ("seeds = 3", 'import = "absent.py"', "no such file"),
        ("seeds = 3", "import = 3", "import must name a module"),
        ('metric = "reward_per_step"', 'x = "slip"', "unknown swept value"),
        ('metric = "reward_per_step"', "size = [3]", "size"),
        ("seeds = 3", "version = 2", "newer"),
        ('metric = "reward_per_step"', 'scale = "x"', "scale must be a valid number"),
        ('metric = "reward_per_step"', "scale = 0", "scale must be greater"),
        ('metric = "reward_per_step"', 'threshold = "0.9"', "threshold must be a valid number"),
        ('metric = "reward_per_step"', "title = 2027-01-01", "title must be a valid string"),
    ],
)
def test_bad_grids(grid, write, old, new, message):
    with pytest.raises(InputError, match=rf"grid\.toml: .*{message}"):
        load_experiment(str(write("grid.toml", GRID.replace(old, new))))


def test_efficiency_is_refused_before_training_where_nothing_can_be_solved(write):
    grid = 'worlds = ["CartPole-v1"]\nalgorithms = ["dqn"]\nfigure = { metric = "efficiency" }'
    with pytest.raises(InputError, match="needs the exact solver"):
        load_experiment(str(write("grid.toml", grid)))


SMALL = """
worlds = ["TaxiAirports-v0"]
seeds = 1
steps = 200
eval_episodes = 2
algorithms = [{ name = "_hidden", algo = "q" }]
"""


def test_a_restart_notices_changed_defaults(write, tmp_path, cgc, monkeypatch):
    command = "reproduce", write("grid.toml", SMALL), "--out", tmp_path / "out", "--jobs", 1
    assert cgc(*command)[0] == cgc(*command)[0] == 0
    assert "_hidden (1 seed)" in (tmp_path / "out" / "curves.svg").read_text()
    assert (tmp_path / "out" / "results.csv").read_text().splitlines()[1].endswith(",last")
    with mock.patch.object(defaults, "DEFAULT_DATA", "other episodes"):
        assert "would now be 'other episodes'" in cgc(*command)[2]
    with mock.patch.object(defaults.Tuned, "settings", return_value={"gamma": 0.5}):
        assert "gamma was 0.9, and would now be 0.5" in cgc(*command)[2]
    write("grid.toml", SMALL + 'eval_policy = "best"')
    assert "eval_policy was 'last'" in cgc(*command)[2]


def test_a_list_is_swept_unless_the_argument_takes_one(write):
    def points(lines):
        jobs = load_experiment(str(write("grid.toml", SMALL.replace('"q"', '"dqn"') + lines))).jobs
        return [job.point for job in jobs]

    assert points("env_args = { traveller1 = [0, 0, 1] }\nhyperparameters = { net_arch = [8, 8] }") == [{}]
    assert points("env_args = { traveller1 = [[0, 0, 1], [1, 0, 0]] }") == [
        {"traveller1": [0, 0, 1]},
        {"traveller1": [1, 0, 0]},
    ]
    assert points("data_steps = [300, 1e3]\nhyperparameters = { net_arch = [[8]], gamma = [0.5] }") == [
        {"net_arch": [8], "gamma": 0.5, "data_steps": 300},
        {"net_arch": [8], "gamma": 0.5, "data_steps": 1000},
    ]


def test_a_sweep_is_drawn_against_a_swept_value(write, tmp_path, cgc):
    grid = """
    worlds = "LockedDoors-v0"
    seeds = 1
    steps = [1, 2]
    guide = "none"
    eval_episodes = 1
    env_args = { max_episode_steps = 3 }
    eval_env_args = { max_episode_steps = [10, 2] }
    figure = { metric = "mean_steps" }
    algorithms = ["q", { name = "level", algo = "q", steps = 1, eval_env_args = { max_episode_steps = 1 } }]
    """
    out, x = tmp_path / "out", "eval_max_episode_steps"
    assert cgc("reproduce", write("grid.toml", grid), "--out", out, "--jobs", 1)[0] == 0
    with (out / "sweep.csv").open() as file:
        rows = [(row["method"], row["value"], row["iqm"]) for row in csv.DictReader(file)]
    expected = [(f"q, steps={steps}", limit, limit) for steps in (1, 2) for limit in ("2", "10")]
    assert rows == [*expected, ("level", "", "1")]
    assert (out / "results.csv").read_text().startswith(f"world,method,{x},steps,seed,")
    assert cgc("plot", out, "--x", "steps", "--title", "Mine", "--size", "4x3", "--out", tmp_path / "a.pdf")[0] == 0
    assert b"/MediaBox [ 0 0 288 216 ]" in (tmp_path / "a.pdf").read_bytes()
    assert f"q, {x}=10" in (picture := (tmp_path / "a.svg").read_text()) and "Mine" in picture
    assert "did you mean 'steps'" in cgc("plot", out, "--x", "stesp")[2]


def test_a_logger_supplies_the_data(write, tmp_path):
    logger = 'eval_policy = "best"\nlogger = { algo = "q", guide = "none", steps = 20, episodes = 123, epsilon = 1 }'
    experiment = load_experiment(str(write("grid.toml", SMALL + logger)))
    assert run_sweep(experiment, tmp_path / "out", 1) == run_sweep(experiment, tmp_path / "out", 1) == {}
    run = tmp_path / "out" / experiment.jobs[0].folder
    assert RunFolder(run).record.observational_episodes == 123
    assert json.loads((run / "result.json").read_text())["policy"] == "best"


def test_a_second_command_is_refused_and_workers_end_with_a_killed_one(write, tmp_path, cgc):
    grid = write("grid.toml", SMALL.replace("200", "10_000_000_000").replace("seeds = 1", "seeds = 2"))
    command = ["reproduce", str(grid), "--out", str(tmp_path / "out"), "--jobs", "2"]
    environment, deadline = os.environ | {"TMPDIR": str(tmp_path)}, time.monotonic() + 120
    with subprocess.Popen(
        [sys.executable, "-m", "cgc_sb3", *command], env=environment, stderr=subprocess.DEVNULL
    ) as first:
        while not list(tmp_path.glob("cgc-job-*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        workers = psutil.Process(first.pid).children()
        first_is_locked = "another process" in cgc(*command)[2]
        first.kill()

    def running():
        return [worker for worker in workers if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE]

    while running() and time.monotonic() < deadline:
        time.sleep(0.05)
    for worker in (survivors := running()):
        worker.kill()
    assert first_is_locked and len(workers) >= 2 and not survivors
