"""An experiment's folder: running the jobs that it lacks, and keeping each as it finishes."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cgc_envs.errors import InputError
from cgc_envs.files import PARTIAL, check_version, write_text
from cgc_sb3.experiments.grid import VERSION, Experiment, Figure, LoggerOptions
from cgc_sb3.experiments.job import RESULT, Job, Logger, Outcome
from cgc_sb3.experiments.workers import on_dask, on_joblib
from cgc_sb3.runs.folder import RunFolder, check_unused, comparable, read_json
from cgc_sb3.runs.schema import Schema
from cgc_sb3.runs.settings import complete

EXPERIMENT = "experiment.json"


class ExperimentRecord(Schema):
    """`experiment.json`: how to draw the folder's runs."""

    version: int = VERSION
    figure: Figure = Figure()
    methods: list[str] = []


def read_experiment(folder: Path) -> ExperimentRecord | None:
    """The folder's record, if it is an experiment's."""
    if not (path := folder / EXPERIMENT).exists():
        return None
    table = read_json(path)
    check_version(path, "experiment", table.get("version"), VERSION)
    return ExperimentRecord.parse(table, f"{path} is damaged")


def check_usable(out: Path) -> None:
    """Refuse a folder that holds anything but an experiment."""
    if read_experiment(out) is None:
        check_unused(out)


def run_sweep(
    experiment: Experiment, out: Path, n_jobs: int = -1, scheduler: str | None = None, progress_bar: bool = False
) -> dict[Path, str]:
    """Do the jobs whose runs are not in `out` yet. The caller keeps other processes out of it.

    :param experiment: From `load_experiment`.
    :param out: The experiment's folder.
    :param n_jobs: How many processes to use; -1 is one for each core.
    :param scheduler: The address of a Dask cluster to use instead.
    :param progress_bar: Show one on standard error.
    :return: The cause of each run that failed, by its folder.
    """
    check_usable(out)
    waiting = []
    for job in experiment.jobs:
        if (out / job.folder).exists():
            _check_stands_for(RunFolder(out / job.folder), job)
        else:
            waiting.append(job)
    methods = list(dict.fromkeys(job.method for job in experiment.jobs))
    record = {"version": VERSION, "figure": experiment.figure.model_dump(exclude_unset=True), "methods": methods}
    write_text(out / EXPERIMENT, json.dumps(record, indent=2))
    failures = {}
    outcomes = on_dask(waiting, scheduler) if scheduler else on_joblib(waiting, n_jobs)
    for outcome in tqdm(outcomes, total=len(waiting), unit="run", desc="Runs", disable=not progress_bar):
        if outcome.error is None:
            _keep(outcome, out)
        else:
            failures[outcome.folder] = outcome.error
    return failures


def _check_stands_for(run: RunFolder, job: Job) -> None:
    """Refuse a finished run that is not what the job would make now, be it only through a changed default."""
    result, wanted = read_json(run.path / RESULT), comparable(job.settings, job.files) | job.conditions()
    conditions = result["conditions"] if "conditions" in result else _format_1_conditions(result.get("job", {}), job)
    stored = comparable(run.settings()) | conditions
    for name in [*wanted, *stored]:
        if stored.get(name) != wanted.get(name):
            raise InputError(
                f"{run.path} was run with other settings ({name} was {stored.get(name)!r:.200}, "
                f"and would now be {wanted.get(name)!r:.200}): choose another --out"
            )


def _format_1_conditions(stored: dict[str, Any], job: Job) -> dict[str, Any]:
    """Format 1 kept the grid's own words and scored the best policy. What it did not keep is taken to agree."""
    now, data_hash, logger = (
        job.conditions(),
        stored.get("files", {}).get("data"),
        stored.get("options", {}).get("logger"),
    )
    if isinstance(job.data, Logger):
        options = LoggerOptions.parse((logger or {}) | {"env_args": job.data.settings.env_args})
        same_data = bool(logger) and job.data == (
            complete(job.settings.env, options),
            options.episodes,
            options.epsilon,
        )
    elif job.data is not None:
        same_data = data_hash == hashlib.sha256(job.files[job.data]).hexdigest()
    else:
        same_data = not (job.settings.needs_data and (data_hash or logger))
    return now | {
        "data": now["data"] if same_data else "other data",
        "eval_episodes": stored.get("eval_episodes"),
        "eval_policy": "best" if job.eval_policy else now["eval_policy"],
    }


def _keep(outcome: Outcome, out: Path) -> None:
    """The run's folder appears whole or not at all."""
    folder = out / outcome.folder
    partial = folder.with_name(f"{PARTIAL}{folder.name}")
    shutil.rmtree(partial, ignore_errors=True)
    for name, contents in outcome.files.items():
        (partial / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / name).write_bytes(contents)
    partial.rename(folder)
