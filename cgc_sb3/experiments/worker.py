"""Doing one job, wherever it was sent."""

import hashlib
import json
import tempfile
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError
from cgc_sb3.experiments.grid import Job
from cgc_sb3.runs.defaults import DATA_EPISODES
from cgc_sb3.runs.evaluation import evaluate
from cgc_sb3.runs.logging import collect_from_run
from cgc_sb3.runs.settings import Settings, seed_for
from cgc_sb3.runs.training import train

RESULT = "result.json"
# SB3 seeds generators that the whole process shares, so jobs on a worker's threads must take turns.
_one_at_a_time = threading.Lock()


class Outcome(NamedTuple):
    folder: Path
    files: dict[str, bytes]
    error: str | None = None


def fingerprint(job: Job) -> dict[str, Any]:
    """What must be the same for a finished run to stand for this job."""
    files = {key: hashlib.sha256(contents).hexdigest() for key, (_, contents) in job.files.items()}
    return {"options": job.options, "files": files, "eval_episodes": job.eval_episodes}


def do_job(job: Job) -> Outcome:
    try:
        with _one_at_a_time, tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The data is too thin")  # the run's guide keeps the note
            run = _train_and_score(job, Path(scratch))
            return Outcome(
                job.folder, {str(path.relative_to(run)): path.read_bytes() for path in run.rglob("*") if path.is_file()}
            )
    except InputError as error:
        return Outcome(job.folder, {}, str(error))
    except Exception:
        return Outcome(job.folder, {}, traceback.format_exc())


def _train_and_score(job: Job, scratch: Path) -> Path:
    options, paths = dict(job.options), {}
    for number, (key, (name, contents)) in enumerate(job.files.items()):
        paths[key] = scratch / f"{number}-{name}"
        paths[key].write_bytes(contents)
    options["data"] = paths.pop("data", None)
    options["env_args"] = options.get("env_args", {}) | paths
    logger = options.pop("logger", None)
    if logger and Settings(job.env, **{key: options[key] for key in options if key != "data"}).completed().needs_data:
        options["data"] = _log_an_agent(job, dict(logger), options["env_args"], scratch / "logger")
    train(job.env, scratch / "run", seed=job.seed, **options)
    result = evaluate(scratch / "run", job.eval_episodes, job.seed)
    (scratch / "run" / RESULT).write_text(
        json.dumps({"method": job.method, **result, "job": fingerprint(job)}, indent=2)
    )
    return scratch / "run"


def _log_an_agent(job: Job, logger: dict[str, Any], env_args: dict[str, Any], folder: Path) -> Episodes:
    """Observational data from an agent that is trained for the purpose, as in the paper."""
    episodes, epsilon, seed = (
        logger.pop("episodes", DATA_EPISODES),
        logger.pop("epsilon", 0.1),
        seed_for("data", job.seed),
    )
    train(job.env, folder, seed=seed, env_args=env_args, **logger)
    return collect_from_run(folder, job.env, {}, episodes, seed, epsilon)
