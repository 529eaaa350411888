"""What a run uses where it is not told: its data, its guide, its shaping and its tuned settings.

Each algorithm's own hyperparameters are with it in `algorithms/`, and the changes for each world are in `tuned/`.
This file imports nothing heavy, so that `cgc --help` is quick.
"""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cgc_envs.data.episodes import Episodes
    from cgc_sb3.runs.facts import WorldFacts

GUIDES = ("none", "task", "linear", "branching")
SHAPINGS = ("none", "potential", "paper", "progress", "legs")
PRIORS = ("data", "uniform")
TUNED = Path(__file__).parent / "tuned"
DATA_EPISODES = 1500
DEFAULT_DATA = "episodes of the explorer"
"""What `default_data` gives, in words. A sweep notices other data by a change in these."""


def default_data(env: Any, seed: int, steps: int | None = None) -> "Episodes":
    """The observational data of every command that is given none."""
    import cgc_envs

    return cgc_envs.explore(env, steps, seed)


def default_guide(world: "WorldFacts") -> str:
    """The most helpful guide that a world allows."""
    if world.takes_data and world.is_surely_mappable:
        return "branching"
    return "task" if world.has_task else "none"


def default_shaping(guide: str, linear_shaping: str) -> str:
    """The shaping that goes with a guide. `linear_shaping` is the algorithm's choice for a linear plan."""
    return {"branching": "progress", "linear": linear_shaping}.get(guide, "none")


def tuned_settings(env_id: str, names: Collection[str], shaping: str) -> dict[str, Any]:
    """Hyperparameters, and perhaps `steps`, for an algorithm that goes by these `names`: its own and its family's."""
    values: dict[str, Any] = {}
    for path in filter(Path.is_file, (TUNED / "every-world.toml", TUNED / f"{env_id}.toml")):
        for entry in tomllib.loads(path.read_text(encoding="utf-8"))["tuned"]:
            when = entry.pop("when")
            if ("algo" not in when or when["algo"] in names) and when.get("shaping", shaping) == shaping:
                values |= entry
    return values
