"""What a run uses where it is not told: its data, its guide, its shaping and its tuned settings.

Each algorithm's own hyperparameters are with it in `algorithms/`, and the changes for each world are in `tuned/`.
This file imports nothing heavy, so that `cgc --help` is quick.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cgc_envs.data.episodes import Episodes
    from cgc_sb3.runs.facts import WorldFacts
    from cgc_sb3.runs.learner import Learner

GUIDES = ("none", "task", "linear", "branching")
SHAPINGS = ("none", "potential", "paper", "progress", "legs")
PRIORS = ("data", "uniform")
TUNED = Path(__file__).parent / "tuned"
TEAM_BUDGET = 2
"""A team in a lone agent's world trains for this many times the steps, since each agent meets more subgoals."""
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


class Tuned:
    """The files of `tuned/` that are for one environment. Later ones win.

    :param names: Their names, after "every-world".
    """

    def __init__(self, *names: str) -> None:
        paths = filter(Path.is_file, (TUNED / f"{name}.toml" for name in ("every-world", *names)))
        self._files = [tomllib.loads(path.read_text(encoding="utf-8")) for path in paths]

    def _named(self, key: str, otherwise: str) -> str:
        return str(next((file[key] for file in reversed(self._files) if key in file), otherwise))

    @property
    def algorithm(self) -> str:
        """The default one for discrete actions."""
        return self._named("algo", "dqn")

    def shaping(self, guide: str, learner: "type[Learner]") -> str:
        """The one that goes with a guide."""
        if not learner.takes_shaping:
            return "none"
        if guide == "task":
            return self._named("shaping", "none")
        return {"branching": "progress", "linear": learner.linear_shaping}.get(guide, "none")

    def settings(self, case: Mapping[str, list[Any]]) -> dict[str, Any]:
        """The entries that apply, merged. `case` has the run's names for each key that a `when` may have.

        Beside hyperparameters they may hold `steps`, and the `weakness` for which a pairing is refused.
        """
        values: dict[str, Any] = {}
        for entry in (entry for file in self._files for entry in file["tuned"]):
            when = {key: names if isinstance(names, list) else [names] for key, names in entry["when"].items()}
            if all(any(own in names for own in case[key]) for key, names in when.items()):
                values |= entry
        values.pop("when", None)
        return values
