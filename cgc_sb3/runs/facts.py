"""What the defaults and the rules need to know of an environment."""

from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym

from cgc_envs.envs.registry import world_of
from cgc_envs.errors import InputError
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.positions import position_reader
from cgc_envs.lookup import find_attribute, propositions_of
from cgc_envs.machines.machine import RewardMachine
from cgc_envs.machines.several import count_tasks, turn_labels
from cgc_sb3.env_stack import EnvStack
from cgc_sb3.environments import is_ours, is_team, is_world


class WorldFacts(NamedTuple):
    """Of one of our worlds, or of any other environment."""

    takes_data: bool
    """Whether a guide can be found for it from data."""
    hides_things: bool
    """Whether its problem names things that are hidden in places."""
    has_task: bool
    machine_pays: bool
    """Whether its task machine pays the reward, and so is already shown to the agent."""
    hides_state: bool
    actions: type = gym.spaces.Discrete
    """The class of its action space."""
    is_surely_mappable: bool = True
    """False if nothing says that its observations hold a position."""
    team_size: int | None = None
    """For a PettingZoo environment."""
    has_floats: bool = False
    """Whether its observations are anything but an array of whole numbers."""
    n_tasks: int = 1
    """How many take turns."""
    is_continuous: bool = False
    """Whether it has a position that is not made of whole numbers."""


def facts_of(stack: EnvStack, problem: Problem | None) -> WorldFacts:
    """Those of an unguided environment. `problem` takes the place of its own."""
    if not is_world(stack.env_id):
        with closing(stack.single()) as env:
            facts = _facts_of_other(env, is_team(stack.env_id), problem or own_problem(env))
        return facts._replace(takes_data=False) if is_ours(stack.env_id) else facts
    world, task = world_of(stack.env_id, **stack.env_args)
    if task is not None:
        task.check_labels([*world.propositions, *turn_labels(task)])
    hides_things = bool(problem.things) if problem else world.problem() is not None and task is None
    is_mapped = task is not None and bool(task.accepting) and not world.hides_state
    return WorldFacts(
        takes_data=problem is not None or hides_things or is_mapped,
        hides_things=hides_things,
        has_task=task is not None or bool(world.tasks()),
        machine_pays=task is not None,
        hides_state=world.hides_state,
        n_tasks=count_tasks(task),
    )


def own_problem(env: Any) -> Problem | None:
    """What an environment says of its hidden things."""
    return problem if isinstance(problem := find_attribute(env, "problem"), Problem) else None


def _facts_of_other(env: Any, has_team: bool, problem: Problem | None) -> WorldFacts:
    machine = find_attribute(env, "machine")
    has_machine = isinstance(machine, RewardMachine)
    if problem is not None:
        propositions_of(env)
    if has_team and not env.possible_agents:
        raise InputError(f"{env} has no agents")
    observations = env.observation_space(env.possible_agents[0]) if has_team else env.observation_space
    return WorldFacts(
        takes_data=problem is not None or (has_machine and bool(machine.accepting)),
        hides_things=problem is not None and bool(problem.things),
        has_task=has_machine and not machine.reward_functions,  # a run stores no code
        machine_pays=has_machine and bool(find_attribute(env, "machine_pays")),
        hides_state=bool(find_attribute(env, "hides_state")),
        actions=type(env.action_space(env.possible_agents[0]) if has_team else env.action_space),
        has_floats=observations.dtype is None or observations.dtype.kind not in "iu",
        is_surely_mappable=problem is not None,
        team_size=len(env.possible_agents) if has_team else None,
        n_tasks=count_tasks(machine if has_machine else None),
        is_continuous=has_machine and not has_team and _has_continuous_position(env),
    )


def _has_continuous_position(env: Any) -> bool:
    env.reset(seed=0)
    env.action_space.seed(0)
    obs, _, _, _, info = env.step(env.action_space.sample())  # a start may be a round number
    return any(value % 1 for value in position_reader(env)(obs, info) or ())
