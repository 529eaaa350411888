"""Telling fixed labels from random ones in the data (the paper's Definitions 5 and 6, and its remarks)."""

from collections import Counter

import numpy as np
from scipy import sparse

from cgc_envs.data.episodes import Episodes
from cgc_envs.errors import InputError, unknown
from cgc_envs.guidance.inference.evidence import sightings
from cgc_envs.guidance.inference.problem import Problem
from cgc_envs.machines.propositions import check_name

MAX_INCONSISTENT_SHARE = 0.1


def find_places(problem: Problem, data: Episodes) -> tuple[str, ...]:
    """The fixed labels of Remark 2: things turn up under them, and no two hold at once.

    A label is fixed if, in an episode where a thing shows under it, the thing shows nowhere else and is never
    missing under it. That rules out the weather, "indoors", and what the agent carries.
    """
    random = problem.owners.keys()
    beside = {label for labels in data.label_sets if not random.isdisjoint(labels) for label in labels}
    candidates = sorted(beside - random - {problem.start})
    columns = {label: number for number, label in enumerate(candidates)}
    pairs = [
        (row, columns[label])
        for row, labels in enumerate(data.label_sets)
        for label in labels & beside
        if label in columns
    ]
    holds = sparse.csr_array(
        (np.ones(len(pairs)), np.array(pairs, int).reshape(-1, 2).T), shape=(len(data.label_sets), len(candidates))
    )
    support, inconsistent, without = np.zeros((3, len(candidates)))
    for rows_of in sightings(problem, data):
        found, missed = (  # (episodes, label sets)
            sparse.csr_array(
                (np.ones(rows.sum()), (data.episode_of[rows], data.labels[rows])), shape=(len(data), holds.shape[0])
            )
            for rows in rows_of
        )
        under, missing = (found @ holds).tocoo(), missed @ holds
        if under.nnz:
            wrong = (under.data < found.sum(axis=1)[under.row]) | (missing[under.row, under.col] > 0)
            support += np.bincount(under.col, minlength=len(candidates))
            inconsistent += np.bincount(under.col, wrong, len(candidates))
        without += missing.sum(axis=0) * bool(found.nnz)

    # A label that never holds before a thing is found may be a result of finding it, so it comes last.
    ranked = np.lexsort((-support, inconsistent > 0.02 * support, without == 0))
    together = (holds.T @ holds).tocsr()
    chosen: list[int] = []
    for column in ranked[(inconsistent < MAX_INCONSISTENT_SHARE * support)[ranked]]:
        if not any(together[column, other] for other in chosen):
            chosen.append(column)
    if not chosen:
        raise InputError(f"{data.source}: no label marks where the things turn up; list `places` in the problem")
    return tuple(check_name("place", candidates[column]) for column in sorted(chosen))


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
        usual = sorted(place for place in places if places[place] > 0.02 * places.total())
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
