"""Where things probably are, given the posterior and one episode's evidence."""

import numpy as np

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.posterior import Posterior
from cgc_envs.guidance.planning import evidence

SURPRISE = 0.003
"""The weight given to layouts of any kind, since an environment may differ from its data."""


class MixtureBelief:
    """A mixture of classes, in each of which the things are independent. It is a `protocols.Belief`."""

    def __init__(self, posterior: Posterior) -> None:
        weights, tables = posterior.compact
        self._weights = np.append(weights * (1 - SURPRISE), SURPRISE)
        self._tables = np.concatenate([tables, np.full_like(tables[:1], 1 / tables.shape[2])])
        self._n_things = tables.shape[1]
        self.ignorance = np.zeros(tables.shape[1:], np.int16).tobytes()

    def marginals(self, known: bytes) -> Array:
        return np.tensordot(*self.mixture(known), 1)

    def mass(self, known: bytes) -> float:
        chances = (self._tables * evidence.likelihood_of(known, self._n_things)).sum(axis=2)
        return float(self._weights @ chances.prod(axis=1))

    def mixture(self, known: bytes) -> tuple[Array, Array]:
        tables = self._tables * evidence.likelihood_of(known, self._n_things)
        chances = tables.sum(axis=2)
        scores = np.log(np.maximum(chances, 1e-300)).sum(axis=1) + np.log(self._weights + 1e-300)
        weights = np.exp(scores - scores.max())
        kept = weights > 1e-5
        return weights[kept] / weights[kept].sum(), tables[kept] / chances[kept, :, None]
