"""Does an outcome depend on more than the model lets it? Evidence is a log likelihood ratio, in nats.

A *group* is a set of transitions that the model takes to be alike, such as all tries of one action on one cell.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from cgc_envs.arrays import Array
from cgc_envs.guidance.model.transitions import number_rows

PRIOR_COUNT = 0.5
"""For each outcome of a group (Jeffreys' prior)."""
AFFECTED_SHARES = (0.001, 0.01, 0.03, 0.1, 0.3, 0.7)
"""A dependence may show in a single group, as at a door, or in most of them."""
REPEAT_CHANCES = (0.3, 0.6, 0.85, 0.97)


class Finding(NamedTuple):
    evidence: float
    by_group: Array
    """The evidence of each group on its own."""


def _over_all_groups(by_group: Array) -> Finding:
    totals = (np.logaddexp(np.log1p(-share), np.log(share) + by_group).sum() for share in AFFECTED_SHARES)
    return Finding(float(max(totals)), by_group)


def _owner_of(parts: Array, owners: Array) -> Array:
    """For each part, the owner that all its transitions have."""
    owner_of = np.zeros(parts.max() + 1, np.int64)
    owner_of[parts] = owners
    return owner_of


def _log_likelihoods(parts: Array, outcomes: Array, n_possible: Array, random_share: float) -> Array:
    """For each part, that of predicting every outcome from the earlier ones. A part is random, or has one outcome."""
    kinds = number_rows(parts, outcomes)
    part_of_kind = _owner_of(kinds, parts)
    totals = np.bincount(parts)
    of_counts = np.bincount(part_of_kind, gammaln(np.bincount(kinds) + PRIOR_COUNT) - gammaln(PRIOR_COUNT))
    if_random = of_counts + gammaln(n_possible * PRIOR_COUNT) - gammaln(totals + n_possible * PRIOR_COUNT)
    if_fixed = np.where(np.bincount(part_of_kind) == 1, -np.log(n_possible), -np.inf)
    return np.asarray(np.logaddexp(np.log(random_share) + if_random, np.log1p(-random_share) + if_fixed))


def dependence_on(contexts: Array, groups: Array, outcomes: Array) -> Finding:
    """The evidence that outcomes are predicted better by group and context than by group alone.

    Each outcome is predicted from counts that do not hold it yet, so a context gains nothing by overfitting.
    The arguments have a number for each transition, and `groups` leaves none out.
    """
    n_seen = np.bincount(_owner_of(number_rows(groups, outcomes), groups))
    if n_seen.max() == 1:  # there is nothing to explain
        return Finding(0.0, np.zeros(len(n_seen)))
    random_share = ((n_seen > 1).sum() + 0.5) / ((np.bincount(groups) > 1).sum() + 1)
    n_possible = np.maximum(n_seen, 2)
    parts = number_rows(groups, contexts)
    group_of_part = _owner_of(parts, groups)
    apart = np.bincount(group_of_part, _log_likelihoods(parts, outcomes, n_possible[group_of_part], random_share))
    return _over_all_groups(apart - _log_likelihoods(groups, outcomes, n_possible, random_share))


def _count_from_here(kinds: Array) -> Array:
    """For each entry, how often its kind occurs from there on."""
    order = np.argsort(kinds, kind="stable")
    counts = np.empty(len(kinds), np.int64)
    counts[order] = np.cumsum(np.bincount(kinds))[kinds[order]] - np.arange(len(kinds))
    return counts


def is_common(groups: Array, outcomes: Array) -> Array:
    """Marks the transitions that have one of their group's two commonest outcomes."""
    kinds = number_rows(groups, outcomes)
    group_of_kind = _owner_of(kinds, groups)
    order = np.lexsort((-np.bincount(kinds), group_of_kind))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - group_of_kind[order].searchsorted(group_of_kind[order])
    return np.asarray(ranks[kinds] < 2)


def repetition(episodes: Array, groups: Array, outcomes: Array) -> Finding:
    """The evidence that a group repeats its last outcome within an episode, so that something unseen decides it.

    Each episode is predicted from the other episodes, and from its own steps so far. Only a group's two commonest
    outcomes count, since slips would break up their runs. The arguments are as above.
    """
    kinds = number_rows(groups, outcomes)
    n_seen = np.bincount(_owner_of(kinds, groups))
    varied = np.flatnonzero((n_seen[groups] > 1) & is_common(groups, outcomes))
    order = varied[np.argsort(groups[varied], kind="stable")]
    episodes, groups, kinds = episodes[order], groups[order], kinds[order]
    known_alike = np.bincount(kinds)[kinds] - _count_from_here(number_rows(kinds, episodes))
    known = np.bincount(groups)[groups] - _count_from_here(number_rows(groups, episodes))
    chances = (known_alike + PRIOR_COUNT) / (known + 2 * PRIOR_COUNT)
    again = 1 + np.flatnonzero((np.diff(groups) == 0) & (np.diff(episodes) == 0))
    is_repeated = kinds[again] == kinds[again - 1]
    findings = []
    for repeat_chance in REPEAT_CHANCES:
        ratios = repeat_chance * is_repeated / chances[again] + 1 - repeat_chance
        findings.append(_over_all_groups(np.bincount(groups[again], np.log(ratios), len(n_seen))))
    return max(findings, key=lambda finding: finding.evidence)
