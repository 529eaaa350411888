"""Running an experiment's jobs in parallel, and keeping each as it finishes."""

import json
import shutil
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path

import joblib
from tqdm import tqdm

from cgc_envs.errors import InputError
from cgc_envs.files import MEGABYTE, check_version, read_text, write_text
from cgc_sb3.experiments.grid import VERSION, Experiment, Job
from cgc_sb3.experiments.worker import RESULT, Outcome, do_job, fingerprint
from cgc_sb3.runs.folder import check_unused

EXPERIMENT = "experiment.json"
POOL_ATTEMPTS = 3


def read_record(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(read_text(path, MEGABYTE)))
    except (json.JSONDecodeError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def run_sweep(
    experiment: Experiment, out: Path, n_jobs: int = -1, scheduler: str | None = None, progress_bar: bool = False
) -> dict[Path, str]:
    """Runs that are already in `out` are skipped. Gives the cause of each run that failed."""
    if (out / EXPERIMENT).exists():
        check_version(out / EXPERIMENT, "experiment", read_record(out / EXPERIMENT).get("version"), VERSION)
    else:
        check_unused(out)
    waiting = []
    for job in experiment.jobs:
        if not (out / job.folder).exists():
            waiting.append(job)
        elif read_record(out / job.folder / RESULT).get("job") != fingerprint(job):
            raise InputError(f"{out / job.folder} was run with other settings: choose another --out")
    methods = list(dict.fromkeys(job.method for job in experiment.jobs))
    write_text(
        out / EXPERIMENT, json.dumps({"version": VERSION, "figure": experiment.figure, "methods": methods}, indent=2)
    )
    failures = {}
    outcomes = _on_dask(waiting, scheduler) if scheduler else _on_joblib(waiting, n_jobs)
    for outcome in tqdm(outcomes, total=len(waiting), unit="run", desc="Runs", disable=not progress_bar):
        if outcome.error is None:
            _keep(outcome, out)
        else:
            failures[outcome.folder] = outcome.error
    return failures


def _keep(outcome: Outcome, out: Path) -> None:
    """The run's folder appears whole or not at all."""
    folder = out / outcome.folder
    partial = folder.with_name(f".partial-{folder.name}")
    shutil.rmtree(partial, ignore_errors=True)
    for name, contents in outcome.files.items():
        (partial / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / name).write_bytes(contents)
    partial.rename(folder)


def _on_joblib(jobs: list[Job], n_jobs: int) -> Iterator[Outcome]:
    """A dead worker takes the whole pool down, so the unfinished jobs are sent again."""
    waiting = {job.folder: job for job in jobs}

    def attempt(batch: list[Job]) -> Iterator[Outcome]:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        try:
            for outcome in parallel(joblib.delayed(do_job)(job) for job in batch):
                del waiting[outcome.folder]
                yield outcome
        except BrokenExecutor:
            return

    for _ in range(POOL_ATTEMPTS):
        yield from attempt(list(waiting.values()))
    for job in list(waiting.values()):  # one at a time, so that a job that kills its worker costs only itself
        yield from attempt([job])
    for folder in waiting:
        yield Outcome(folder, {}, "its worker died each time, perhaps for lack of memory")


def _on_dask(jobs: list[Job], address: str) -> Iterator[Outcome]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask: install the `dask` extra") from None
    with Client(address, set_as_default=False) as client:
        futures = {client.submit(do_job, job, pure=False): job for job in jobs}
        for future in as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            try:
                yield future.result()
            except Exception as error:  # Dask has already tried it on other workers
                yield Outcome(job.folder, {}, repr(error))
            future.release()
