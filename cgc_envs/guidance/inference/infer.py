"""From a problem and logged episodes to what they say about hidden things."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.guidance.inference.discovery import check_labels, find_places, locate_fixed_labels
from cgc_envs.guidance.inference.estimation import estimate, readings_of
from cgc_envs.guidance.inference.evidence import Viewpoints, check_steps, count_looks, find_viewpoints, sightings
from cgc_envs.guidance.inference.layouts import Evidence, Mixture
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.inference.problem import NOWHERE, Problem, Thing
from cgc_envs.guidance.inference.sensor_fitting import Sensor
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
        sensors, readings = self.sensors, self.posterior.readings
        header = {"homes": self.homes, "facts": self.facts, "cautions": self.cautions, "readings": len(readings)}
        arrays = {**self.posterior.mixture._asdict(), "sensors": sensors.table, "view_of_cell": sensors.view_of_cell}
        for number, evidence in enumerate(readings):
            arrays |= {f"likelihoods{number}": evidence.likelihoods, f"counts{number}": evidence.counts}
        return header | {"sensors": sensors.summary()}, arrays

    @classmethod
    def from_arrays(cls, problem: Problem, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The reverse of `to_arrays`.

        :param problem: the problem, with its places filled in.
        :param header: the first result of `to_arrays`.
        :param arrays: the second; other arrays are ignored.
        """
        readings = [Evidence(arrays[f"likelihoods{n}"], arrays[f"counts{n}"]) for n in range(header["readings"])]
        posterior = Posterior(problem, Mixture(arrays["weights"], arrays["tables"]), readings.copy)
        found = header["sensors"]
        sensors = Sensors(arrays["sensors"], arrays["view_of_cell"], found["repeat"], found["things"], found["exact"])
        return cls(problem, posterior, sensors, header["homes"], header["facts"], header["cautions"])

    @classmethod
    def from_version_1(cls, problem: Problem, arrays: Mapping[str, Array]) -> Self:
        """From a guide file of format 1, whose sensors were exact and whose things were never absent.

        :param problem: the file's problem.
        :param arrays: the file's `weights`, `tables` and `possible`, which has a bit for each place, by episode.
        """
        mixture = Mixture(arrays["weights"], np.pad(arrays["tables"], [(0, 0), (0, 0), (0, 1)]))
        possible = (arrays["possible"].T[..., None] >> np.arange(len(problem.places) + 1)) & 1
        posterior = Posterior(problem, mixture, [Evidence.of(possible.astype(float))].copy)
        return cls(problem, posterior, Sensors.exact(problem), {}, [], [])


def infer(
    problem: Problem, data: Episodes, cells: Array | None = None, propositions: Collection[str] | None = None
) -> Inference:
    """Estimate where things are and how well they are seen.

    :param problem: the task and its hidden things.
    :param data: logged episodes, with labels spelt as in the problem.
    :param cells: each row's cell number, or None for a log without positions.
    :param propositions: the environment's labels, if known. They tell a rare step from a misspelt one.
    """
    check_labels(problem, data, propositions)
    shown, facts, cautions = list(sightings(problem, data)), [], []
    if not problem.places:
        problem = replace(problem, places=find_places(problem, data, cells, shown))
        facts.append(f"Places found in the data: {', '.join(problem.places)}.")
        facts.append("The probabilities assume that there is no other place; if there may be, list `places`.")
        hidden = [label for label in problem.owners if label in data.names]
        facts.append(f"Labels of hidden things: {', '.join(hidden)}.")
    homes, views = locate_fixed_labels(problem, data), find_viewpoints(problem.places, data, cells)
    check_steps(problem, data, views, shown)
    for number, thing in enumerate(problem.things):
        if not shown[number].hits.any():
            cautions.append(f"The data never shows {thing.name}, so its place follows the prior.")
            shown[number] = shown[number]._replace(looks=shown[number].hits)
    unshown = [step for thing in problem.things for step in thing.steps if step not in data.names]
    if unshown and propositions is None:
        cautions.append(f"The data is too thin to show {', '.join(unshown)}, or the problem spells that otherwise.")
    found = estimate(count_looks(data, views, shown), views)
    posterior = Posterior(problem, found.mixture, partial(readings_of, found, views))
    sensors = _combine(problem, found.sensors, views, cells)
    facts += [note for thing in problem.things for note in _findings(thing, posterior, sensors)]
    return Inference(problem, posterior, sensors, homes, facts, cautions)


def _findings(thing: Thing, posterior: Posterior, sensors: Sensors) -> Iterator[str]:
    """What sets a thing apart from one that is always there and always seen."""
    rates = sensors.rates.get(thing.name)
    if rates and thing.seen:
        yield (
            f"Sightings of {thing.name}: missed on {rates['miss']:.1%} of looks from its place, and made on "
            f"{rates['elsewhere']:.1%} of looks from elsewhere. False alarms come on {rates['false_alarm']:.1%}."
        )
    elif rates:
        yield f"A step of {thing.name} happens on {1 - rates['miss']:.1%} of the chances for it in its place."
    if absent := posterior[thing.name].get(NOWHERE):
        yield f"In {absent:.1%} of episodes {thing.name} is in none of the places, or is missed throughout."


def _combine(problem: Problem, sensors: list[Sensor], views: Viewpoints, cells: Array | None) -> Sensors:
    """One table for all things, as a guide reads it."""
    n_places = len(problem.places)
    table = np.stack([np.vstack([sensor.by_area[: n_places + 1], sensor.by_view]) for sensor in sensors], axis=1)
    table[:, [thing.seen is None for thing in problem.things]] = 0
    view_of_cell = np.zeros(0, int)
    if cells is not None:
        # A cell on a border, or under a stray label, has several viewpoints. It takes the commonest.
        pairs, counts = np.unique(cells.astype(np.int64) * len(views.area) + views.of_row, return_counts=True)
        cell, view = np.divmod(pairs[np.argsort(counts, kind="stable")], len(views.area))
        view_of_cell = np.full(cells.max() + 1, n_places)
        view_of_cell[cell] = n_places + 1 + view
    inexact = {thing: sensor for thing, sensor in zip(problem.things, sensors) if not sensor.is_exact}
    rates = {
        thing.name: {
            "miss": sensor.miss,
            "elsewhere": sensor.elsewhere,
            "false_alarm": float(sensor.by_area[0, -1]),
        }
        for thing, sensor in inexact.items()
    }
    repeats = [sensor.repeat for thing, sensor in inexact.items() if thing.seen]
    return Sensors(table, view_of_cell, float(np.mean(repeats or 1.0)), rates, is_exact=not repeats)
