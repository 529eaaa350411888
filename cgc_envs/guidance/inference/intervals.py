"""95% intervals for the probability that some things are in given places."""

import numpy as np
from scipy.special import ndtri, stdtrit

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.layouts import Evidence, Mixture, class_chances, favouring, normalised, resample

TAIL = 0.01
"""Less than the 0.025 that 95% allows on each side, as the methods are only approximate on thin data."""
GRID = np.sin(np.linspace(0, np.pi / 2, 2001)) ** 2
"""Probabilities, closest together near 0 and 1."""

Event = dict[int, int]
"""The number of each of some things, and of its place."""


def chance_of(event: Event, mixture: Mixture) -> float:
    """The probability of an event."""
    return min(1.0, float(mixture.weights @ mixture.tables[:, list(event), list(event.values())].prod(axis=1)))


class Uncertainty:
    """The other answers that a log allows.

    :param fitted: the estimate.
    :param readings: the evidence under the fitted sensors, and then under others that the log does not rule out.
    """

    def __init__(self, fitted: Mixture, readings: list[Evidence]) -> None:
        rng = np.random.default_rng(0)
        self.fitted, self.evidence = fitted, readings[0]
        self.draws = [resample(fitted, evidence, rng) for evidence in readings]

    def of_marginals(self) -> tuple[Array, Array]:
        """(things, places + 1) lower and upper bounds."""
        values = [np.array([draw.marginals for draw in draws]) for draws in self.draws]
        return self._spread(values, self.fitted.marginals)

    def of_event(self, event: Event) -> tuple[float, float]:
        """Bounds that also hold for an event that was picked because it looked likeliest."""
        values = [np.array([chance_of(event, draw) for draw in draws]) for draws in self.draws]
        low, high = self._spread(values, np.array(chance_of(event, self.fitted)))
        least, most = self._likelihood_bounds(event)
        return min(float(low), least), max(
            float(high), most, chance_of(event, favouring(event, self.fitted, self.evidence))
        )

    def _spread(self, values: list[Array], estimate: Array) -> tuple[Array, Array]:
        """The widest bounds over all readings, worked out on the scale where a proportion's noise is even."""
        lows, highs = [estimate], [estimate]
        for draws in values:
            angles = np.arcsin(np.sqrt(draws.clip(0, 1)))
            middle, reach = angles.mean(axis=0), -stdtrit(len(draws) - 1, TAIL) * angles.std(axis=0, ddof=1)
            lows += [np.sin((middle - reach).clip(0)) ** 2, draws.min(axis=0)]
            highs += [np.sin((middle + reach).clip(max=np.pi / 2)) ** 2, draws.max(axis=0)]
        one_episode = 1 / (1 + self.evidence.counts.sum())
        return (np.min(lows, axis=0) - one_episode / 2).clip(0), (np.max(highs, axis=0) + one_episode).clip(max=1)

    def _likelihood_bounds(self, event: Event) -> tuple[float, float]:
        """The probabilities that the episodes do not reject, as mass moves between the event and all else.

        This does not rest on the fitted classes being right about the event.
        """
        weights, tables = self.fitted
        likelihoods, counts = self.evidence
        chances = class_chances(tables, likelihoods)
        within = normalised(chances.prod(axis=0) * weights)
        for thing, place in event.items():
            within = within * np.outer(likelihoods[thing, :, place], tables[:, thing, place]) / chances[thing]
        belief, estimate = within.sum(axis=1).clip(0, 1), np.clip(chance_of(event, self.fitted), 1e-100, 1 - 1e-12)
        # How much likelier each episode is with the event than without, rounded so that few values remain.
        log_ratios = np.log(belief / estimate + 1e-9) - np.log((1 - belief) / (1 - estimate) + 1e-9)
        log_ratios, pattern = np.unique(log_ratios.round(2), return_inverse=True)
        scores = np.log(np.outer(GRID, np.exp(log_ratios)) + (1 - GRID[:, None])) @ np.bincount(pattern, counts)
        # The best of many near-equal events looks better than it is. At most 1 / p events have probability p.
        rivals = np.minimum(1 / GRID.clip(1e-9), float(tables.shape[2]) ** len(event))
        tails = np.where(GRID[scores.argmax()] > GRID, TAIL / rivals, TAIL)
        kept = GRID[scores >= scores.max() - ndtri(tails) ** 2 / 2]
        return float(kept[0]), float(kept[-1])
