"""Ready-made `VecEnv`s."""

from collections.abc import Callable
from typing import Any

from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.guide import Guide
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.vec_env.batch import BatchVecEnv


def make_vec_env(
    id: str,
    n_envs: int = 16,
    guide: Guide | None = None,
    shaping: str | None = None,
    gamma: float = 0.99,
    n_agents: int | None = None,
    seed: int | None = None,
    render_mode: str | None = None,
    **env_args: Any,
) -> BatchVecEnv:
    """A world as an SB3 `VecEnv` that carries the guide's machine and its shaping, `potential` by default.

    Give it the learner's `gamma`. With `n_agents` it holds `n_envs` teams, and has a row for each agent.
    """
    shaping = shaping or ("potential" if guide else "none")
    if guide is None and shaping != "none":
        raise InputError(f"{shaping} shaping needs a guide")
    env = BatchVecEnv(
        EnvStack(id, env_args, guide, shaping, gamma, n_agents).batch(check_count("n_envs", n_envs), render_mode)
    )
    if seed is not None:
        env.seed(seed)
    return env


def team_vec_env(make_team: Callable[[], Any], n_teams: int = 8) -> BatchVecEnv:
    """Any PettingZoo parallel environment as an SB3 `VecEnv`, so that its agents share one policy."""
    return BatchVecEnv(TeamBatch([make_team() for _ in range(check_count("n_teams", n_teams))]))
