"""`find_guidance`: from an environment or a problem, and data, to a guide."""

import os
from typing import TYPE_CHECKING, Any, overload

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, check_choice, unknown
from cgc_envs.files import PathLike
from cgc_envs.guidance.guide import MachineGuide
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.lookup import find_attribute
from cgc_envs.machines.machine import RewardMachine

if TYPE_CHECKING:
    from cgc_envs.guidance.plan_guide import PlanGuide


@overload
def find_guidance(env: Any, data: None = None) -> MachineGuide: ...
@overload
def find_guidance(
    env: Any, data: Episodes | PathLike, plan: str = ..., method: str = ..., problem: Any = ..., **sampling: int
) -> "PlanGuide": ...
def find_guidance(
    env: Any,
    data: Episodes | PathLike | None = None,
    plan: str = "branching",
    method: str = "exact",
    problem: Problem | PathLike | None = None,
    **sampling: int,
) -> "MachineGuide | PlanGuide":
    """A guide for `GuidedShaping`.

    With `data` (episodes, or the path of a log): the posterior, FindSE's sequence and a `plan`, which is
    "branching" or "linear". `method` is "exact", or "sampled" for the paper's Algorithm 1, which also takes
    `generations`, `population` and `seed`. Our worlds know their `problem`; for any other environment pass
    one, or the path of its file. A problem may also stand in place of `env`.

    With no data: a guide from the environment's own machine, or from a machine given in place of `env`.
    """
    for name in sampling:
        check_choice("argument", name, ("plan", "method", "problem", "generations", "population", "seed"))
    if data is None:
        if (plan, method, problem) != ("branching", "exact", None):
            raise InputError("plan, method and problem apply only with data")
        return MachineGuide(_own_machine(env))
    from cgc_envs.guidance.plan_guide import guide_from_data  # loads SciPy

    if isinstance(env, Problem | str | os.PathLike):
        env, problem = None, env
    problem = problem or find_attribute(env, "problem")
    if problem is None:
        name = getattr(getattr(env, "spec", None), "id", "this environment")
        raise InputError(f"{name} does not say what is hidden in which places, so guidance from data needs a problem")
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    if (known := find_attribute(env, "propositions")) is not None:
        for label in problem.labels:
            if label not in known:
                raise InputError(f"the problem does not fit the environment: {unknown('label', label, known)}")
    return guide_from_data(
        problem, data if isinstance(data, Episodes) else Episodes.load(data), plan, method, **sampling
    )


def _own_machine(env: Any) -> RewardMachine:
    machine = env if isinstance(env, RewardMachine) else find_attribute(env, "machine")
    if machine is None and (world := find_attribute(env, "world")) is not None and hasattr(world, "tasks"):
        machine = next(iter(world.tasks().values()), None)
    if not isinstance(machine, RewardMachine):
        raise InputError(f"{env} has no machine to be guided by: wrap it in RewardMachineTask, or pass data")
    return machine
