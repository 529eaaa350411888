"""`find_guidance`: from an environment or a problem, and data, to a guide."""

import os
from typing import Any

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, unknown
from cgc_envs.files import PathLike
from cgc_envs.guidance.guide import MachineGuide
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.positions import default_position, own_entries
from cgc_envs.lookup import find_attribute, step_limit_of
from cgc_envs.machines.machine import RewardMachine


def find_guidance(
    env: Any,
    data: Episodes | PathLike | None = None,
    plan: str = "branching",
    method: str = "exact",
    problem: Problem | PathLike | None = None,
    *,
    map_data: Episodes | PathLike | None = None,
    prior: str = "data",
    generations: int = 2000,
    population: int = 200,
    seed: int = 0,
) -> Any:
    """A guide for `SubgoalObservation` and `GuidedShaping`.

    It is a `PlanGuide` where things are hidden, a `MapGuide` where nothing is, and a `MachineGuide` with no data.

    :param env: A labelled environment. A problem, the path of its file or a machine may stand in its place.
    :param data: Episodes, or the path of a log. With none, the guide comes from the environment's machine alone.
    :param plan: "branching", which reacts to what it sees, or "linear" for the paper's chain.
    :param method: How FindSE searches: "exact", or "sampled" for the paper's Algorithm 1.
    :param problem: What is hidden, or the path of its file. Our worlds know theirs. Without one, nothing is hidden,
        and the task is the environment's own machine.
    :param map_data: Episodes from which to learn the map, if `data` has no positions.
    :param prior: "uniform" ignores what the data says of where things are, as a control.
    :param generations: How many rounds the "sampled" method runs.
    :param population: How many samples it draws in each.
    :param seed: Fixes its draws.
    """
    is_plain = (plan, method, prior) == ("branching", "exact", "data")
    if data is None:
        if not is_plain or problem is not None or map_data is not None:
            raise InputError("plan, method, problem, prior and map_data apply only with data")
        return MachineGuide(_own_machine(env))
    from cgc_envs.guidance import from_data  # loads SciPy

    if isinstance(env, Problem | str | os.PathLike | RewardMachine):
        env, problem = None, Problem(env) if isinstance(env, RewardMachine) else env
    problem = _problem_for(env) if problem is None else problem
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    if (known := find_attribute(env, "propositions")) is not None:
        for label in problem.labels:
            if label not in known:
                raise InputError(f"the problem does not fit the environment: {unknown('label', label, known)}")
    mapped = None if map_data is None else _episodes(map_data, problem)
    logs = from_data.Logs(problem, _episodes(data, problem), mapped, _context_of(env))
    if problem.things:
        sampling = {"generations": generations, "population": population, "seed": seed}
        guide: Any = from_data.guide_from_data(problem, logs, plan, method, prior, known, sampling)
    elif is_plain:
        guide = from_data.guide_from_map(problem, logs)
    else:
        raise InputError("nothing is hidden here, so there is no plan, method or prior to choose")
    if env is not None:
        guide.check_fit(env)
    return guide


def _context_of(env: Any) -> Any:
    from cgc_envs.guidance.model.learning import Context  # loads SciPy

    if env is None:
        return Context()
    machine_pays = bool(find_attribute(env, "machine_pays"))
    return Context(default_position(env), own_entries(env), machine_pays, step_limit_of(env))


def _episodes(data: Episodes | PathLike, problem: Problem) -> Episodes:
    if not isinstance(data, Episodes):
        return Episodes.load(data, problem.position_columns)
    if problem.position_columns and data.lines is not None and data.positions is None and not data.observations:
        return Episodes.load(data.source, problem.position_columns)  # it was read without knowing of these columns
    return data


def _problem_for(env: Any) -> Problem:
    problem, machine = find_attribute(env, "problem"), find_attribute(env, "machine")
    if isinstance(problem, Problem):
        return problem
    world = find_attribute(env, "world")
    if getattr(world, "hides_state", False) or (machine is None and not hasattr(world, "tasks")):
        name = getattr(getattr(env, "spec", None), "id", "this environment")
        raise InputError(
            f"{name} does not say what is hidden in which places, so guidance from data needs a problem"
            + ("" if world else "; or, with nothing hidden, a RewardMachineTask")
        )
    return Problem(_own_machine(env))


def _own_machine(env: Any) -> RewardMachine:
    machine = env if isinstance(env, RewardMachine) else find_attribute(env, "machine")
    if machine is None and (world := find_attribute(env, "world")) is not None and hasattr(world, "tasks"):
        machine = next(iter(world.tasks().values()), None)
    if not isinstance(machine, RewardMachine):
        raise InputError(f"{env} has no machine to be guided by: wrap it in RewardMachineTask, or pass data")
    return machine
