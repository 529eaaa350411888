"""Where things probably are, given the data."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np

from cgc_envs.arrays import Array, Memo
from cgc_envs.errors import check_choice
from cgc_envs.guidance.inference.fitting import ClassModel, JointModel, Mixture, choose_model, unpack
from cgc_envs.guidance.inference.problem import Problem

Knowledge = tuple[int, ...]
"""For each thing, a bit for every place where it may still be."""

COVERAGE = 0.95


def with_nowhere(mixture: Mixture) -> Mixture:
    return Mixture(mixture.weights, np.pad(mixture.tables, [(0, 0), (0, 0), (0, 1)]))


class Posterior(Mapping[str, dict[str, float]]):
    """A distribution over layouts. As a mapping it gives thing → place → probability."""

    def __init__(self, problem: Problem, possible: Array, fitted: Mixture | None = None) -> None:
        self.things = [thing.name for thing in problem.things]
        self.places = list(problem.places)
        self.possible = possible
        self.ignorance: Knowledge = ((1 << len(self.places)) - 1,) * len(self.things)
        self.mixture = fitted or with_nowhere(self._model.fitted)
        self.peaks = self.mixture.tables.max(axis=2)
        self.is_joint = len(self.peaks) == len(self.places) ** len(self.things) and bool((self.peaks == 1).all())
        self._within = Memo(self._chance_within)

    @cached_property
    def _model(self) -> JointModel | ClassModel:
        return choose_model(self.possible, len(self.places))

    @property
    def method(self) -> str:
        return self._model.description

    def __getitem__(self, thing: str) -> dict[str, float]:
        marginals = dict(zip(self.things, self.mixture.marginals.tolist()))
        return dict(zip(self.places, marginals[thing]))

    def __iter__(self) -> Iterator[str]:
        return iter(self.things)

    def __len__(self) -> int:
        return len(self.things)

    def __repr__(self) -> str:
        return repr({thing: {place: round(p, 3) for place, p in row.items()} for thing, row in self.items()})

    def _chance_within(self, key: tuple[int, int]) -> Array:
        thing, mask = key
        return np.asarray(self.mixture.tables[:, thing] @ unpack(np.array(mask), len(self.places) + 1))

    def class_masses(self, knowledge: Knowledge) -> Array:
        masses = self.mixture.weights
        for thing, mask in enumerate(knowledge):
            if mask != self.ignorance[0]:
                masses = masses * self._within[thing, mask]
        return masses

    def mass(self, knowledge: Knowledge) -> float:
        return float(self.class_masses(knowledge).sum())

    def given(self, likelihood: Array) -> Array:
        """(things, places + 1): the marginals after some evidence.

        :param likelihood: (things, places + 1), the chance of the evidence about each thing, wherever it is.
        """
        tables = self.mixture.tables * likelihood
        chances = tables.sum(axis=2, keepdims=True)
        masses = self.mixture.weights * chances.prod(axis=1)[:, 0]
        return np.tensordot(masses / masses.sum(), tables / np.maximum(chances, 1e-300), 1)

    def knowing(self, knowledge: Knowledge) -> Array:
        return self.given(unpack(np.array(knowledge), len(self.places) + 1))[:, :-1]

    @classmethod
    def uniform(cls, problem: Problem) -> "Posterior":
        """The prior with no information: each thing is in any place with the same chance."""
        n_things, n_places = len(problem.things), len(problem.places)
        mixture = Mixture(np.ones(1), np.full((1, n_things, n_places), 1 / n_places))
        return cls(problem, np.zeros((0, n_things), int), with_nowhere(mixture))

    @cached_property
    def compact(self) -> Mixture:
        """Nearly the same mixture in at most 128 classes, which rules out no place for any thing."""
        weights, tables = self.mixture
        kept, rest = np.split(np.argsort(-weights), [127])
        others = np.tensordot(weights[rest], tables[rest], 1) + 1e-4 / tables.shape[2]
        mass = others[0].sum()
        return Mixture(np.append(weights[kept], mass) / (1 + 1e-4), np.concatenate([tables[kept], [others / mass]]))

    def probability(self, layout: Mapping[str, str]) -> float:
        """The probability that each named thing is in its named place."""
        return self._probability(self.mixture, layout)

    def _probability(self, mixture: Mixture, layout: Mapping[str, str]) -> float:
        masses = mixture.weights
        for thing, place in layout.items():
            check_choice("thing", thing, self.things)
            check_choice("place", place, self.places)
            masses = masses * mixture.tables[:, self.things.index(thing), self.places.index(place)]
        return float(masses.sum())

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        """(size, things): layouts, as the number of each thing's place."""
        tables = self.mixture.tables[rng.choice(len(self.mixture.weights), size, p=self.mixture.weights)]
        return np.asarray((tables.cumsum(axis=2)[..., :-2] < rng.random((size, len(self.things), 1))).sum(axis=2))

    @cached_property
    def _draws(self) -> list[Mixture]:
        return list(map(with_nowhere, self._model.resample(np.random.default_rng(0))))

    def _bounds(self, quantity: Callable[[Mixture], Array | float]) -> tuple[Array, Array]:
        tail, estimate = (1 - COVERAGE) / 2, quantity(self.mixture)
        low, high = np.quantile([quantity(draw) for draw in self._draws], [tail, 1 - tail], axis=0)
        return np.minimum(low, estimate), np.maximum(high, estimate)

    def interval(self, layout: Mapping[str, str]) -> tuple[float, float]:
        """A 95% interval for `probability(layout)`. It is wide where the log cannot identify the answer."""
        low, high = self._bounds(lambda mixture: self._probability(mixture, layout))
        return float(low), float(high)

    @cached_property
    def intervals(self) -> dict[str, dict[str, tuple[float, float]]]:
        """thing → place → a 95% interval."""
        lows, highs = (bound.tolist() for bound in self._bounds(lambda mixture: mixture.marginals))
        return {thing: dict(zip(self.places, zip(low, high))) for thing, low, high in zip(self.things, lows, highs)}
