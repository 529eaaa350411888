"""From a problem and logged episodes to what they say about hidden things."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.inference.discovery import find_places, locate_fixed_labels
from cgc_envs.guidance.inference.evidence import gather_evidence
from cgc_envs.guidance.inference.fitting import Mixture
from cgc_envs.guidance.inference.posterior import Posterior, with_nowhere
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.guidance.inference.sensors import Sensors


@dataclass(frozen=True, eq=False)
class Inference:
    """What the data says about a problem."""

    problem: Problem
    """With its places filled in."""
    posterior: Posterior
    sensors: Sensors
    homes: dict[str, str]
    """The place of each fixed label of the task that has one."""
    facts: list[str]
    cautions: list[str]

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A JSON header and plain arrays that hold everything but the problem."""
        header = {"homes": self.homes, "facts": self.facts, "cautions": self.cautions}
        arrays = {**self.posterior.mixture._asdict(), "possible": self.posterior.possible}
        return header, arrays | {"by_place": self.sensors.by_place, "by_cell": self.sensors.by_cell}

    @classmethod
    def from_arrays(cls, problem: Problem, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The reverse of `to_arrays`.

        :param problem: the problem, with its places filled in.
        :param header: the first result of `to_arrays`.
        :param arrays: the second; other arrays are ignored.
        """
        posterior = Posterior(problem, arrays["possible"], Mixture(arrays["weights"], arrays["tables"]))
        sensors = Sensors(arrays["by_place"], arrays["by_cell"], 1.0, True)
        return cls(problem, posterior, sensors, header["homes"], header["facts"], header["cautions"])

    @classmethod
    def from_version_1(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        """From a guide file of format 1, whose sensors were exact and whose things were never absent.

        :param problem: the file's problem.
        :param arrays: the file's arrays, with `possible`, `weights` and `tables`.
        """
        mixture = with_nowhere(Mixture(arrays["weights"], arrays["tables"]))
        return cls(problem, Posterior(problem, arrays["possible"], mixture), Sensors.exact(problem), {}, [], [])


def infer(
    problem: Problem, data: Episodes, cells: Array | None = None, propositions: Collection[str] | None = None
) -> Inference:
    """Estimate where things are and how well they are seen.

    :param problem: the task and its hidden things.
    :param data: logged episodes, with labels spelt as in the problem.
    :param cells: each row's cell number, or None for a log without positions.
    :param propositions: the environment's labels, if known. They tell a rare step from a misspelt one.
    """
    facts, cautions = [], []
    if not problem.places:
        problem = replace(problem, places=find_places(problem, data))
        facts.append(f"Places found in the data (fixed labels): {', '.join(problem.places)}.")
        facts.append("The probabilities assume that there is no other place; if there may be, list `places`.")
        facts.append(f"Random labels: {', '.join(label for label in problem.owners if label in data.names)}.")
    evidence = gather_evidence(problem, data)
    cautions += [f"The data never shows {thing}, so its place follows the prior." for thing in evidence.never_seen]
    if evidence.dropped:
        cautions.append(f"Dropped {evidence.dropped:,} of {len(data):,} episodes, which contradict the problem.")
    place_of_cell = None
    if cells is not None:
        places = problem.places
        place_of_cell = np.zeros(cells.max() + 1, int)
        place_of_cell[cells] = data.per_row(lambda labels: [*(name in labels for name in places), True].index(True))
    posterior, sensors = Posterior(problem, evidence.possible), Sensors.exact(problem, place_of_cell)
    return Inference(problem, posterior, sensors, locate_fixed_labels(problem, data), facts, cautions)
