"""Worlds, reward machines and guidance. Importing this registers the IDs; all else loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from cgc_envs.envs.registry import TEAM_WORLDS, TeamSpec, register, register_world, task_machine
from cgc_envs.errors import InputError

if TYPE_CHECKING:
    from cgc_envs.acting import follow
    from cgc_envs.collecting import collect
    from cgc_envs.data.episodes import Episodes
    from cgc_envs.exploring.logger import explore
    from cgc_envs.guidance.inference.problem import Problem, Thing
    from cgc_envs.guidance.store import load_guide
    from cgc_envs.guiding import find_guidance
    from cgc_envs.machines.builder import MachineBuilder
    from cgc_envs.machines.learning import learn_machine
    from cgc_envs.machines.machine import RewardMachine
    from cgc_envs.machines.projection import split_machine
    from cgc_envs.render.display import set_style
    from cgc_envs.solving import solve
    from cgc_envs.tabular.grid import Action, Grid
    from cgc_envs.tabular.team_world import Role, TeamWorld
    from cgc_envs.tabular.world import Sprite, World
    from cgc_envs.teams import aec_env, parallel_env, register_team_world, solo_env

_HOMES = {
    "follow": "acting",
    "collect": "collecting",
    "explore": "exploring.logger",
    "Episodes": "data.episodes",
    "Problem": "guidance.inference.problem",
    "Thing": "guidance.inference.problem",
    "find_guidance": "guiding",
    "MachineBuilder": "machines.builder",
    "load_guide": "guidance.store",
    "learn_machine": "machines.learning",
    "RewardMachine": "machines.machine",
    "split_machine": "machines.projection",
    "set_style": "render.display",
    "solve": "solving",
    "aec_env": "teams",
    "parallel_env": "teams",
    "register_team_world": "teams",
    "solo_env": "teams",
    "Role": "tabular.team_world",
    "TeamWorld": "tabular.team_world",
    "Action": "tabular.grid",
    "Grid": "tabular.grid",
    "Sprite": "tabular.world",
    "World": "tabular.world",
}
__all__ = [
    "Action", "Episodes", "Grid", "InputError", "MachineBuilder", "Problem", "RewardMachine", "Role", "Sprite",
    "TeamWorld", "Thing", "World", "aec_env", "collect", "explore", "find_guidance", "follow", "learn_machine",
    "load_guide", "parallel_env", "register_team_world", "register_world", "set_style", "solo_env", "solve",
    "split_machine", "task_machine",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return importlib.import_module("cgc_envs.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module 'cgc_envs' has no attribute {name!r}")
    return getattr(importlib.import_module(f"cgc_envs.{_HOMES[name]}"), name)


register_world("cgc/LockedDoors-v0", "cgc_envs.worlds.locked_doors:LockedDoors", 1000)
register_world("cgc/TaxiAirports-v0", "cgc_envs.worlds.taxi_airports:TaxiAirports", 50)
register_world("cgc/LetterWorld-v0", "cgc_envs.worlds.letter_world:LetterWorld", 500)
register_world("cgc/Office-v0", "cgc_envs.worlds.office:Office", 1000)
register_world("cgc/Cookie-v0", "cgc_envs.worlds.cookie:Cookie", 5000)
register_world("cgc/TwoKeys-v0", "cgc_envs.worlds.two_keys:TwoKeys", 5000)
register_world("cgc/Warehouse-v0", "cgc_envs.worlds.warehouse:Warehouse", 500)
register_world("cgc/Craft-v0", "cgc_envs.worlds.craft:Craft", 1000)
register("cgc/Water-v0", "cgc_envs.worlds.water:Water", 600, "cgc_envs.envs.water")
TEAM_WORLDS["cgc/Buttons-v0"] = TeamSpec("cgc_envs.worlds.buttons:Buttons", 1000)
TEAM_WORLDS["cgc/Rendezvous-v0"] = TeamSpec("cgc_envs.worlds.rendezvous:Rendezvous", 1000)
