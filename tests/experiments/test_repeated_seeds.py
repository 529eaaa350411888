import csv
import shutil

import pytest

from cgc_envs import InputError
from cgc_sb3.experiments.curves import find_curves
from cgc_sb3.runs.checkpoint import PROGRESS_COLUMNS, Checkpoint


@pytest.fixture
def copies(data_folder, tmp_path):
    """Three copies of one run."""
    run = data_folder / "format-2" / "experiment" / "office-v0" / "q" / "seed-0"
    return [shutil.copytree(run, tmp_path / "runs" / name) for name in "abc"]


def add_one(run, column):
    checkpoint = Checkpoint.load(run / "checkpoint.npz")
    checkpoint.progress[:, PROGRESS_COLUMNS.index(column)] += 1
    checkpoint.save(run / "checkpoint.npz")


def test_copies_of_a_run_are_plotted_as_one_seed(copies, cgc, tmp_path):
    status, _, err = cgc("plot", *copies, "--out", tmp_path / "plot")
    assert status == 0
    assert err.count("count as one run") == 2
    with (tmp_path / "plot.csv").open() as file:
        assert {row["seeds"] for row in csv.DictReader(file)} == {"1"}


def test_a_copy_of_an_experiment_adds_no_seeds(data_folder, tmp_path):
    for name in "ab":
        shutil.copytree(data_folder / "format-1" / "experiment", tmp_path / name)
    with pytest.warns(UserWarning, match="count as one run"):
        curves = find_curves([tmp_path])
    assert [[run.settings.seed for run in curve.runs] for curve in curves] == [[0, 1], [0, 1]]


def test_a_repeat_that_only_took_longer_is_the_same_seed(copies):
    add_one(copies[1], "seconds")
    with pytest.warns(UserWarning, match="count as one run"):
        (curve,) = find_curves(copies)
    assert len(curve.runs) == 1


def test_one_seed_with_two_results_is_refused(copies):
    add_one(copies[1], "mean_return")
    with pytest.raises(InputError, match=r"a and .*b have the same settings and the same seed, 0, but different"):
        find_curves(copies)
