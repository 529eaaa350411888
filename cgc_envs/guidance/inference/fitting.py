"""Fitting the distribution over layouts to censored evidence, by expectation maximisation.

The likelihood of an episode is the mass of the layouts that agree with it. How the logger chose its way
cancels out, so long as it acted only on what it had seen.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cgc_envs.arrays import Array, distinct_rows

PRIOR_EPISODES = 1.0
MAX_JOINT_LAYOUTS = 4096
MAX_JOINT_ENTRIES = 4_000_000
MAX_CLASSES = 32
SELECTION_EPISODES = 20_000
RESAMPLED_EPISODES = 4_000


class Mixture(NamedTuple):
    """Layouts as classes, within each of which things are independent. A full joint has a class a layout."""

    weights: Array  # (classes,)
    tables: Array  # (classes, things, places)

    @property
    def marginals(self) -> Array:
        return np.tensordot(self.weights, self.tables, 1)


def unpack(masks: Array, n_places: int) -> Array:
    return np.asarray((masks[..., None] >> np.arange(n_places)) & 1, bool)


def choose_model(possible: Array, n_places: int) -> "JointModel | ClassModel":
    """The full joint where the data can fill it, and latent classes elsewhere."""
    possible = possible[(possible != (1 << n_places) - 1).any(axis=1)]
    patterns, pattern_of = distinct_rows(possible)
    n_layouts = n_places ** possible.shape[1]
    counts = np.bincount(pattern_of, minlength=len(patterns)).astype(float)
    if n_layouts <= min(MAX_JOINT_LAYOUTS, max(256, len(possible))) and len(patterns) * n_layouts <= MAX_JOINT_ENTRIES:
        return JointModel(patterns, counts, n_places)
    return ClassModel(patterns, counts, n_places)


def _random_tilt(rng: np.random.Generator, *shape: int) -> Array:
    """A lopsided preference among places. Fitting undoes it only where the data has something to say."""
    return np.maximum(rng.dirichlet(np.full(shape[-1], 0.4), shape[:-1]), 1e-3)


class JointModel:
    description = "the joint distribution over whole layouts"

    def __init__(self, patterns: Array, counts: Array, n_places: int) -> None:
        self.layouts = np.array(list(itertools.product(range(n_places), repeat=patterns.shape[1])))
        agrees = np.ones((len(patterns), len(self.layouts)), bool)
        for masks, places in zip(patterns.T, self.layouts.T):
            agrees &= unpack(masks, n_places)[:, places]
        self.agrees, self.counts = sparse.csr_array(agrees.astype(float)), counts
        self.tables = np.eye(n_places)[self.layouts]
        uniform = np.full((len(self.layouts), 1), 1 / len(self.layouts))
        self.fitted = Mixture(self._fit(counts[:, None], uniform, 1e-10)[:, 0], self.tables)

    def _fit(self, counts: Array, prior: Array, tolerance: float) -> Array:
        """Many fits at once, one to a column."""
        weights, transposed = prior, self.agrees.T.tocsr()
        for _ in range(int(np.clip(5e8 / (1 + self.agrees.nnz * prior.shape[1]), 50, 3000))):
            expected = weights * (transposed @ (counts / (self.agrees @ weights))) + PRIOR_EPISODES * prior
            previous, weights = weights, expected / expected.sum(axis=0)
            if np.abs(weights - previous).max() < tolerance:
                break
        return weights

    def resample(self, rng: np.random.Generator) -> list[Mixture]:
        """Fits to reweighted episodes (the Bayesian bootstrap), each from its own random prior."""
        n_draws = 200 if self.agrees.nnz < 100_000 else 40
        tilt = _random_tilt(rng, n_draws, *self.tables.shape[1:])
        prior = tilt[:, np.arange(self.layouts.shape[1]), self.layouts].prod(axis=2).T
        prior *= rng.gamma(0.5, size=prior.shape) + 1e-3
        counts = rng.gamma(self.counts[:, None], size=(len(self.counts), n_draws))
        return [Mixture(weights, self.tables) for weights in self._fit(counts, prior / prior.sum(axis=0), 1e-6).T]


class ClassModel:
    """An approximation for many things: as many classes as predict held-out episodes best."""

    def __init__(self, patterns: Array, counts: Array, n_places: int) -> None:
        self.counts, n_things = counts, patterns.shape[1]
        things = np.broadcast_to(np.arange(n_things), patterns.shape)
        clues, clue_of = distinct_rows(np.column_stack([things.ravel(), patterns.ravel()]))
        allowed = np.zeros((len(clues), n_things, n_places))  # a clue: this thing is in one of these places
        allowed[np.arange(len(clues)), clues[:, 0]] = unpack(clues[:, 1], n_places)
        parts = np.ones(patterns.size), clue_of, np.arange(len(patterns) + 1) * n_things
        self.has_clue = sparse.csr_array(parts, shape=(len(patterns), len(clues)))
        self.clues = allowed.reshape(len(clues), n_things * n_places)
        self.uniform = np.full((n_things, n_places), 1 / n_places)
        self.fitted = self._fit(self._select(np.random.default_rng(0)), counts, self.uniform, 30)
        classes = len(self.fitted.weights)
        self.description = "an approximation, as there are too many layouts for the joint distribution: " + (
            f"a mixture of {classes} classes, with things independent in each" if classes > 1 else "independent things"
        )

    def _select(self, rng: np.random.Generator) -> Mixture:
        sample = self._thinned(rng, SELECTION_EPISODES)
        held_out = rng.binomial(sample.astype(int), 0.2)
        tested = np.flatnonzero(held_out)
        independent = best = self._fit(Mixture(np.ones(1), self.uniform[None]), sample - held_out, self.uniform, 200)
        best_score, classes = held_out[tested] @ self._explain(best, self.has_clue[tested])[0], 2
        while classes <= min(MAX_CLASSES, 4 * len(best.weights)):
            tables = independent.tables * rng.gamma(2, size=(classes, *self.uniform.shape))
            start = Mixture(np.full(classes, 1 / classes), tables / tables.sum(axis=2, keepdims=True))
            mixture = self._fit(start, sample - held_out, self.uniform, 80)
            score = held_out[tested] @ self._explain(mixture, self.has_clue[tested])[0]
            if score > best_score + 2:
                best, best_score = mixture, score
            classes *= 2
        return best

    def _thinned(self, rng: np.random.Generator, most: int) -> Array:
        return np.asarray(rng.binomial(self.counts.astype(int), min(1, most / max(self.counts.sum(), 1))), float)

    def _explain(self, mixture: Mixture, has_clue: sparse.csr_array) -> tuple[Array, Array, Array]:
        """Each pattern's log likelihood, its share in each class, and each clue's chance in each class."""
        chances = self.clues @ mixture.tables.reshape(len(mixture.weights), -1).T
        scores = has_clue @ np.log(chances) + np.log(mixture.weights)
        top = scores.max(axis=1, keepdims=True)
        shares = np.exp(scores - top)
        total = shares.sum(axis=1, keepdims=True)
        return (top + np.log(total))[:, 0], shares / total, chances

    def _fit(self, mixture: Mixture, counts: Array, prior: Array, iterations: int) -> Mixture:
        used = np.flatnonzero(counts)
        has_clue, pseudo = self.has_clue[used], PRIOR_EPISODES / len(mixture.weights)
        for _ in range(iterations):
            _, shares, chances = self._explain(mixture, has_clue)
            shares *= counts[used, None]
            credit = (self.clues.T @ (has_clue.T @ shares / chances)).T.reshape(mixture.tables.shape)
            tables, weights = mixture.tables * credit + pseudo * prior, shares.sum(axis=0) + pseudo
            previous, mixture = mixture, Mixture(weights / weights.sum(), tables / tables.sum(axis=2, keepdims=True))
            if np.abs(mixture.tables - previous.tables).max() < 1e-5:
                break
        return mixture

    def resample(self, rng: np.random.Generator) -> list[Mixture]:
        """As for the joint, but on a bounded number of episodes, which errs on the wide side."""
        draws = []
        for _ in range(40):
            tilt = _random_tilt(rng, *self.uniform.shape)
            tables = self.fitted.tables * tilt
            start = Mixture(self.fitted.weights, tables / tables.sum(axis=2, keepdims=True))
            draws.append(self._fit(start, rng.gamma(self._thinned(rng, RESAMPLED_EPISODES)), tilt, 25))
        return draws
