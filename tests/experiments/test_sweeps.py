import csv
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from distributed import LocalCluster
from joblib.externals.loky import reusable_executor

from cgc_envs import InputError
from cgc_sb3.experiments.curves import summarise_seeds
from cgc_sb3.experiments.grid import load_experiment, paper_names
from cgc_sb3.experiments.sweep import run_sweep

GRID = """
worlds = ["Office-v0"]
seeds = 3
steps = 30_000
eval_episodes = 5
figure = { metric = "reward_per_step" }
algorithms = ["q", { name = "=own task", algo = "q", counterfactual = true, env_args = { task = "task.rm" } }]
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


def test_serial_joblib_and_dask_agree_even_when_a_worker_is_killed(grid, tmp_path):
    experiment = load_experiment(str(grid))
    (tmp_path / "task.rm").unlink()  # workers get their files from the job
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
    write("task.rm", "initial s\naccepting z\ns -> z : male; reward 1")
    command = "reproduce", grid, "--out", tmp_path / "out", "--jobs", 1, "--seeds", 2, "--json"
    status, out, err = cgc(*command)
    assert status == 1 and len(json.loads(out)["failed"]) == 2 and "did you mean 'mail'" in err
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("result.json")}
    write("task.rm", "initial s\naccepting z\ns -> z : mail; reward 1")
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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "did you mean 'seeds'"),
        ('["q"', '["q", "q"', "listed twice"),
        ('["q"', '["dqnn"', "did you mean 'dqn'"),
    ],
)
def test_bad_grids(grid, write, old, new, message):
    with pytest.raises(InputError, match=rf"grid\.toml: .*{message}"):
        load_experiment(str(write("grid.toml", GRID.replace(old, new))))
