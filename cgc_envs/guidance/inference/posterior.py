"""Where things probably are, given the data."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from cgc_envs.errors import check_choice
from cgc_envs.guidance.inference.intervals import Event, Uncertainty, chance_of
from cgc_envs.guidance.inference.layouts import Evidence, compact, normalised
from cgc_envs.guidance.inference.layouts import Mixture as Mixture
from cgc_envs.guidance.inference.problem import NOWHERE, Problem

MAX_COMPACT_CLASSES = 128


class Posterior(Mapping[str, dict[str, float]]):
    """A distribution over layouts. As a mapping it gives thing → place → probability.

    A thing has the entry "nowhere" only if the log shows that it is sometimes absent.

    :param problem: names the things and places.
    :param mixture: the distribution.
    :param find_readings: gives the evidence behind the intervals, when they are first asked for.
    """

    def __init__(
        self, problem: Problem, mixture: Mixture, find_readings: Callable[[], list[Evidence]] | None = None
    ) -> None:
        self.things = [thing.name for thing in problem.things]
        self.places = list(problem.places)
        self.mixture = mixture
        self._find_readings = find_readings

    @classmethod
    def uniform(cls, problem: Problem) -> Self:
        """The prior with no information: each thing is in any place with the same chance.

        :param problem: names the things and places.
        """
        tables = np.ones((1, len(problem.things), len(problem.places) + 1))
        tables[..., -1] = 0
        return cls(problem, Mixture(np.ones(1), normalised(tables)))

    @property
    def method(self) -> str:
        """How the distribution was fitted, in words."""
        if self.mixture.is_joint:
            return "the joint distribution over whole layouts"
        classes = len(self.mixture.weights)
        form = (
            f"a mixture of {classes} classes, with things independent in each" if classes > 1 else "independent things"
        )
        return f"an approximation, as there are too many layouts for the joint distribution: {form}"

    @cached_property
    def compact(self) -> Mixture:
        """Nearly the same mixture in at most 128 classes, which rules out no place for any thing."""
        return compact(self.mixture, MAX_COMPACT_CLASSES)

    @cached_property
    def _chances(self) -> dict[str, dict[str, float]]:
        chances = {}
        for thing, (*row, absent) in zip(self.things, self.mixture.marginals.tolist()):
            chances[thing] = dict(zip(self.places, row))
            if absent:
                chances[thing][NOWHERE] = absent
        return chances

    def __getitem__(self, thing: str) -> dict[str, float]:
        return dict(self._chances[thing])

    def __iter__(self) -> Iterator[str]:
        return iter(self.things)

    def __len__(self) -> int:
        return len(self.things)

    def __repr__(self) -> str:
        return repr({thing: {place: round(p, 3) for place, p in row.items()} for thing, row in self.items()})

    def probability(self, layout: Mapping[str, str]) -> float:
        """The probability that each named thing is in its named place.

        :param layout: thing → place, or "nowhere".
        """
        return chance_of(self._event(layout), self.mixture)

    def interval(self, layout: Mapping[str, str]) -> tuple[float, float]:
        """A 95% interval for `probability(layout)`, which also holds if the layout was picked as the likeliest.

        :param layout: thing → place, or "nowhere".
        """
        return self._uncertainty.of_event(self._event(layout))

    @cached_property
    def intervals(self) -> dict[str, dict[str, tuple[float, float]]]:
        """thing → place → a 95% interval. It is wide where the log cannot identify the answer."""
        lows, highs = (bound.tolist() for bound in self._uncertainty.of_marginals())
        return {thing: dict(zip(self[thing], zip(low, high))) for thing, low, high in zip(self.things, lows, highs)}

    @cached_property
    def readings(self) -> list[Evidence]:
        """The evidence under the fitted sensors, and then under others that the log does not rule out."""
        if self._find_readings is None:
            return [Evidence(np.zeros((len(self.things), 0, len(self.places) + 1)), np.zeros(0))]
        return self._find_readings()

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty(self.mixture, self.readings)

    def _event(self, layout: Mapping[str, str]) -> Event:
        columns = [*self.places, NOWHERE]
        for thing, place in layout.items():
            check_choice("thing", thing, self.things)
            check_choice("place", place, columns)
        return {self.things.index(thing): columns.index(place) for thing, place in layout.items()}
