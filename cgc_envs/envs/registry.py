"""The worlds' IDs, and looking up what an ID stands for."""

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from cgc_envs.errors import InputError, check_choice, check_count, unknown

if TYPE_CHECKING:
    from cgc_envs.machines.machine import RewardMachine
    from cgc_envs.tabular.world import World

ENTRY_POINT = "cgc_envs.envs.entry_points:make_env"
OWN_TASK = "default"


class TeamSpec(NamedTuple):
    world: Any
    """A `TeamWorld`'s class, or "module:Class"."""
    max_episode_steps: int


TEAM_WORLDS: dict[str, TeamSpec] = {}
"""By ID. They are in PettingZoo's registry only once `cgc_envs.teams` is imported, since that is slow to load."""


def register_world(id: str, world: "type[World[Any]] | str", max_episode_steps: int) -> None:
    """Give a world an ID for `gym.make` and `gym.make_vec`.

    :param id: Such as "mine/Maze-v0".
    :param world: Its class, or "module:Class".
    :param max_episode_steps: The step limit.
    """
    register(id, world, max_episode_steps, "cgc_envs.envs.entry_points")


def register(id: str, world: Any, max_episode_steps: int, module: str) -> None:
    """The same for any kind of world. `module` has the entry points that make its environments."""
    gym.register(
        id,
        entry_point=f"{module}:make_env",
        vector_entry_point=f"{module}:make_vector_env",
        max_episode_steps=max_episode_steps,
        kwargs={"world": world},
        # The environment makes both checks itself, at a fraction of these wrappers' cost.
        order_enforce=False,
        disable_env_checker=True,
    )


def world_ids() -> list[str]:
    """Those of every `World`: the finite ones, for a lone agent."""
    return [id for id, spec in gym.registry.items() if spec.entry_point == ENTRY_POINT]


def suite_ids() -> list[str]:
    """Those of every kind of world."""
    ours = (id for id, spec in gym.registry.items() if str(spec.entry_point).startswith("cgc_envs.envs."))
    return [*ours, *TEAM_WORLDS]


def registered_arguments(id: str) -> dict[str, Any]:
    """What a full ID was registered with. The class is under "world"."""
    return {"world": TEAM_WORLDS[id].world} if id in TEAM_WORLDS else gym.spec(id).kwargs


def full_id(id: str) -> str:
    """The registered ID, given with or without its namespace."""
    ids = suite_ids()
    spellings = {known: known for known in ids} | {known.rpartition("/")[2]: known for known in ids}
    name = str(id).removeprefix("cgc_envs:")
    if name not in spellings:
        raise InputError(
            unknown("environment ID", name, ids if "/" in name else [s for s in spellings if "/" not in s])
        )
    return spellings[name]


def build_world(world: Any, task: Any = OWN_TASK, **arguments: Any) -> "tuple[Any, RewardMachine | None]":
    """The world, and the machine that pays in its place, if any."""
    from cgc_envs.machines.given_task import as_machine

    create: Any = gym.envs.registration.load_env_creator(world) if isinstance(world, str) else world
    parameters = inspect.signature(create).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            check_choice("argument", name, [*parameters, "task"])
    built = create(**arguments)
    if task is None:
        return built, None
    if task == OWN_TASK:
        return built, next(iter(built.tasks().values())) if built.pays_by_machine else None
    return built, as_machine(task, built.tasks())


def world_of(id: str, /, **arguments: Any) -> "tuple[Any, RewardMachine | None]":
    """`build_world` for an ID and the arguments that `gym.make` would get."""
    if "max_episode_steps" in arguments:
        check_count("max_episode_steps", arguments.pop("max_episode_steps"))
    # Only the registry names the class, so that no stored argument can have a module imported.
    registered = registered_arguments(full_id(id))
    if "world" in arguments:
        raise InputError("unknown argument 'world'")
    return build_world(**{**registered, **arguments})


def make(id: str, /, **arguments: Any) -> gym.Env[Any, Any]:
    """`gym.make` for an ID and arguments that a user typed, with our messages for their mistakes."""
    render_mode = arguments.pop("render_mode", None)
    world_of(id, **arguments)
    return gym.make(full_id(id), render_mode=render_mode, **arguments)


def task_machine(id: str, **arguments: Any) -> "RewardMachine":
    """A world's own task.

    :param id: The world's ID.
    :param arguments: As for `gym.make`, such as `task="patrol"`.
    """
    world, machine = world_of(id, **arguments)
    machine = machine or next(iter(world.tasks().values()), None)
    if machine is None:
        raise InputError(f"{id} has no task machine")
    return machine
