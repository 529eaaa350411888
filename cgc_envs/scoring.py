"""Playing episodes, and scoring them on the task's own reward."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.lookup import find_attribute
from cgc_envs.wrappers.info import IS_SUCCESS, TASK, TASK_REWARD

MAX_EPISODES = 10_000_000
STEP_LIMIT = 10_000
"""For an environment that has no limit of its own, since a policy might never finish."""

Act = Callable[[Any, Array, Array], Array]
"""`act(obs, starts, live)`: the rows whose episode has just begun, and those whose action still counts."""


class Totals(NamedTuple):
    """An entry for each row's episode."""

    lengths: Array
    returns: Array
    successes: Array
    """NaN where the environment has not said."""
    tasks: Array
    """Whose turn it was, where several tasks take turns."""


class Score(NamedTuple):
    """Means over episodes."""

    success_rate: float | None
    """None if the environment does not report success."""
    mean_steps: float
    """A failed episode counts at its full length."""
    mean_success_steps: float | None
    mean_return: float


def play(env: Any, act: Act, seed: int | None) -> Iterator[Totals]:
    """One episode in each row. Yields the totals so far, after the reset and after each step."""
    obs, info = env.reset(seed=seed)
    live, starts = np.ones((2, env.num_envs), bool)
    lengths, returns, successes, tasks = totals = Totals(*np.zeros((4, env.num_envs)))
    successes[:], tasks[:] = np.nan, info[TASK] if find_attribute(env, "task_names") else 0
    yield totals
    while True:
        # Rows that have finished idle on unscored: favouring whichever finish first would bias the result.
        obs, rewards, terminated, truncated, info = env.step(act(obs, starts, live))
        starts = terminated | truncated
        lengths += live
        returns += live * info.get(TASK_REWARD, rewards)
        if IS_SUCCESS in info:
            successes[live] = (starts & (info[IS_SUCCESS] > 0))[live]
        live &= ~starts
        yield totals
        if not live.any():
            return
        if starts.any():
            obs, _ = env.reset(options={"reset_mask": starts})


def score(totals: Totals) -> Score:
    """The means over these episodes."""
    lengths, returns, successes, _ = totals
    succeeded = successes > 0
    rate = None if np.isnan(successes).all() else float(succeeded.mean())
    steps_to_success = float(lengths[succeeded].mean()) if succeeded.any() else None
    return Score(rate, float(lengths.mean()), steps_to_success, float(returns.mean()))


def _by_task(totals: Totals, names: list[str]) -> dict[str, dict[str, Any]]:
    scores = {}
    for number, name in enumerate(names):
        if (own := totals.tasks == number).any():
            scores[name] = score(Totals(*np.array(totals)[:, own]))._asdict() | {"episodes": int(own.sum())}
    return scores


def report(totals: Totals, task_names: list[str] | None, facts: dict[str, Any]) -> dict[str, Any]:
    """The score and the `facts` as plain data. Where several tasks take turns, `tasks` has the score of each."""
    by_task = {"tasks": _by_task(totals, task_names)} if task_names else {}
    return {**score(totals)._asdict(), "episodes": len(totals.lengths), **facts, **by_task}
