"""Ready-made `VecEnv`s."""

from collections.abc import Callable
from typing import Any

from cgc_envs.envs.team_batch import TeamBatch
from cgc_envs.errors import InputError, check_count
from cgc_envs.guidance.guide import Guide
from cgc_sb3.env_stack import EnvStack, showing_roles
from cgc_sb3.environments import MakeEnv, full_id, has_roles
from cgc_sb3.vec_env.batch import BatchVecEnv


def make_vec_env(
    id: str | MakeEnv,
    n_envs: int = 16,
    guide: Guide | None = None,
    shaping: str | None = None,
    gamma: float = 0.99,
    n_agents: int | None = None,
    seed: int | None = None,
    render_mode: str | None = None,
    **env_args: Any,
) -> BatchVecEnv:
    """An environment as an SB3 `VecEnv` that shows the agent a guide, and shapes the reward by it.

    :param id: Any ID that Gymnasium or PettingZoo has registered, or a function that makes a Gymnasium environment.
    :param n_envs: How many copies to step together.
    :param guide: From `find_guidance`.
    :param shaping: A mode of `GuidedShaping`, or "none". With a guide the default is "potential". A world with
        roles takes no guide: there "progress" pays each agent for the events of its own machine.
    :param gamma: The learner's discount, which "potential" and "paper" shaping need.
    :param n_agents: Put a team of this size in each world. The `VecEnv` then has a row for each agent.
    :param seed: The seed of the first reset.
    :param render_mode: As for `gym.make`.
    :param env_args: The environment's arguments, as for `gym.make`.
    """
    env_id, shaping = full_id(id), shaping or ("potential" if guide else "none")
    if guide is None and shaping != "none" and not has_roles(env_id):
        raise InputError(f"{shaping} shaping needs a guide")
    # Any learner may get this environment, so it carries the machine wherever there is one.
    stack = EnvStack(env_id, env_args, guide, shaping, gamma, n_agents, guide is not None and guide.has_machine)
    env = BatchVecEnv(stack.batch(check_count("n_envs", n_envs), render_mode))
    if seed is not None:
        env.seed(seed)
    return env


def team_vec_env(make_team: Callable[[], Any], n_teams: int = 8) -> BatchVecEnv:
    """Any PettingZoo parallel environment as an SB3 `VecEnv`, so that its agents share one policy.

    Agents that have machines of their own are also shown their numbers. One that finishes early idles.

    :param make_team: A function that makes one parallel environment.
    :param n_teams: How many to step together. The `VecEnv` has a row for each agent of each.
    """
    if not callable(make_team):
        raise InputError("team_vec_env takes a function that makes a team, and not the team itself")
    teams = [make_team() for _ in range(check_count("n_teams", n_teams))]
    if len({id(team.unwrapped) for team in teams}) < len(teams):
        raise InputError("make_team gave the same environment twice: it must make a new one at each call")
    return BatchVecEnv(TeamBatch(list(map(showing_roles, teams))))
