"""Sending jobs to processes on this machine, or to a Dask cluster."""

import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path

import joblib

from cgc_envs.errors import InputError
from cgc_sb3.experiments.job import Job, Outcome, do_job, scratch_prefix

POOL_ATTEMPTS = 3


def _wait_for_end_of(parent: int) -> None:
    if sys.platform == "win32":
        # Here an orphan keeps its parent's ID. joblib gives it a handle to wait on, which it does nowhere else.
        process = multiprocessing.parent_process()
        assert process is not None
        process.join()
    else:
        while os.getppid() == parent:
            time.sleep(0.2)


def _end_with_parent(parent: int) -> None:
    """A killed command cannot stop its workers, so each watches for itself."""

    def watch() -> None:
        _wait_for_end_of(parent)
        for scratch in Path(tempfile.gettempdir()).glob(f"{scratch_prefix()}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def on_joblib(jobs: list[Job], n_jobs: int) -> Iterator[Outcome]:
    """A dead worker takes the whole pool down, so the unfinished jobs are sent again."""
    waiting = {job.folder: job for job in jobs}

    def attempt(batch: list[Job]) -> Iterator[Outcome]:
        parallel = joblib.Parallel(
            min(n_jobs, max(len(jobs), 2)),
            return_as="generator_unordered",
            batch_size=1,
            initializer=_end_with_parent,
            initargs=(os.getpid(),),
        )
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


def on_dask(jobs: list[Job], address: str) -> Iterator[Outcome]:
    """Dask itself sends a dead worker's jobs again."""
    try:
        from distributed import Client, as_completed
        from distributed.comm.addressing import get_address_host
    except ImportError:
        raise InputError("--scheduler needs Dask: install the `dask` extra") from None
    try:
        get_address_host(address)
    except ValueError as error:
        raise InputError(f"{address!r} is not the address of a Dask scheduler: {error}") from None
    with Client(address, set_as_default=False) as client:
        futures = {client.submit(do_job, job, pure=False): job for job in jobs}
        for future in as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            try:
                yield future.result()
            except Exception as error:
                yield Outcome(job.folder, {}, repr(error))
            future.release()
