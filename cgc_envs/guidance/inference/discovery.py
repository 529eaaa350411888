"""Telling fixed labels from random ones in the data (the paper's Definitions 5 and 6, and its remarks)."""

import difflib
import re
from collections import Counter
from collections.abc import Collection

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array
from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, unknown
from cgc_envs.guidance.inference.evidence import Sightings, count_looks, find_viewpoints
from cgc_envs.guidance.inference.problem import MAX_PLACES, Problem
from cgc_envs.guidance.inference.sensor_fitting import CLEAR_GAIN, fit_sensor, likelihoods, simplest_sensor
from cgc_envs.machines.propositions import check_name

MAX_CANDIDATES = 300
MAX_FAMILIES = 6
SCORED_EPISODES = 300
RARE_SHARE = 0.02
STRAY_SHARE = 0.1
STRAY_STEP_COST = 20.0


def check_labels(problem: Problem, data: Episodes, propositions: Collection[str] | None = None) -> None:
    """Raise if the log is not about the problem, or if the problem misspells a label.

    :param problem: the problem.
    :param data: the log.
    :param propositions: the environment's labels, if known. Without them, a label counts as misspelt when the log
        lacks it but has a near match that the problem does not use.
    """
    if propositions is None and data.names.isdisjoint(problem.labels):
        shown = ", ".join(sorted(data.names)[:10]) or "no labels at all"
        raise InputError(
            f"{data.source} has none of the problem's labels, such as {problem.labels[0]!r}; it has {shown}"
        )
    if problem.start is not None and problem.start not in data.names:
        raise InputError(f"{data.source} never shows the start: {unknown('label', problem.start, sorted(data.names))}")
    unused = sorted(data.names.difference(problem.labels))
    for label in problem.labels:
        if propositions is not None and label not in propositions:
            raise InputError(f"the problem does not fit the environment: {unknown('label', label, propositions)}")
        if propositions is None and label not in data.names:
            near = [
                name for name in difflib.get_close_matches(label, unused, cutoff=0.8) if not _are_twins(label, name)
            ]
            if near:
                raise InputError(f"{data.source} never shows a label of the problem: {unknown('label', label, near)}")
    for thing in problem.things:
        if propositions is None and thing.seen and thing.seen not in data.names and data.names & set(thing.steps):
            cause = unknown("label", thing.seen, sorted(data.names))
            raise InputError(f"{data.source} shows the steps of {thing.name!r} but never its `seen` label: {cause}")


def _are_twins(one: str, other: str) -> bool:
    """Whether two names differ only in a number or a final single letter, as key1 and key2 or room_a and room_b do."""
    index = re.compile(r"[0-9]+|(?<=_)[A-Za-z]$")
    return index.sub("#", one) == index.sub("#", other)


def find_places(problem: Problem, data: Episodes, cells: Array | None, shown: list[Sightings]) -> tuple[str, ...]:
    """The fixed labels of Remark 2: a family of labels that never hold together, and that best explains the sightings.

    That rules out the weather, "indoors", and what the agent carries. It includes places that never held a thing.
    """
    uses = Counter(label for labels in data.label_sets for label in labels)
    others = uses.keys() - problem.owners.keys() - {problem.start}
    names = sorted(others, key=lambda label: (-uses[label], label))[:MAX_CANDIDATES]
    columns = {label: number for number, label in enumerate(names)}
    pairs = [(row, columns[name]) for row, labels in enumerate(data.label_sets) for name in labels if name in columns]
    entries = np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).T.astype(int)
    holds = sparse.csr_array(entries, (len(data.label_sets), len(names)))

    def count(rows: Array | slice, by: Array) -> sparse.csr_array:
        """(values of `by`, labels): how many of the rows hold each label."""
        entries = np.ones(len(by[rows])), (by[rows], data.labels[rows])
        return sparse.csr_array(entries, (by.max() + 1, holds.shape[0])) @ holds

    hits, tries, visited = np.zeros((3, len(names)))
    for sighted in shown:
        found, looked = count(sighted.hits, data.episode_of), count(sighted.looks, data.episode_of)
        hits += found.sum(axis=0)
        tries += looked.multiply(found > 0).sum(axis=0)
        visited = np.maximum(visited, (looked > 0).sum(axis=0))
    together = (holds.T.multiply(np.bincount(data.labels, minlength=holds.shape[0])) @ holds).toarray()
    is_outside_task = np.array([name not in problem.task.propositions for name in names], bool)
    least_visits = 1 if cells is not None else max(2, RARE_SHARE * len(data))  # a rare label may be a mere event
    eligible = (hits > 0) | (is_outside_task & (visited >= least_visits))
    if cells is not None:  # a place's label holds nearly whenever the agent is on one of its cells
        eligible &= (1 / np.bincount(cells).clip(1)) @ count(slice(None), cells).power(2) > 0.6 * together.diagonal()
    # First come the labels under which a thing, once seen there, keeps showing.
    ranked = [label for label in np.lexsort((-visited, -hits / (tries + 5))).tolist() if eligible[label]]
    families = _families([label for label in ranked if hits[label]], ranked, together)
    if not families:
        raise InputError(f"{data.source}: no label marks where the things turn up; list `places` in the problem")

    def score(family: list[int]) -> float:
        """Of families that fit about as well, the one that tells more places apart is best."""
        places = tuple(names[label] for label in family)
        return _fit_of(places, data, shown) + CLEAR_GAIN * np.count_nonzero(hits[family]) + 0.01 * len(family)

    best = max(families, key=score) if len(families) > 1 else families[0]
    return tuple(sorted(check_name("place", names[label]) for label in best))


def _families(founders: list[int], ranked: list[int], together: Array) -> list[list[int]]:
    """Sets of labels that hold together only by a stray, given how many rows each pair of labels shares."""
    strays = STRAY_SHARE * together.diagonal()
    families: list[list[int]] = []
    for founder in founders:
        if len(families) < MAX_FAMILIES and not any(founder in family for family in families):
            family = [founder]
            for label in ranked:
                shared = together[label, family]
                if len(family) < MAX_PLACES and shared.sum() <= strays[label] and (shared <= strays[family]).all():
                    family.append(label)
            families.append(family)
    return families


def _fit_of(places: tuple[str, ...], data: Episodes, shown: list[Sightings]) -> float:
    """The log likelihood of the first episodes' sightings, with each thing in the place that suits them best."""
    starts = data.starts[: SCORED_EPISODES + 1]
    data = Episodes(data.label_sets, data.labels[: starts[-1]], starts)
    views, total = find_viewpoints(places, data, None), 0.0
    shown = [Sightings(*(rows[: starts[-1]] for rows in sighted)) for sighted in shown]
    for looks, sighted in zip(count_looks(data, views, shown), shown):
        total -= STRAY_STEP_COST * np.count_nonzero(views.area[views.of_row[sighted.steps]] == len(places))
        looks.counts.sum_duplicates()
        total += likelihoods(fit_sensor(simplest_sensor(looks, views), looks, views).sensor, looks)[1].sum()
    return total


def locate_fixed_labels(problem: Problem, data: Episodes) -> dict[str, str]:
    """The place of each fixed label inside the task that has one (Remark 4).

    A label that belongs to no thing must look fixed in the data, unless the problem declares it so.
    """
    counts = np.bincount(data.labels, minlength=len(data.label_sets)).tolist()
    needed = {label for moves in problem.moves.values() for move in moves for label in move.labels}
    homes = {}
    for label in sorted(needed - problem.owners.keys()):
        places: Counter[str] = Counter()
        for labels, count in zip(data.label_sets, counts):
            if label in labels:
                places.update(dict.fromkeys(labels.intersection(problem.places), count))
        usual = sorted(place for place in places if places[place] > RARE_SHARE * places.total())
        if len(usual) == 1:
            homes[label] = usual[0]
        if label in problem.fixed or label == problem.start:
            continue
        advice = "Add it to a thing's `steps`, or to `fixed` if no hidden thing decides where it happens"
        if label not in data.names:
            cause = unknown("label", label, sorted(data.names))
            raise InputError(
                f"the task needs {label!r}, which belongs to no thing and is not in the data ({cause}). {advice}"
            )
        if len(usual) > 1:
            raise InputError(
                f"the task needs {label!r}, which belongs to no thing but happens in {' and '.join(usual)}. {advice}"
            )
    return homes
