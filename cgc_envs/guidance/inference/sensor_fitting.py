"""Learning how well one thing is seen, by expectation maximisation.

A look either repeats the episode's previous look from the same viewpoint, or is fresh. A fresh look shows the thing
with a chance that depends on the viewpoint and on the thing's place.
"""

import bisect
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from cgc_envs.arrays import Array
from cgc_envs.guidance.inference.evidence import AFTER_NOTHING, AFTER_SIGHTING, FIRST_LOOK, Looks, Viewpoints
from cgc_envs.guidance.inference.layouts import normalised

IMPOSSIBLE = -1e5
"""Stands for the logarithm of 0."""
CLEAR_GAIN = 3.0
"""The gain in log likelihood that justifies a richer model."""
STRENGTHS = np.array([1e6, 1000, 300, 100, 30, 10, 3, 1, 0.3, 0.1, 0.03])
"""How many looks a broader estimate may be worth, beside a narrower one's own."""
LEAST_CLEARNESS = 0.5
"""A thing shows in each place at least this well, beside the best place. Or a place could pass for nowhere."""
ENOUGH_LOOKS = 5
LEANS = [0.5 * 0.7**power for power in range(14, -1, -1)]
"""How far to try moving a rate. At most, half of the sightings that a log seems to catch are missed."""


class Sensor(NamedTuple):
    """One thing's chance of showing on a fresh look. The last axis is its place, with nowhere last."""

    by_area: Array
    by_view: Array
    repeat: float
    miss: float
    """Over all looks from the thing's own place."""
    elsewhere: float
    """The chance of a sighting, over all other looks."""

    @property
    def is_exact(self) -> bool:
        return self.miss == self.elsewhere == 0


class Fit(NamedTuple):
    """A sensor, with the thing's distribution over places if things were independent."""

    sensor: Sensor
    chances: Array
    log_likelihood: float


def even_sensor(views: Viewpoints, miss: float = 0.0, elsewhere: float = 0.0, repeat: float = 0.0) -> Sensor:
    """A sensor with one rate in the thing's own place and one elsewhere. By default it is exact."""
    by_area = np.where(views.area_places, 1 - miss, elsewhere)
    return Sensor(by_area, by_area[views.area], repeat, miss, elsewhere)


def _look_chances(sensor: Sensor) -> tuple[Array, Array]:
    """(viewpoints, previous look, result, places + 1): the chance of the result by a fresh look, and in all."""
    fresh = np.stack([1 - sensor.by_view, sensor.by_view], axis=1)[:, None].repeat(3, axis=1)
    fresh[:, :FIRST_LOOK] *= 1 - sensor.repeat
    total = fresh.copy()
    total[:, AFTER_NOTHING, 0] += sensor.repeat
    total[:, AFTER_SIGHTING, 1] += sensor.repeat
    return fresh, total


def likelihoods(sensor: Sensor, looks: Looks) -> tuple[Array, Array]:
    """(episodes, places + 1) likelihoods, scaled so that each episode's largest is 1, and the log of each scale."""
    chances = _look_chances(sensor)[1].reshape(-1, looks.allowed.shape[1])
    scores = looks.counts @ np.log(chances, out=np.full(chances.shape, IMPOSSIBLE), where=chances > 0)
    scores[~looks.allowed] += IMPOSSIBLE
    top = scores.max(axis=1)
    scores -= top[:, None]
    return np.exp(scores, out=np.zeros(scores.shape), where=scores > -50), top


def explains(sensor: Sensor, looks: Looks) -> bool:
    """Whether every episode is possible under the sensor."""
    return bool(likelihoods(sensor, looks)[1].min() > IMPOSSIBLE / 2)


def improve(sensor: Sensor, looks: Looks, views: Viewpoints, beliefs: Array) -> Sensor:
    """One maximisation step, given each episode's (episodes, places + 1) belief about the thing's place.

    Each viewpoint's rate is shrunk towards its area's, and that towards "same place" or "elsewhere".
    """
    fresh, repeat = _fresh_looks(sensor, looks, beliefs)
    by_area = np.zeros((len(views.area_places), *fresh.shape[1:]))
    np.add.at(by_area, views.area, fresh)
    hits, tries, same = by_area[:, 1], by_area.sum(axis=1), views.area_places
    miss = (tries[same].sum() - hits[same].sum() + 0.1) / (tries[same].sum() + 1)
    elsewhere = hits[~same].sum() / (tries[~same].sum() + 1)
    area_rates = _shrink(hits, tries, np.where(same, 1 - miss, elsewhere), same)
    view_rates, view_tries = area_rates[views.area], fresh.sum(axis=1)
    has_cells = len(views.area) > len(same)
    if has_cells:
        view_rates = _shrink(fresh[:, 1], view_tries, view_rates, views.same_place)
    _expose_hiding_places(area_rates, view_rates, view_tries, views)
    # From most cells elsewhere, and from some whole places, a thing is out of view and a sighting is a false alarm.
    away, share = ~views.same_place, 0.5 if has_cells else 0.25
    false_alarm = np.quantile(view_rates[away], share, weights=view_tries[away] + 1e-9, method="inverted_cdf")
    # A thing that is nowhere gives no more than those, unless it lies outside the places and is seen there.
    outside = ~same.any(axis=1)
    area_rates[:, -1] = false_alarm
    area_rates[outside, -1] = (hits[outside, -1] + 20 * false_alarm) / (tries[outside, -1] + 20)
    view_rates[:, -1] = area_rates[views.area, -1]
    return Sensor(area_rates, view_rates, repeat, float(miss), float(elsewhere))


def _expose_hiding_places(area_rates: Array, view_rates: Array, tries: Array, views: Viewpoints) -> None:
    """Give a place in which the thing would hardly ever show the mean rate of the other places."""
    own = views.same_place
    best = np.where(own, view_rates, 0).max(axis=0)
    hides = best < LEAST_CLEARNESS * np.where(own & (tries >= ENOUGH_LOOKS), view_rates, 0).max()
    if (own & hides).any():
        rate = np.average(view_rates[own & ~hides], weights=tries[own & ~hides])
        view_rates[own & hides] = area_rates[views.area_places & hides] = rate


def _fresh_looks(sensor: Sensor, looks: Looks, beliefs: Array) -> tuple[Array, float]:
    """The expected fresh looks as (viewpoints, result, places + 1), and the share of later looks that are repeats."""
    fresh_chance, chance = _look_chances(sensor)
    counts = (looks.counts.T @ beliefs).reshape(chance.shape)
    fresh = counts * np.divide(fresh_chance, chance, out=np.ones(chance.shape), where=chance > 0)
    # Only looks whose result was in doubt tell a repeat from a fresh look; counting the others just slows the fit.
    doubt = np.abs(sensor.by_view - 0.5)[:, None, None] < 0.499
    repeats, later = ((counts - fresh) * doubt).sum(), (counts * doubt)[:, :FIRST_LOOK].sum()
    return fresh.sum(axis=1), float(repeats / (later + 0.5))


def _shrink(hits: Array, tries: Array, broad: Array, same_place: Array) -> Array:
    """Rates between hits / tries and `broad`: the closer to `broad`, the better it explains the counts."""
    rates = broad.copy()
    for part in (same_place, ~same_place):
        part = part & (tries > 0.01) & (broad > 0)
        yes, no, mean = hits[part], tries[part] - hits[part], broad[part].clip(1e-9, 1 - 1e-9)
        some = slice(None, None, 1 + len(yes) // 2000)
        prior_yes, prior_no = np.outer(STRENGTHS, mean[some]), np.outer(STRENGTHS, 1 - mean[some])
        scores = (betaln(prior_yes + yes[some], prior_no + no[some]) - betaln(prior_yes, prior_no)).sum(axis=1)
        scores[0] += CLEAR_GAIN
        strength = STRENGTHS[scores.argmax()]
        rates[part] = (yes + strength * mean) / (yes + no + strength)
    return rates


def _fit(
    sensor: Sensor, chances: Array, looks: Looks, views: Viewpoints | None = None, target: float | None = None
) -> Fit:
    """Fit the thing's distribution and the share of repeats; with `views`, the sensor's rates too.

    With a `target` log likelihood, stop as soon as it is reached or is out of reach.
    """
    score, prior = -np.inf, (chances > 0) / np.count_nonzero(chances)
    likelihood, scales = likelihoods(sensor, looks)
    for _ in range(100):
        likelihood = likelihood.clip(1e-30)
        for _ in range(10):
            chances = (chances * ((1 / (likelihood @ chances)) @ likelihood) + 0.1 * prior) / (len(scales) + 0.1)
        totals = likelihood @ chances
        previous, score = score, float((np.log(totals) + scales).sum())
        if abs(score - previous) < max(0.01, 2e-5 * len(scales)):
            break
        if target is not None and not score < target < score + 30 * (score - previous):
            break
        if views is None and not sensor.repeat:
            continue  # nothing of the sensor is left to fit
        beliefs = likelihood * chances / totals[:, None]
        if views is None:
            sensor = sensor._replace(repeat=_fresh_looks(sensor, looks, beliefs)[1])
        else:
            sensor = improve(sensor, looks, views, beliefs)
        likelihood, scales = likelihoods(sensor, looks)
    return Fit(sensor, chances, score)


def simplest_sensor(looks: Looks, views: Viewpoints) -> Sensor:
    """Where fitting starts: exact if the log allows, or else with no sightings from elsewhere if it allows that."""
    if explains(exact := even_sensor(views), looks):
        return exact
    lost, kept = looks.counts.sum(axis=0).reshape(-1, 3, 2).sum(axis=0)[AFTER_SIGHTING]
    repeat = 0.99 if kept > 10 + 1000 * lost else 0.2  # sightings that nearly always persist are mostly repeats
    missing = even_sensor(views, 0.3, repeat=repeat)
    return missing if explains(missing, looks) else even_sensor(views, 0.3, 0.02, repeat)


def fit_sensor(start: Sensor, looks: Looks, views: Viewpoints) -> Fit:
    """Fit one thing on its own. It is taken to be always present, unless absence explains the log clearly better."""
    learnt = None if start.is_exact else views
    anywhere = np.full(looks.allowed.shape[1], 1 / looks.allowed.shape[1])
    somewhere = normalised(np.append(anywhere[1:], 0))
    present, absent = _fit(start, somewhere, looks, learnt), _fit(start, anywhere, looks, learnt)
    margin = CLEAR_GAIN
    if start.elsewhere and absent.log_likelihood > present.log_likelihood:
        # A place that is never in view looks like nowhere. Let the places that got no mass take that part.
        unused, rates = (absent.chances < 0.02) & ~views.same_place, absent.sensor.by_view
        retried = _fit(absent.sensor._replace(by_view=np.where(unused, rates[:, -1:], rates)), somewhere, looks, views)
        present = max(present, retried, key=lambda fit: fit.log_likelihood)
        margin = 4 * CLEAR_GAIN  # fields of view are flexible, and gain from any further way to split the episodes
    return absent if absent.log_likelihood > present.log_likelihood + margin else present


def rival_sensors(sensor: Sensor, looks: Looks, views: Viewpoints) -> list[Sensor]:
    """The sensors with the most and fewest misses, and then false alarms, that the log does not rule out.

    The last is fitted with absence allowed, since a field of view can bend to explain that away.
    """
    even = np.full(looks.allowed.shape[1], 1 / looks.allowed.shape[1])
    best, same, rates = _fit(sensor, even, looks), views.same_place, sensor.by_view
    limit = best.log_likelihood - CLEAR_GAIN / 2

    def furthest(change: Array) -> Sensor:
        @cache
        def lean(amount: float) -> Fit:
            leaning = best.sensor._replace(by_view=rates + amount * change)
            return _fit(leaning, 0.9 * best.chances + 0.1 * even, looks, target=limit)

        if np.abs(change).max() < 1e-3:
            return sensor
        first_ruled_out = bisect.bisect(LEANS[:-1], False, key=lambda amount: lean(amount).log_likelihood < limit)
        return lean(LEANS[first_ruled_out]).sensor

    more_alarms = np.minimum(4 * rates, 1 - rates)
    changes = (-rates * same, 2 * (1 - rates) * same, more_alarms * ~same, -2 * rates * ~same)
    if_absent = _fit(simplest_sensor(looks, views), even, looks, views).sensor if sensor.elsewhere else sensor
    return [*map(furthest, changes), if_absent]
