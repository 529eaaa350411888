"""Fitting the distribution over layouts to censored evidence, by expectation maximisation.

How the logger chose its way cancels out of the likelihood, so long as it acted only on what it had seen.
"""

import itertools
import math
from typing import NamedTuple, Self

import numpy as np

from cgc_envs.arrays import Array

PRIOR_EPISODES = 1.0
MAX_JOINT_LAYOUTS = 4096
MAX_JOINT_ENTRIES = 8_000_000
CLASS_COUNTS = (4, 16, 64, 256)
SELECTION_EPISODES = 3000
NEAR_TIE = 6.0
"""In held-out log likelihood."""
TINY = 1e-300


class Mixture(NamedTuple):
    """Layouts as classes, within each of which things are independent. A full joint has a class a layout."""

    weights: Array
    """(classes,)"""
    tables: Array
    """(classes, things, places + 1). The last column is "nowhere"."""

    @property
    def marginals(self) -> Array:
        """(things, places + 1)"""
        return np.tensordot(self.weights, self.tables, 1)

    @property
    def is_joint(self) -> bool:
        """Whether each class is one layout."""
        return bool((self.tables.max(axis=2) == 1).all())


class Evidence(NamedTuple):
    """What episodes say about layouts. Episodes that say the same share a pattern."""

    likelihoods: Array
    """(things, patterns, places + 1): the chance of what was seen of a thing, wherever it is, up to a factor."""
    counts: Array
    """The episodes with each pattern."""

    @classmethod
    def of(cls, likelihoods: Array) -> Self:
        """From (things, episodes, places + 1) likelihoods. Episodes that say nothing are left out."""
        mixers = np.random.default_rng(0).random((len(likelihoods), likelihoods.shape[2], 1))
        fingerprints = (likelihoods @ mixers).sum(axis=0)[:, 0].round(9)
        _, first, counts = np.unique(fingerprints, return_index=True, return_counts=True)
        informative = fingerprints[first] < mixers.sum() - 1e-8
        return cls(likelihoods[:, first[informative]], counts[informative].astype(float))

    def reweighted(self, counts: Array) -> "Evidence":
        """The same patterns with other counts."""
        return Evidence(self.likelihoods[:, counts > 0], counts[counts > 0].astype(float))


def normalised(masses: Array) -> Array:
    """Scaled to sum to 1 along the last axis."""
    return np.asarray(masses / np.maximum(masses.sum(axis=-1, keepdims=True), TINY))


def class_chances(tables: Array, likelihoods: Array) -> Array:
    """(things, patterns, classes): the chance of what was seen of each thing, in each class."""
    return np.asarray(likelihoods @ tables.transpose(1, 2, 0) + 1e-30)


def beliefs(mixture: Mixture, likelihoods: Array) -> Array:
    """(things, patterns, places + 1): where each thing was, given all that was seen of every thing."""
    chances = class_chances(mixture.tables, likelihoods)
    shares = normalised(chances.prod(axis=0) * mixture.weights)
    return normalised(likelihoods * ((shares / chances) @ mixture.tables.transpose(1, 0, 2)))


def fit_layouts(evidence: Evidence, support: Array) -> Mixture:
    """The full joint where the data can fill it, and classes elsewhere.

    :param evidence: what the episodes say.
    :param support: (things, places + 1), where each thing may be.
    """
    n_layouts = math.prod(support.sum(axis=1).tolist())
    affordable = min(MAX_JOINT_LAYOUTS, evidence.counts.sum(), MAX_JOINT_ENTRIES / (1 + len(evidence.counts)))
    if n_layouts <= max(256, affordable):
        return refit(Mixture(np.full(n_layouts, 1 / n_layouts), _every_layout(support)), evidence)
    return _select_classes(evidence, normalised(support))


def refit(mixture: Mixture, evidence: Evidence, iterations: int = 3000) -> Mixture:
    """Carry on fitting a mixture, to new evidence."""
    if not mixture.is_joint:
        return _fit_classes(mixture, evidence, normalised(mixture.marginals > 0), min(iterations, 30))
    prior = np.full((1, len(mixture.weights)), 1 / len(mixture.weights))
    weights = _fit_joint(mixture.tables, evidence, evidence.counts[None], mixture.weights[None], prior, iterations)
    return Mixture(weights[0], mixture.tables)


def _every_layout(support: Array) -> Array:
    return np.asarray(np.eye(support.shape[1])[list(itertools.product(*map(np.flatnonzero, support)))])


def _fit_joint(tables: Array, evidence: Evidence, counts: Array, weights: Array, prior: Array, most: int) -> Array:
    """Many fits at once: one for each row of `counts`, `weights` and `prior`."""
    agrees = np.ones((len(evidence.counts), len(tables)))
    for likelihood, places in zip(evidence.likelihoods, tables.argmax(axis=2).T):
        agrees *= likelihood[:, places]
    tolerance = 1e-9 if len(weights) == 1 else 1e-5
    for _ in range(min(most, 40 + int(1e9 / (1 + agrees.size * (len(weights) + 4))))):
        expected = weights * ((counts / (weights @ agrees.T + 1e-100)) @ agrees)
        previous, weights = weights, normalised(expected + PRIOR_EPISODES * prior)
        if np.abs(weights - previous).max() < tolerance:
            break
    return weights


def _fit_classes(mixture: Mixture, evidence: Evidence, prior: Array, iterations: int) -> Mixture:
    pseudo = PRIOR_EPISODES / len(mixture.weights)
    for _ in range(iterations):
        chances = class_chances(mixture.tables, evidence.likelihoods)
        shares = normalised(chances.prod(axis=0) * mixture.weights) * evidence.counts[:, None]
        credit = ((shares / chances).transpose(0, 2, 1) @ evidence.likelihoods).transpose(1, 0, 2)
        masses = mixture.tables * credit + pseudo * prior
        previous, mixture = mixture, Mixture(normalised(masses[:, 0].sum(axis=1)), normalised(masses))
        change = mixture.weights[:, None, None] * mixture.tables - previous.weights[:, None, None] * previous.tables
        if np.abs(change).max() < 0.003 / math.sqrt(1 + evidence.counts.sum()):
            break
    return mixture


def _select_classes(evidence: Evidence, prior: Array) -> Mixture:
    """As many classes as predict held-out episodes best. One class means independent things."""
    rng = np.random.default_rng(0)
    sample = rng.binomial(evidence.counts.astype(int), min(1, SELECTION_EPISODES / (1 + evidence.counts.sum())))
    held_out = rng.binomial(sample, 0.25)
    training, test = evidence.reweighted(sample - held_out), evidence.reweighted(held_out)

    def score(mixture: Mixture) -> float:
        return float(
            test.counts @ np.log(class_chances(mixture.tables, test.likelihoods).prod(axis=0) @ mixture.weights)
        )

    independent = _fit_classes(Mixture(np.ones(1), prior[None]), training, prior, 200)
    best_score, best_count = score(independent) + 2, 1
    for count in CLASS_COUNTS:
        if count > 16 * best_count or (count > 4 * best_count and len(evidence.counts) > SELECTION_EPISODES):
            break
        # Once things are known to depend on each other, a near tie goes to the finer classes.
        found = score(_grow_classes(independent, training, count))
        if found > best_score - (0 if best_count == 1 else NEAR_TIE):
            best_score, best_count = max(found, best_score), count
    if best_count == 1:
        return _fit_classes(independent, evidence, prior, 200)
    grown = _grow_classes(independent, evidence.reweighted(sample), best_count)
    return grown if sample.sum() == evidence.counts.sum() else _fit_classes(grown, evidence, prior, 5)


def _grow_classes(independent: Mixture, evidence: Evidence, count: int) -> Mixture:
    """Start classes from episodes that the classes so far do not explain, and fit them."""
    marginals, likelihoods = independent.marginals, evidence.likelihoods
    usual = class_chances(independent.tables, likelihoods).prod(axis=0)[:, 0]
    seeds = normalised(likelihoods * marginals[:, None]).transpose(1, 0, 2)
    # Common and fully seen layouts tend to come first.
    promise = evidence.counts * seeds.max(axis=2).prod(axis=1) * np.random.default_rng(0).uniform(0.5, 1, len(seeds))
    tables = [marginals]
    while len(tables) < count and promise.any():
        tables.append(seeds[promise.argmax()])
        promise[class_chances(tables[-1][None], likelihoods).prod(axis=0)[:, 0] >= 0.999 * usual] = 0
    start = Mixture(np.full(len(tables), 1 / len(tables)), 0.9 * np.array(tables) + 0.1 * marginals)
    weights, fitted = _fit_classes(start, evidence, marginals, 40)
    # Each class gives up half an episode to independent things, for the layouts that the log has not shown.
    kept = np.maximum(weights - 0.5 / max(evidence.counts.sum(), 1), 0)
    return Mixture(np.append(kept[kept > 0], 1 - kept.sum()), np.concatenate([fitted[kept > 0], [marginals]]))


def favouring(event: dict[int, int], fitted: Mixture, evidence: Evidence) -> Mixture:
    """A fit that gives an event all the mass that the log cannot place."""
    weights, tables = compact(fitted, 32)
    favourite = fitted.marginals
    favourite[list(event)] = np.eye(favourite.shape[1])[list(event.values())]
    start = Mixture(np.append(0.02 * weights, 0.98), np.concatenate([tables, [favourite]]))
    return _fit_classes(start, evidence, favourite, 20)


def compact(mixture: Mixture, most: int) -> Mixture:
    """The heaviest classes, and one of independent things that takes the rest and rules out no place."""
    weights, tables = mixture
    kept, rest = np.split(np.argsort(-weights, kind="stable"), [most - 1])
    others = np.tensordot(weights[rest], tables[rest], 1) + 1e-4 / tables.shape[2]
    masses = np.append(weights[kept], others[0].sum())
    return Mixture(normalised(masses), np.concatenate([tables[kept], [normalised(others)]]))


def resample(fitted: Mixture, evidence: Evidence, rng: np.random.Generator) -> list[Mixture]:
    """Fits to reweighted episodes (the Bayesian bootstrap), in which any thing may be absent.

    Each has its own lopsided prior, which fitting undoes only where the data has something to say.
    """
    n_things, _, n_columns = evidence.likelihoods.shape
    is_small = n_columns**n_things * (100 + len(evidence.counts)) <= 300_000
    n_draws = 100 if is_small else max(16, n_columns)
    favourites = rng.permuted(np.tile(np.arange(n_draws) % n_columns, (n_things, 1)), axis=1).T
    tilts = 0.95 * np.eye(n_columns)[favourites] + 0.05 * rng.dirichlet(np.ones(n_columns), favourites.shape)
    counts = rng.gamma(evidence.counts, size=(n_draws, len(evidence.counts)))
    if is_small:
        tables = _every_layout(np.ones((n_things, n_columns), bool))
        prior = tilts[:, np.arange(n_things), tables.argmax(axis=2)].prod(axis=2)
        prior = normalised(prior * (rng.gamma(0.5, size=prior.shape) + 1e-3))
        return [Mixture(weights, tables) for weights in _fit_joint(tables, evidence, counts, prior, prior, 500)]
    weights, tables = compact(fitted, 64) if len(fitted.weights) > 1 else fitted
    return [
        _fit_classes(
            Mixture(weights, normalised((tables + 0.01) * tilt)), Evidence(evidence.likelihoods, row), tilt, 30
        )
        for tilt, row in zip(tilts, counts)
    ]
